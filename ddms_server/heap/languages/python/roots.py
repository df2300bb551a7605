"""The plan for a Python program."""

from collections import Counter
from functools import partial

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.python_classes import MANY_ALIKE
from ddms_server.heap.holders import hprof_roots
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.holders.root_names import COROUTINE, EVENT_LOOP
from ddms_server.heap.holders.thread_names import pattern_of
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.routes import Plan, Role, Tier, name_hash
from ddms_server.heap.languages.python import held_by_c, origins, weak_containers
from ddms_server.heap.languages.python.objects import FRAME_PREFIX, WITH_CODE, PythonObjects
from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin

MOST_LOOPS = 4  # more may be a leak themselves, and keep their paths

# What the agent adds to an object, and what no program refers to by itself.
_PARTS = ("java.lang.Object[]", "byte[]", "char[]", "builtins.cell", "ddms.NativeBuffer[]")
_RECORDS = ("types.SimpleNamespace", "argparse.Namespace")
_EVENT_LOOPS = ("asyncio.base_events.BaseEventLoop", "uvloop.loop.Loop")


def python_plan(planner: Planner, objects: PythonObjects) -> Plan:
    names = objects.classes.names
    is_lasting = _lasting_classes(objects)
    planner.classify(partial(_role, objects), _identities(objects, is_lasting).__getitem__)
    _tell_functions_apart(planner, objects)
    hprof_roots.start_at_classes(planner, objects, is_lasting)
    is_frame = np.array([name.startswith(FRAME_PREFIX) for name in names])
    # Classes that calls have made are alike, whatever their names.
    made = _class_nodes(objects, ~is_lasting & ~is_frame)
    planner.identities[made] = name_hash("a class made at run time")
    # A kept traceback leads to frames that still run, but their locals are their thread's.
    planner.reserve(_class_nodes(objects, is_frame))
    held_by_c.tell_lists_apart(planner, objects)
    hprof_roots.start_at_threads(planner, objects, _tier_of_frame)
    _start_at_coroutines(planner, objects)
    _start_at_event_loops(planner, objects)
    weak_containers.charge_to_referents(planner, objects)
    return planner.finish(hprof_roots.ROOT_TIERS, (np.zeros(0), np.zeros(0)))


def _lasting_classes(objects: PythonObjects) -> Array:
    """Return whether each kind is a class or a module that is a root."""
    tables = objects.tables
    roots = tables.root_nodes[tables.root_tags == tags.CLASS_ROOT]
    return np.isin(tables.class_ids, objects.graph.ids[roots])


def _identities(objects: PythonObjects, is_lasting: Array) -> list[str]:
    """Return for each kind what its instances have in common with those like them.

    That is the name of their class; but where calls have made many classes, their base and module.
    """
    names = objects.classes.names
    families = {
        kind: " ".join([objects.module_of(kind), *objects.base_names(kind)[1:2]])
        for kind in range(tags.FIRST_CLASS, len(names))
        if not is_lasting[kind]
    }
    sizes, identities = Counter(families.values()), list(names)
    for kind, family in families.items():
        identities[kind] = family if sizes[family] >= MANY_ALIKE else pattern_of(names[kind])
    return identities


def _class_nodes(objects: PythonObjects, is_meant: Array) -> Array:
    """Return the class objects of the kinds that are meant."""
    nodes = nodes_with_ids(objects.graph.ids, objects.tables.class_ids[is_meant])
    return np.asarray(nodes[nodes >= 0])


def _role(objects: PythonObjects, kind: int) -> Role:
    name = objects.classes.names[kind]
    if name in _PARTS:
        return Role.PART
    if name in _RECORDS or kind == tags.CLASS_KIND:
        return Role.RECORD
    return Role.COLLECTION if name.endswith("[]") else Role.PLAIN


def _tell_functions_apart(planner: Planner, objects: PythonObjects) -> None:
    """Give functions, and calls of them, identities by the lines at which they begin."""
    nodes = objects.graph.nodes_of([kind for n in WITH_CODE for kind in objects.classes.named(n)])
    code_ids = objects.graph.ids[objects.codes_of(nodes)]
    planner.identities[nodes] ^= objects.stack_reader.lines(code_ids)


def _start_at_coroutines(planner: Planner, objects: PythonObjects) -> None:
    """Begin paths at the only call of each of the program's coroutines, as at a thread's frame.

    One with no arguments, as `main` is, comes first, since the others are lent what it has. Many
    calls of one coroutine may be the leak themselves, and keep their paths.
    """
    graph, reader = objects.graph, objects.stack_reader
    calls = _reachable(planner, objects.classes.named("builtins.coroutine"))
    codes, firsts, counts = np.unique(
        objects.codes_of(calls), return_index=True, return_counts=True
    )
    is_single = (counts == 1) & (codes >= 0)
    singles = zip(graph.ids[codes[is_single]].tolist(), calls[firsts[is_single]], strict=True)
    for code_id, call in singles:
        if _is_own(reader.frame(code_id)):
            has_arguments = not (reader.signature(code_id) or "").startswith(";")
            tier = Tier.THREAD_FIELD if has_arguments else Tier.OWN_LOCAL
            planner.start_at([call], tier, COROUTINE)


def _start_at_event_loops(planner: Planner, objects: PythonObjects) -> None:
    """Begin paths at event loops, since a queue or future is not to blame for all that waits there.

    Nor is a future for the task that awaits it, unless nothing else holds that.
    """
    loops = _reachable(planner, objects.kinds_under(_EVENT_LOOPS))
    if len(loops) <= MOST_LOOPS:
        planner.start_at(loops, Tier.THREAD_FIELD, EVENT_LOOP, only=True)
    futures = _reachable(planner, objects.classes.named("_asyncio.Future"))
    planner.postpone(objects.graph.edges_from(futures), Tier.THREAD_FIELD)


def _reachable(planner: Planner, kinds: list[int]) -> Array:
    nodes = planner.graph.nodes_of(kinds)
    return np.asarray(nodes[planner.is_reachable[nodes]])


def _is_own(frame: StackFrame | None) -> bool:
    return frame is not None and origins.of_python_file(frame.file or "") == Origin.OWN


def _tier_of_frame(thread: str, frame: StackFrame | None, node: int) -> Tier:
    return Tier.OWN_LOCAL if _is_own(frame) else Tier.LIBRARY_LOCAL
