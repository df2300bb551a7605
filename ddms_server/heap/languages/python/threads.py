"""What a Python's threads run, and the pools that they work for."""

from collections import Counter
from collections.abc import Sequence

from ddms_server.heap.languages.python.objects import PythonObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.thread_census import ThreadCensus

_TARGET_FIELDS = ("function", "_target")  # of a `Timer`, and of any other thread
_POOL, _POOLS_MODULE = "ThreadPoolExecutor", "concurrent.futures.thread.<module>"


def common_target(objects: PythonObjects, threads: Sequence[int]) -> Ref | None:
    """Return what most of the threads run; None for a pool's, which run whatever they are given."""
    targets = [_target(objects, Ref(thread)) for thread in threads]
    codes = [target and objects.code_of(target) for target in targets]
    [(code, count)] = Counter(codes).most_common(1)
    target = targets[codes.index(code)]
    is_pools = target == objects.static(_POOLS_MODULE, "_worker")
    return target if 2 * count > len(threads) and not is_pools else None


def census_of(objects: PythonObjects, threads: Sequence[int]) -> ThreadCensus:
    """Return a count of the threads, and of their executors if all of them are pool workers."""
    worker, pools = objects.static(_POOLS_MODULE, "_worker"), set[int]()
    for thread in map(Ref, threads):
        arguments = objects.field(thread, "_args")
        if worker is None or _target(objects, thread) != worker or type(arguments) is not Ref:
            return ThreadCensus(len(threads))
        references = objects.graph.successors(arguments)[:1].tolist()  # to the executor
        pools.update(objects.referent(Ref(each)) or each for each in references)
    meant = set(threads)
    numbers = [n for n, node in enumerate(objects.stacks.thread_nodes.tolist()) if node in meant]
    tops = [frame for number in numbers for frame in objects.stack_reader.stack(number)[:1]]
    are_idle = all(frame.function.endswith("_worker") for frame in tops)
    return ThreadCensus(len(threads), are_idle=are_idle, pools=len(pools), pool_class=_POOL)


def _target(objects: PythonObjects, thread: Ref) -> Ref | None:
    """Return the function that a thread was given, or else the `run` of its class."""
    given = [objects.field(thread, name) for name in _TARGET_FIELDS]
    bases = objects.base_names(int(objects.graph.kinds[thread]))
    candidates = [*given, *(objects.static(base, "run") for base in bases)]
    return next((each for each in candidates if type(each) is Ref and objects.code_of(each)), None)
