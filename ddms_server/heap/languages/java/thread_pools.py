"""Which pools a JVM's threads work for, and whether they have anything to do."""

from collections import Counter

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.languages.java.class_names import simple_name
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.model.thread_census import ThreadCensus

MOST_STACKS = 64  # are read to tell whether threads are idle; those of a group are much alike
NEARLY_ALL = 0.9  # the newest may still be at work

# By class of a pool, which its threads have as a local: the method in which they wait for work.
_WAITS_IN = {
    "java.util.concurrent.ThreadPoolExecutor": "getTask",
    "java.util.concurrent.ForkJoinPool": "awaitWork",
    "java.util.TimerThread": "mainLoop",
    "io.netty.util.concurrent.SingleThreadEventExecutor": "takeTask",
    "org.apache.tomcat.util.threads.ThreadPoolExecutor": "getTask",
}
_WAITING = {f"{pool}.{method}" for pool, method in _WAITS_IN.items()}
_WAITING |= {"io.netty.channel.nio.NioEventLoop.select"}
_RUNS_TASK = "java.util.TimerThread.mainLoop"  # it waits there, but also calls its tasks from there
_MADE_AS = {"TimerThread": "Timer"}  # where the programmer knows a pool by another class


def census(objects: JavaObjects, nodes: Array) -> ThreadCensus:
    """Return the number of these threads and of their pools, and whether they are idle."""
    stacks, graph = objects.stacks, objects.graph
    threads = np.flatnonzero(np.isin(stacks.thread_nodes, nodes))
    pool_kinds = [kind for name in _WAITS_IN for kind in objects.classes.family(name)]
    rows = np.flatnonzero(np.isin(stacks.local_threads, threads))
    rows = rows[np.isin(graph.kinds[stacks.local_nodes[rows]], pool_kinds)]
    rows = rows[(-stacks.local_depths[rows]).argsort(kind="stable")]  # a task may use another pool
    _, outermost = np.unique(stacks.local_threads[rows], return_index=True)
    if 2 * len(outermost) <= len(threads):
        return ThreadCensus(len(nodes))

    pools = np.unique(stacks.local_nodes[rows[outermost]])
    [(kind, _)] = Counter(graph.kinds[pools].tolist()).most_common(1)
    name = simple_name(objects.classes.names[kind])
    sample = threads[:: -(-len(threads) // MOST_STACKS)].tolist()
    idle = sum(_is_idle(objects, thread) for thread in sample)
    return ThreadCensus(
        len(nodes),
        are_idle=idle >= NEARLY_ALL * len(sample),
        pools=len(pools),
        pool_class=_MADE_AS.get(name, name),
    )


def _is_idle(objects: JavaObjects, thread: int) -> bool:
    functions = [frame.function for frame in objects.stack_reader.stack(thread)]
    if _RUNS_TASK in functions:
        return functions[functions.index(_RUNS_TASK) - 1] == "java.lang.Object.wait"
    return not _WAITING.isdisjoint(functions)
