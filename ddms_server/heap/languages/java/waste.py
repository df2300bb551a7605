"""How much of their arrays Java's collections use."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.languages.java.shapes import Buckets, Chain, Pairs, Slots
from ddms_server.heap.objects.hprof import capacity
from ddms_server.heap.objects.interface import UnusedBytes

LEAST_FILL = 1 / 4  # a hash table that has just doubled uses three eighths of its slots


def unused_capacity(objects: JavaObjects) -> dict[str, UnusedBytes]:
    """Return the empty collections, with all their bytes, and the oversized, with the spare."""
    graph = objects.graph
    kinds = [kind for kind in objects.kinds_with_shapes() if _has_one_array(objects, kind)]
    collections = capacity.held_collections(objects, kinds)
    owners, arrays = _arrays_of(objects, collections)
    is_own = objects.index.routes.holders[arrays] == owners  # empty lists share one array
    array_sizes = graph.sizes[arrays] * is_own
    used = capacity.used_slots(graph, arrays)

    is_used = np.zeros(graph.root, bool)
    is_used[owners[used > 0]] = True
    empty, is_spare = collections[~is_used[collections]], ~is_used[owners]
    in_arrays = np.bincount(empty.searchsorted(owners[is_spare]), array_sizes[is_spare], len(empty))

    rows, spare_bytes = capacity.oversized(objects, arrays, array_sizes, least_fill=LEAST_FILL)
    return {
        "empty": UnusedBytes(empty, in_arrays + graph.sizes[empty]),
        "oversized": UnusedBytes(owners[rows], spare_bytes),
    }


def _has_one_array(objects: JavaObjects, kind: int) -> bool:
    """Return whether it is a collection of the platform that keeps its entries in an array."""
    is_of_platform = objects.classes.names[kind].startswith(("java.", "android"))
    if not is_of_platform or not (layout := objects.layout_of(kind)):
        return False
    shape, field_names = layout
    is_linked_map = isinstance(shape, Chain) and "table" in field_names
    return is_linked_map or isinstance(shape, Slots | Buckets | Pairs)


def _arrays_of(objects: JavaObjects, nodes: Array) -> tuple[Array, Array]:
    """Return the sources and the targets of the nodes' references to arrays of objects."""
    graph, is_array = objects.graph, objects.classes.is_array.copy()
    is_array[: tags.FIRST_CLASS] = False
    owners, edges = graph.edges_from(nodes)
    targets = graph.targets[edges]
    is_meant = is_array[graph.kinds[targets]]
    return owners[is_meant], targets[is_meant]
