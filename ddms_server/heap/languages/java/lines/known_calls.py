"""Which calls add to a collection or to a holder inside the platform, and which remove."""

import re
from typing import NamedTuple

from ddms_server.model.lines import LineKind

THREAD_LOCAL = "java.lang.ThreadLocal"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Of any collection or buffer, in Java, Kotlin or Scala.
ADDING = _names(
    "add addAll addAllAbsent addIfAbsent addElement addFirst addLast addOne addTo insertElementAt "
    "put putAll putIfAbsent putFirst putLast putVal compute computeIfAbsent merge set setProperty "
    "offer offerFirst offerLast push transfer enqueue insert append appendLine appendAll prepend "
    "appendCodePoint write writeBytes update getOrElseUpdate getOrPut plusAssign "
    "$plus$eq $plus$plus$eq $plus$eq$colon"
)
REMOVING = _names(
    "clear remove removeAll removeIf removeFirst removeLast removeAt removeElement removeElementAt "
    "removeAllElements removeFirstOrNull removeLastOrNull retainAll poll pollFirst pollLast "
    "pollFirstEntry pollLastEntry pop take takeFirst takeLast drainTo dequeue delete deleteCharAt "
    "setLength reset invalidate invalidateAll evict minusAssign subtractOne filterInPlace "
    "$minus$eq $minus$minus$eq"
)
# These return a changed copy, which counts only once it is stored.
COPY_WITH_MORE = _names(
    "updated appended prepended concat plus incl assoc cons copyOf "
    "$plus $plus$plus $colon$plus $plus$colon $colon$colon $colon$colon$colon"
)
COPY_WITH_FEWER = _names(
    "removed removedAll minus excl without filter filterNot filterKeys filterValues tail drop "
    "dropRight dropWhile dropLast takeRight substring $minus $minus$minus"
)
# These return one of a collection's entries, or what a box has.
FETCHING = _names(
    "get getOrDefault getIfPresent getUnchecked getValue getFirst getLast computeIfAbsent compute "
    "putIfAbsent peek peekFirst peekLast element elementAt next first last apply getOrElse "
    "getOrElseUpdate orElse orElseGet orElseThrow deref"
)
# These return the collection itself, or a view of it.
VIEWING = _names(
    "values keySet entrySet iterator listIterator subList headMap tailMap subMap descendingMap "
    "asMap synchronous append requireNonNull synchronizedList synchronizedMap synchronizedSet "
    "newSetFromMap asScala asJava"
)
# Their static methods work on the first argument, as if that were the receiver.
HELPER_CLASSES = re.compile(
    r"java\.util\.(Collections|Arrays|Objects)|kotlin\.(collections|text)\..*"
)
# Of a class that is neither a collection nor in the table below, the name is only a hint.
MAY_ADD = re.compile(r"(add|put|register|subscribe|attach|connect|bind|observe|watch)([A-Z].*)?")
MAY_REMOVE = re.compile(r"(remove|unregister|deregister|unsubscribe|detach|unbind)([A-Z].*)?")
# A `get` of these makes the entry that it lacks.
LOADING_CACHES = re.compile(r".*(LoadingCache|LocalCache).*|com\.github\.benmanes\..*")
LOADING = _names("get getAll getUnchecked")


class Calls(NamedTuple):
    """Methods of these names in these classes, or in their subclasses."""

    classes: frozenset[str]
    names: frozenset[str]


class KnownHolder(NamedTuple):
    """The public calls that fill a holder, that empty it, and that decide whether it keeps things.

    If it `is_global`, every such call is about it. Otherwise the call's receiver must be it.
    """

    adds: list[Calls]
    removes: list[Calls]
    governs: list[Calls]
    is_global: bool

    def by_kind(self) -> list[tuple[LineKind, list[Calls]]]:
        return [("adds", self.adds), ("removes", self.removes), ("uses", self.governs)]


def _holder(adds: str, removes: str = "", governs: str = "", *, is_global: bool) -> KnownHolder:
    """Return a holder from lists such as `CLASS CLASS: name name; CLASS: name`."""

    def calls(text: str) -> list[Calls]:
        groups = (group.partition(":") for group in text.split(";") if group)
        return [Calls(_names(classes), _names(names)) for classes, _, names in groups]

    return KnownHolder(calls(adds), calls(removes), calls(governs), is_global)


