"""The ways in which Java programs are known to leak, and how a dump proves each.

Redaction zeroes numbers, so no proof rests on a zero alone.
"""

from ddms_server.heap.holders.mechanisms import (
    MANY,
    MechanismTable,
    Rule,
    Stop,
    are_most,
    first_entries,
    have_made_up_names,
    holds_strongly,
    is_crowded,
    is_long_chain,
)
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref, Value
from ddms_server.model.mechanism import Mechanism

CANCELLED_TIMER_TASK = 3  # `TimerTask.CANCELLED`
MOST_REFERRERS = 64  # of a thread's own object are searched; it has very few
MOST_CHUNKS, MOST_CHUNK_USERS = 4, 5000  # are read; a chunk has up to 2,048 pages
LARGEST_CACHED_BUFFER = 32 << 10  # Netty's default, for versions whose caches record no size

_SCHEDULER = "java.util.concurrent.ScheduledThreadPoolExecutor"
_POOL = "java.util.concurrent.ThreadPoolExecutor"
_LOCALS = "java.lang.ThreadLocal$ThreadLocalMap"
_THREAD = "java.lang.Thread"


def _classes_of(objects: JavaObjects, node: Ref) -> list[str]:
    """Return the names of the node's class and superclasses; of a class itself, `class NAME`."""
    if objects.is_class(node):
        return [objects.label(node)]
    lineage = objects.classes.lineage(int(objects.graph.kinds[node]))
    return [objects.classes.names[kind] for kind in lineage]


def _referrer(objects: JavaObjects, node: Ref | None, class_name: str) -> Ref | None:
    """Return an object of this class that refers to the node."""
    if node is None:
        return None
    sources = map(Ref, objects.index.referrers.of(node)[:MOST_REFERRERS].tolist())
    return next((each for each in sources if class_name in _classes_of(objects, each)), None)


def _are_cancelled_futures(objects: JavaObjects, tasks: Stop) -> bool:
    """Return whether queued tasks have dropped their work, as only a cancelled one has."""

    def is_cancelled(task: Ref) -> bool:
        has_no_work = objects.has_field(task, "callable") and not objects.field(task, "callable")
        array = _referrer(objects, task, "java.util.concurrent.RunnableScheduledFuture[]")
        return has_no_work and bool(_referrer(objects, array, f"{_SCHEDULER}$DelayedWorkQueue"))

    return tasks.is_pile_of(is_cancelled)


def _are_cancelled_timer_tasks(objects: JavaObjects, tasks: Stop) -> bool:
    def is_cancelled(task: Ref) -> bool:
        state = objects.number(task, "java.util.TimerTask#state")
        array = _referrer(objects, task, "java.util.TimerTask[]")
        is_queued = bool(_referrer(objects, array, "java.util.TaskQueue"))
        return state == CANCELLED_TIMER_TASK and is_queued

    return tasks.is_pile_of(is_cancelled)


def _has_waiting_callbacks(objects: JavaObjects, future: Stop, *, result: str, first: str) -> bool:
    """Return whether a future has no `result`, and a long list of callbacks from `first` on."""
    callbacks = future.through(first)
    if not callbacks or objects.field(future.node, result) is not None:
        return False
    is_long = is_long_chain(objects.field(future.node, first), lambda n: objects.field(n, "next"))
    return is_long and (callbacks.piles_up or future.piles_up)


def _is_pending_future(objects: JavaObjects, future: Stop) -> bool:
    return _has_waiting_callbacks(objects, future, result="result", first="stack")


def _is_pending_guava_future(objects: JavaObjects, future: Stop) -> bool:
    """Return whether callbacks wait on it. Guava's newer versions end its fields in `Field`."""
    return any(
        _has_waiting_callbacks(objects, future, result=f"value{end}", first=f"listeners{end}")
        for end in ("", "Field")
    )


def _do_values_hold_keys(objects: JavaObjects, weak_map: Stop) -> bool:
    entries = first_entries(objects, weak_map.node) if is_crowded(weak_map) else []
    return are_most(holds_strongly(objects, value=value, key=key) for key, value in entries)


def _are_thread_locals(objects: JavaObjects, stop: Stop) -> bool:
    """Return whether the line begins at this stop, with a pile of values of thread locals."""
    routes = objects.index.routes
    tier, tier_above = routes.tiers[[stop.route, routes.parents[stop.route]]]
    return stop.piles_up and bool(tier == Tier.THREAD_LOCAL != tier_above)


def _do_values_hold_thread_locals(objects: JavaObjects, values: Stop) -> bool:
    """Return whether there are many `ThreadLocal` objects, each kept alive by its own value."""
    if not _are_thread_locals(objects, values):
        return False
    entries = [_referrer(objects, value, f"{_LOCALS}$Entry") for value in values.sample]
    keys = [objects.field(entry, "referent") for entry in entries]
    pairs = zip(keys, values.sample, strict=True)
    are_held = are_most(holds_strongly(objects, value=value, key=key) for key, value in pairs)
    return are_held and len(set(keys)) >= MANY


