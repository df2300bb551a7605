"""The names that plans give to late references. Each becomes the `via` of a step."""

CLASS, THREAD, FINALIZER_QUEUE = "class", "thread", "finalizer queue"
GLOBAL, MODULE = "global", "module"
LOCAL, COROUTINE = "local variable", "coroutine"
# A method follows the first, and a field the second.
LOCAL_IN, THREAD_LOCAL = "local variable in ", "ThreadLocal "
