"""The names that plans give to late references. Each becomes the `via` of a step."""

CLASS, THREAD, FINALIZER_QUEUE = "class", "thread", "finalizer queue"
GLOBAL, MODULE = "global", "module"
LOCAL, COROUTINE, EVENT_LOOP = "local variable", "coroutine", "event loop"
# A method follows the first, and a field the second.
LOCAL_IN, THREAD_LOCAL = "local variable in ", "ThreadLocal "
