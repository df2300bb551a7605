"""What the plans for Java and for Python have in common: classes, threads and their locals."""

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.holders.root_names import CLASS, LOCAL, LOCAL_IN, THREAD
from ddms_server.heap.holders.thread_names import MANY_NAMES, pattern_of
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.routes import Tier, name_hash
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin

_INTERNAL_ROOTS = ("VM internal", "interned string", "unknown", "unreachable", "debugger")
_OF_THREADS = [tags.ROOTS[tag][0] for tag in (*tags.FRAME_ROOTS, *tags.STACK_ROOTS)]
# A thread's roots are reached from the thread, in a tier of their own. A dump does not show whether
# the class that has a `ClassValue`'s value is strongly held, so that proves no certain leak.
ROOT_TIERS = dict.fromkeys(_INTERNAL_ROOTS, Tier.INTERNAL) | dict.fromkeys(
    [*_OF_THREADS, tags.ROOTS[tags.CLASS_VALUES][0]], Tier.PASSING
)

# It is given the thread's name, the frame if that is known, and the local.
TierOfLocal = Callable[[str, StackFrame | None, int], Tier]


def start_at_classes(
    planner: Planner, objects: HprofObjects, is_lasting: Array, known_as: list[str] | None = None
) -> None:
    """Let paths begin at statics, the program's own first.

    `is_lasting` is by kind. So is `known_as`: the names by which routes tell classes apart.
    """
    graph, names = objects.graph, known_as or objects.classes.names
    nodes = nodes_with_ids(graph.ids, objects.tables.class_ids)
    kinds = np.flatnonzero((nodes >= 0) & (graph.kinds[nodes] == tags.CLASS_KIND))
    hashes = (name_hash(f"class {names[kind]}") for kind in kinds.data)
    planner.identities[nodes[kinds]] = np.fromiter(hashes, np.int32)
    kinds = kinds[is_lasting[kinds] & planner.is_reachable[nodes[kinds]]]
    kinds = kinds[np.array([names[kind] for kind in kinds.data], object).argsort(kind="stable")]
    origins = np.fromiter(map(objects.origin_of, kinds.data), np.int8)
    in_order = kinds[(-origins).argsort(kind="stable")]
    planner.start_at(nodes[in_order], Tier.STATIC, CLASS)


def start_at_threads(planner: Planner, objects: HprofObjects, tier_of_local: TierOfLocal) -> None:
    """Let paths begin at each running thread, and go on to its locals.

    The fields of a thread of no class of the program's come late. They lead to a pool's queue, but
    the variable that has the pool is the one to name.
    """
    stacks, graph = objects.stacks, objects.graph
    names = list(map(objects.name_of_thread, range(len(stacks.serials))))
    has_node = stacks.thread_nodes >= 0
    nodes = stacks.thread_nodes[has_node]
    planner.identities[nodes] = np.array(list(map(name_hash, _groups(objects, names))))[has_node]
    planner.start_at(nodes, Tier.THREAD, THREAD, only=True)
    is_foreign = [objects.origin_of(kind) != Origin.OWN for kind in graph.kinds[nodes].tolist()]
    foreign = nodes[np.array(is_foreign, bool) & (graph.kinds[nodes] != tags.CLASS_KIND)]
    planner.postpone(graph.edges_from(foreign), Tier.THREAD_FIELD)

    sources = np.where(has_node, stacks.thread_nodes, graph.root)
    outer_first = np.lexsort((-stacks.local_depths, stacks.local_threads))
    threads, nodes = stacks.local_threads[outer_first], stacks.local_nodes[outer_first]
    tiers, labels, last_thread, stack = list[int](), [], -1, list[StackFrame]()
    columns = threads, stacks.local_depths[outer_first], nodes
    for thread, depth, node in zip(*(column.tolist() for column in columns), strict=True):
        if thread != last_thread:
            last_thread, stack = thread, objects.stack_reader.stack(thread)
        frame = stack[depth] if 0 <= depth < len(stack) else None
        tiers.append(tier_of_local(names[thread], frame, node))
        labels.append(planner.label(LOCAL_IN + frame.function if frame else LOCAL))
    planner.add(sources[threads], nodes, tiers, labels)


def _groups(objects: HprofObjects, names: list[str]) -> list[str]:
    """Return for each thread what it has in common with those like it: the pattern of its name.

    Many threads that are each named after a user or a file have their stack in common instead.
    """
    groups = list(map(pattern_of, names))
    sizes, by_stack = Counter(groups), defaultdict[str, list[int]](list)
    for thread in (thread for thread, group in enumerate(groups) if sizes[group] == 1):
        # A frame with no file is of a generated class, whose name differs for each lambda.
        functions = [frame.function for frame in objects.stack_reader.stack(thread) if frame.file]
        by_stack[" ".join(functions)].append(thread)
    for stack, threads in by_stack.items():
        if stack and len(threads) >= MANY_NAMES:
            for thread in threads:
                groups[thread] = stack
    return groups