def _has_full_handle_table(objects: JavaObjects, stream: Stop) -> bool:
    return any(is_crowded(stream.through("handles", array)) for array in ("objs", "entries"))


def _has_lost_buffers(objects: JavaObjects, chunks: Stop) -> bool:
    """Return whether most chunks have given over half of their bytes to buffers that are gone."""

    def is_lost(chunk: Ref) -> bool:
        size, users = objects.number(chunk, "chunkSize"), objects.index.referrers.of(chunk)
        if not size or objects.field(chunk, "unpooled") or len(users) > MOST_CHUNK_USERS:
            return False
        live_users = {*users[objects.index.routes.holders[users] >= 0].tolist()}
        explained = sum(_bytes_explained_by(objects, Ref(user)) for user in live_users)
        return size - objects.number(chunk, "freeBytes") - explained > size / 2

    return are_most(map(is_lost, chunks.sample[:MOST_CHUNKS]))


def _bytes_explained_by(objects: JavaObjects, user: Ref) -> int:
    """Return the bytes of a chunk that a buffer uses, or that a cache or a page keeps ready."""
    if objects.is_instance(user, "io.netty.buffer.PooledByteBuf"):
        return objects.number(user, "maxLength")
    if objects.is_instance(user, "io.netty.buffer.PoolSubpage"):
        return objects.number(user, "numAvail") * objects.number(user, "elemSize")
    if objects.is_instance(user, "io.netty.buffer.PoolThreadCache$MemoryRegionCache$Entry"):
        return objects.number(user, "normCapacity") or LARGEST_CACHED_BUFFER
    return 0


def _are_of_idle_pools(objects: JavaObjects, stop: Stop) -> bool:
    """Return whether what piles up belongs to many idle pools that were never shut down.

    The stop may have the pools themselves, their threads, or those threads' thread-local values.
    """
    is_of_threads = {_POOL, _THREAD} & {*_classes_of(objects, stop.node)}
    if not stop.piles_up or not (is_of_threads or _are_thread_locals(objects, stop)):
        return False
    workers = [_worker_of(objects, node) for node in stop.sample]
    pools = [objects.field(worker, "this$0") for worker in workers]
    are_running = are_most(objects.number(pool, "ctl", "value") < 0 for pool in pools)
    are_idle = are_most(objects.field(worker, "state") == 0 for worker in workers)
    return are_running and are_idle and len(set(pools)) >= MANY


def _worker_of(objects: JavaObjects, node: Ref) -> Value:
    """Return a pool's first worker, or the worker of a thread or of a thread local's value."""
    if objects.is_instance(node, _POOL):
        workers = first_entries(objects, objects.field(node, "workers"))
        return next((worker for _, worker in workers), None)
    thread: Ref | None = node
    if not objects.is_instance(node, _THREAD):
        for holder_class in (f"{_LOCALS}$Entry", f"{_LOCALS}$Entry[]", _LOCALS, _THREAD):
            thread = _referrer(objects, thread, holder_class)
    return _referrer(objects, thread, f"{_POOL}$Worker")


def _are_open_deflaters(objects: JavaObjects, deflaters: Stop) -> bool:
    return deflaters.is_pile_of(lambda each: objects.number(each, "zsRef", "address") != 0)


def _has_many_handlers(objects: JavaObjects, logger: Stop) -> bool:
    """Return whether handlers pile up on it. From Java 9 on, they lie in its `config`."""
    return is_crowded(logger.through("handlers") or logger.through("config", "handlers"))


def _are_named_by_ids(objects: JavaObjects, loggers: Stop) -> bool:
    if not loggers.piles_up:
        return False
    return have_made_up_names(objects, (objects.field(each, "name") for each in loggers.sample))


def _has_loggers_named_by_ids(objects: JavaObjects, context: Stop) -> bool:
    cache = context.through("loggerCache")
    entries = first_entries(objects, cache.node) if cache and is_crowded(cache) else []
    return have_made_up_names(objects, (name for name, _ in entries))


def _is_full_memo(objects: JavaObjects, function: Stop) -> bool:
    """Return whether it has seen many arguments, and not merely given one large result."""
    memo = function.through("mem")
    arguments = objects.number(function.node, "mem", "state", "value", "count")
    return memo is not None and arguments >= MANY and any(stop.piles_up for stop in memo.onwards())


