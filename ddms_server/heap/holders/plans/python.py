"""The plan for a Python program."""

from functools import partial

import numpy as np

from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.holders.plans import hprof
from ddms_server.heap.holders.plans.planner import Planner
from ddms_server.heap.holders.root_names import COROUTINE
from ddms_server.heap.index.routes import Plan, Role, Tier
from ddms_server.heap.objects import origins
from ddms_server.heap.objects.base import StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.objects.python import FRAME_PREFIX, WITH_CODE, PythonObjects

# What the agent adds to an object, and what no program refers to by itself.
_PARTS = ("java.lang.Object[]", "byte[]", "char[]", "builtins.cell", "ddms.NativeBuffer[]")
_RECORDS = ("types.SimpleNamespace", "argparse.Namespace")
_EVENT_LOOPS = {"asyncio.base_events.BaseEventLoop", "uvloop.loop.Loop"}


def python_plan(planner: Planner, objects: PythonObjects) -> Plan:
    names = objects.classes.names
    planner.classify(partial(_role, objects), names.__getitem__)
    _tell_functions_apart(planner, objects)
    is_lasting = np.array([not name.startswith(FRAME_PREFIX) for name in names])
    hprof.start_at_classes(planner, objects, is_lasting)
    hprof.start_at_threads(planner, objects, _tier_of_frame)
    _start_at_coroutines(planner, objects)
    return planner.finish(hprof.ROOT_TIERS, (np.zeros(0), np.zeros(0)))


def _role(objects: PythonObjects, kind: int) -> Role:
    name = objects.classes.names[kind]
    if name in _PARTS:
        return Role.PART
    if name in _RECORDS or kind == tags.CLASS_KIND:
        return Role.RECORD
    return Role.COLLECTION if name.endswith("[]") else Role.PLAIN


def _tell_functions_apart(planner: Planner, objects: PythonObjects) -> None:
    """And calls of them, by the lines at which they begin."""
    nodes = objects.graph.nodes_of([kind for n in WITH_CODE for kind in objects.classes.named(n)])
    code_ids = objects.graph.ids[objects.codes_of(nodes)]
    planner.identities[nodes] ^= objects.stack_reader.lines(code_ids)


def _start_at_coroutines(planner: Planner, objects: PythonObjects) -> None:
    """The only call of one of the program's coroutines, such as `main`, is like a thread's frame.

    Whatever it happens to await is not to blame for its locals, so an event loop's fields come
    late. Many calls of one coroutine may be the leak themselves, and keep their paths.
    """
    graph = objects.graph
    calls = graph.nodes_of(objects.classes.named("builtins.coroutine"))
    calls = calls[planner.is_reachable[calls]]
    codes, firsts, counts = np.unique(
        objects.codes_of(calls), return_index=True, return_counts=True
    )
    is_single = (counts == 1) & (codes >= 0)
    frames = map(objects.stack_reader.frame, graph.ids[codes[is_single]].tolist())
    is_own = np.array(list(map(_is_own, frames)), bool)
    planner.start_at(calls[firsts[is_single][is_own]], Tier.OWN_LOCAL, COROUTINE, only=True)
    kinds = range(len(objects.classes.names))
    loops = [kind for kind in kinds if not _EVENT_LOOPS.isdisjoint(objects.base_names(kind))]
    planner.postpone(graph.edges_from(graph.nodes_of(loops)), Tier.THREAD_FIELD)


def _is_own(frame: StackFrame | None) -> bool:
    return frame is not None and origins.of_python_file(frame.file or "") == Origin.OWN


def _tier_of_frame(thread: str, frame: StackFrame | None, node: int) -> Tier:
    return Tier.OWN_LOCAL if _is_own(frame) else Tier.LIBRARY_LOCAL
