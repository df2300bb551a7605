"""What a JVM holds in other ways than by a plain field."""

from collections.abc import Iterator

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.class_names import simple_name
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.hprof.columns import HprofColumns
from ddms_server.heap.objects.interface import Ref

MOST_REFERRERS = 64  # each is read from the dump, so a search of more would be slow


def targets_of(objects: JavaObjects, nodes: Array, declarer: str, field: str) -> Array:
    """Return the node that each of these has in a field, or -1."""
    return nodes_with_ids(objects.graph.ids, HprofColumns(objects).numbers(nodes, declarer, field))


def soft(objects: JavaObjects) -> tuple[Array, Array]:
    """Return the soft references, and their referents."""
    graph = objects.graph
    kinds = objects.classes.family("java.lang.ref.SoftReference")
    is_soft = np.isin(graph.kinds[graph.loose_sources], kinds)
    return graph.loose_sources[is_soft], graph.loose_targets[is_soft]


def awaiting_finalizer(objects: JavaObjects) -> Array:
    """Return the objects queued for finalizing. HotSpot then sets `next`, and Android `zombie`."""
    graph, found = objects.graph, []
    for name, field in (("FinalReference", "next"), ("FinalizerReference", "zombie")):
        kinds = objects.classes.family(f"java.lang.ref.{name}")
        is_meant = np.isin(graph.kinds[graph.loose_sources], kinds)
        declarer = "java.lang.ref.Reference" if field == "next" else f"java.lang.ref.{name}"
        values = HprofColumns(objects).numbers(graph.loose_sources[is_meant], declarer, field)
        found.append(graph.loose_targets[is_meant][values != 0])
    return np.concatenate(found)


def thread_locals(objects: JavaObjects) -> Iterator[tuple[Ref, Ref | None, Ref]]:
    """Yield a running thread, a `ThreadLocal` and its value. A stale entry has lost its key."""
    nodes = objects.stacks.thread_nodes
    for thread in map(Ref, nodes[nodes >= 0].tolist()):
        for field in ("threadLocals", "inheritableThreadLocals"):
            table = objects.field(thread, f"java.lang.Thread#{field}")
            contents = objects.contents(table) if type(table) is Ref else None
            for key, value in contents.entries(0) if contents else ():
                if type(value) is Ref:
                    yield thread, key if type(key) is Ref else None, value


def name_of_thread_local(objects: JavaObjects, key: Ref | None) -> str:
    """Return the full name of the field that has a `ThreadLocal`, after `static` if it is one."""
    if key is None:
        return "(collected)"
    referrers = objects.index.referrers.of(key)[:MOST_REFERRERS].tolist()
    holders = [
        (objects.label(node).removeprefix("class "), objects.is_class(node), node)
        for node in referrers
        if not objects.is_object_array(node)
    ]
    if not holders:
        return f"(of the class {simple_name(objects.class_name(key))})"
    name, is_static, node = max(holders, key=lambda h: (origins.of_java_class(h[0]), h[1]))
    field = f"{name}.{objects.edge_name(node, key)}"
    return f"static {field}" if is_static else field