_JUC = "java.util.concurrent"
_EXECUTORS = (
    f"{_JUC}.Executor {_JUC}.ExecutorService {_JUC}.ScheduledExecutorService "
    f"{_JUC}.AbstractExecutorService"
)
_FUTURES = f"{_JUC}.CompletableFuture {_JUC}.CompletionStage"
_CANCEL = f"{_JUC}.Future {_JUC}.ScheduledFuture {_JUC}.FutureTask: cancel"
_STAGES = " ".join(
    f"{name} {name}Async"
    for name in _names(
        "thenApply thenAccept thenRun thenCombine thenCompose thenAcceptBoth runAfterBoth handle "
        "applyToEither acceptEither runAfterEither whenComplete exceptionally"
    )
)
_NEW_POOLS = (
    f"{_JUC}.Executors: newFixedThreadPool newCachedThreadPool newSingleThreadExecutor "
    "newScheduledThreadPool newSingleThreadScheduledExecutor newWorkStealingPool;"
    f"{_JUC}.ThreadPoolExecutor {_JUC}.ForkJoinPool: <init>"
)
_BUFFERS = "io.netty.buffer"

_EXECUTOR = _holder(
    f"{_EXECUTORS}: execute submit invokeAll schedule scheduleAtFixedRate scheduleWithFixedDelay;"
    f"{_FUTURES}: supplyAsync runAsync orTimeout completeOnTimeout",
    f"{_CANCEL}; {_JUC}.ThreadPoolExecutor: remove purge",
    f"{_JUC}.ScheduledThreadPoolExecutor: setRemoveOnCancelPolicy",
    is_global=False,
)
_LOGGERS = _holder("java.util.logging.Logger java.lang.System: getLogger", is_global=True)
_MBEANS = _holder(
    "javax.management.MBeanServer: registerMBean createMBean",
    "javax.management.MBeanServer: unregisterMBean",
    is_global=True,
)