_LOGGERS_BY_NAME = Mechanism(
    "loggers-by-name",
    "Many loggers have a number in their name, and the library keeps one for each name.",
    cure="Give loggers fixed names, and put the id in the message or the MDC.",
)
_RULES: list[Rule[JavaObjects]] = [
    Rule(
        at=[f"{_SCHEDULER}$ScheduledFutureTask"],
        proof=_are_cancelled_futures,
        mechanism=Mechanism(
            "cancelled-tasks",
            "Cancelled tasks stay in a ScheduledThreadPoolExecutor's queue until they are due.",
            cure="Call setRemoveOnCancelPolicy(true) on the executor.",
        ),
    ),
    Rule(
        at=["java.util.TimerTask"],
        proof=_are_cancelled_timer_tasks,
        mechanism=Mechanism(
            "cancelled-tasks",
            "Cancelled tasks stay in a Timer's queue until they come to its head.",
            cure="Call purge() on the timer now and then.",
        ),
    ),
    Rule(
        at=["java.util.concurrent.CompletableFuture"],
        proof=_is_pending_future,
        mechanism=Mechanism(
            "pending-callbacks",
            "Callbacks pile up on a CompletableFuture that has not completed.",
            cure="Chain to a long-lived future once, not for each call; anyOf and allOf chain too.",
        ),
    ),
    Rule(
        at=["*.util.concurrent.AbstractFuture"],  # it is often shaded
        proof=_is_pending_guava_future,
        mechanism=Mechanism(
            "pending-callbacks",
            "Listeners pile up on a ListenableFuture that has not completed.",
            cure="Listen to a long-lived future once, not for each call.",
        ),
    ),
    Rule(
        at=["java.util.WeakHashMap"],
        proof=_do_values_hold_keys,
        mechanism=Mechanism(
            "weak-key-held-by-value",
            "The values of a WeakHashMap hold their own keys, so those entries are never dropped.",
            cure="Let the value refer to its key by a WeakReference, or not at all.",
        ),
    ),
    Rule(
        at=["*"],
        proof=_do_values_hold_thread_locals,
        mechanism=Mechanism(
            "weak-key-held-by-value",
            "Values hold their own ThreadLocal, so they stay for as long as their thread lives.",
            cure="Call remove() when the work is done, or make the ThreadLocal static.",
        ),
    ),
    Rule(
        at=["java.io.ObjectOutputStream", "java.io.ObjectInputStream"],
        proof=_has_full_handle_table,
        mechanism=Mechanism(
            "stream-not-reset",
            "An object stream keeps every object that has passed since it was last reset.",
            cure="Call reset() on the ObjectOutputStream after each message.",
        ),
    ),
    Rule(
        at=["io.netty.buffer.PoolChunk"],
        proof=_has_lost_buffers,
        mechanism=Mechanism(
            "buffers-not-released",
            "Netty's pool has given out memory to buffers that were dropped without release().",
            cure="Release each ByteBuf; -Dio.netty.leakDetection.level=paranoid shows which.",
        ),
    ),
    Rule(
        at=["class java.lang.ApplicationShutdownHooks"],
        proof=lambda _, hooks: is_crowded(hooks.through("hooks")),
        mechanism=Mechanism(
            "hooks-not-removed",
            "Shutdown hooks pile up, and each keeps its objects until the JVM exits.",
            cure="Call Runtime.removeShutdownHook when the work is done, or add one hook for all.",
        ),
    ),
    Rule(
        at=["class java.io.DeleteOnExitHook"],
        proof=lambda _, hook: is_crowded(hook.through("files")),
        mechanism=Mechanism(
            "hooks-not-removed",
            "File.deleteOnExit keeps each path until the JVM exits, even if the file is deleted.",
            cure="Delete each file when it is done with, and do not call deleteOnExit.",
        ),
    ),
    Rule(
        at=["java.util.logging.Logger"],
        proof=_has_many_handlers,
        mechanism=Mechanism(
            "hooks-not-removed",
            "Handlers pile up on one logger.",
            cure="Add the handler once, or call removeHandler when the work is done.",
        ),
    ),
    Rule(
        at=["*"],
        proof=_are_of_idle_pools,
        mechanism=Mechanism(
            "pools-not-shut-down",
            "Many thread pools are idle and have not been shut down, so their threads live on.",
            cure="Share one pool, or call shutdown() on each when its work is done.",
        ),
    ),
    Rule(
        at=["java.util.zip.Deflater"],
        proof=_are_open_deflaters,
        mechanism=Mechanism(
            "not-closed",
            "Many Deflaters have not been ended, and each keeps zlib's buffers outside the heap.",
            cure="Call end() on each, or close the stream that made it.",
        ),
    ),
    Rule(
        at=[
            "ch.qos.logback.classic.Logger",
            "org.apache.log4j.Logger",
            "org.apache.logging.log4j.core.Logger",
        ],
        proof=_are_named_by_ids,
        mechanism=_LOGGERS_BY_NAME,
    ),
    Rule(
        at=["ch.qos.logback.classic.LoggerContext"],  # where the names may outweigh the loggers
        proof=_has_loggers_named_by_ids,
        mechanism=_LOGGERS_BY_NAME,
    ),
    Rule(
        at=["clojure.core$memoize$fn*"],
        proof=_is_full_memo,
        mechanism=Mechanism(
            "unbounded-memo",
            "memoize keeps the result for every argument that it has seen.",
            cure="Use a cache with a bound, such as clojure.core.memoize/lru.",
        ),
    ),
]

MECHANISMS = MechanismTable(_classes_of, _RULES)