# By a class on the path to what piles up.
HOLDERS = {
    "java.io.DeleteOnExitHook": _holder("java.io.File: deleteOnExit", is_global=True),
    "java.lang.ApplicationShutdownHooks": _holder(
        "java.lang.Runtime: addShutdownHook",
        "java.lang.Runtime: removeShutdownHook",
        is_global=True,
    ),
    THREAD_LOCAL: _holder(
        "java.lang.ThreadLocal: set", "java.lang.ThreadLocal: remove", is_global=False
    ),
    "java.lang.Throwable": _holder("java.lang.Throwable: addSuppressed initCause", is_global=False),
    "java.lang.ClassLoader": _holder(
        "java.lang.ClassLoader: loadClass defineClass; java.lang.Class: forName", is_global=False
    ),
    f"{_JUC}.ThreadPoolExecutor": _EXECUTOR,
    f"{_JUC}.ForkJoinPool": _EXECUTOR,
    f"{_JUC}.Executors$DelegatedExecutorService": _EXECUTOR,
    f"{_JUC}.ExecutorCompletionService": _holder(
        f"{_JUC}.CompletionService {_JUC}.ExecutorCompletionService: submit",
        f"{_JUC}.CompletionService {_JUC}.ExecutorCompletionService: take poll",
        is_global=False,
    ),
    f"{_JUC}.CompletableFuture": _holder(
        f"{_FUTURES}: {_STAGES} anyOf allOf copy orTimeout",
        f"{_FUTURES}: complete completeExceptionally cancel",
        is_global=False,
    ),
    f"{_JUC}.SubmissionPublisher": _holder(
        f"{_JUC}.SubmissionPublisher {_JUC}.Flow$Publisher: subscribe consume",
        f"{_JUC}.Flow$Subscription: cancel",
        is_global=False,
    ),
    **dict.fromkeys(
        ["java.util.Timer", "java.util.TaskQueue"],
        _holder(
            "java.util.Timer: schedule scheduleAtFixedRate",
            "java.util.Timer: purge cancel; java.util.TimerTask: cancel",
            is_global=False,
        ),
    ),
    "java.util.logging.Logger": _holder(
        "java.util.logging.Logger: addHandler",
        "java.util.logging.Logger: removeHandler",
        is_global=False,
    ),
    "java.util.logging.LogManager": _LOGGERS,
    "java.util.logging.LogManager$LogNode": _LOGGERS,
    "java.io.ObjectOutputStream": _holder(
        "java.io.ObjectOutputStream java.io.ObjectOutput: writeObject writeUnshared",
        "java.io.ObjectOutputStream: reset",
        is_global=False,
    ),
    "java.io.ObjectInputStream": _holder(
        "java.io.ObjectInputStream java.io.ObjectInput: readObject readUnshared", is_global=False
    ),
    "java.io.Writer": _holder(
        "java.io.Writer: write append print println printf format", is_global=False
    ),
    "java.beans.PropertyChangeSupport": _holder(
        "java.beans.PropertyChangeSupport: addPropertyChangeListener",
        "java.beans.PropertyChangeSupport: removePropertyChangeListener",
        is_global=False,
    ),
    "java.util.Observable": _holder(
        "java.util.Observable: addObserver",
        "java.util.Observable: deleteObserver deleteObservers",
        is_global=False,
    ),
    "javax.management.NotificationBroadcasterSupport": _holder(
        "javax.management.NotificationEmitter javax.management.NotificationBroadcasterSupport "
        "javax.management.MBeanServer: addNotificationListener",
        is_global=False,
    ),
    "com.sun.jmx.mbeanserver.Repository": _MBEANS,
    "java.sql.DriverManager": _holder(
        "java.sql.DriverManager: registerDriver",
        "java.sql.DriverManager: deregisterDriver",
        is_global=True,
    ),
    "javax.crypto.JceSecurity": _holder(
        "javax.crypto.Cipher javax.crypto.Mac javax.crypto.KeyGenerator: getInstance",
        is_global=True,
    ),
    "java.lang.System": _holder(
        "java.lang.System: setProperty", "java.lang.System: clearProperty", is_global=True
    ),
    "java.lang.ref.Cleaner": _holder(
        "java.lang.ref.Cleaner: register", "java.lang.ref.Cleaner$Cleanable: clean", is_global=False
    ),
    "sun.nio.fs.AbstractWatchService": _holder(
        "java.nio.file.Path: register", "java.nio.file.WatchKey: cancel", is_global=True
    ),
    "java.nio.channels.Selector": _holder(
        "java.nio.channels.SelectableChannel: register",
        "java.nio.channels.SelectionKey: cancel",
        is_global=True,
    ),
    f"{_BUFFERS}.PooledByteBufAllocator": _holder(
        f"{_BUFFERS}.ByteBufAllocator {_BUFFERS}.AbstractByteBufAllocator: "
        f"buffer directBuffer heapBuffer ioBuffer; {_BUFFERS}.ByteBuf: retain copy readBytes",
        f"{_BUFFERS}.ByteBuf io.netty.util.ReferenceCounted io.netty.util.ReferenceCountUtil: "
        "release safeRelease",
        is_global=True,
    ),
}

_POOLS = _holder(_NEW_POOLS, f"{_EXECUTORS}: shutdown shutdownNow close", is_global=True)
# For threads that pile up: by the class of their pool, as a census names it, or else their own.
THREADS = {
    "ThreadPoolExecutor": _POOLS,
    "ScheduledThreadPoolExecutor": _POOLS,
    "ForkJoinPool": _POOLS,
    "Timer": _holder("java.util.Timer: <init>", "java.util.Timer: cancel", is_global=True),
    "NioEventLoop": _holder(
        "io.netty.channel.MultithreadEventLoopGroup: <init>",
        "io.netty.channel.EventLoopGroup: shutdownGracefully",
        is_global=True,
    ),
    "jdk.internal.net.http.HttpClientImpl$SelectorManager": _holder(
        "java.net.http.HttpClient: newHttpClient; java.net.http.HttpClient$Builder: build",
        is_global=True,
    ),
    "java.lang.Thread": _holder(
        "java.lang.Thread java.lang.Thread$Builder java.lang.Thread$Builder$OfVirtual "
        "java.lang.Thread$Builder$OfPlatform: start startVirtualThread;"
        "kotlin.concurrent.ThreadsKt: thread thread$default",
        "java.lang.Thread: interrupt",
        is_global=True,
    ),
}
