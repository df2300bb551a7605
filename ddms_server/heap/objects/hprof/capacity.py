"""How many of their slots the arrays of collections use."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.objects.hprof.columns import HprofColumns
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import UnusedBytes

FEWEST_SLOTS = 64  # of an oversized array; a smaller one is about as a collection is made
LEAST_SLOT_BYTES = 4  # a compressed pointer


def held_collections(objects: HprofObjects, kinds: list[int]) -> Array:
    """Return the nodes of these kinds that are neither garbage nor shared with other programs."""
    nodes = objects.graph.nodes_of(kinds)
    is_held = objects.index.routes.holders[nodes] >= 0
    return np.asarray(nodes[is_held & ~objects.graph.is_shared[nodes]])


def used_slots(graph: Graph, arrays: Array) -> Array:
    """Return how many elements of each array are not null."""
    ends = graph.starts[arrays + 1].astype(np.int64)
    edges = ends - graph.starts[arrays]
    has_edge_to_class = (edges > 0) & (graph.field_hashes.take(ends - 1) != 0)
    return np.asarray(edges - has_edge_to_class)


def empty_slots(objects: HprofObjects) -> UnusedBytes:
    """Return the larger arrays of objects, and the bytes of their slots that are null."""
    graph = objects.graph
    names = enumerate(graph.kind_names)
    kinds = [kind for kind, name in names if kind >= tags.FIRST_CLASS and name.endswith("[]")]
    arrays = graph.nodes_of(kinds)
    arrays = arrays[graph.sizes[arrays] >= LEAST_SLOT_BYTES * FEWEST_SLOTS]
    return UnusedBytes(arrays, graph.sizes[arrays] * (1 - _fill(objects, arrays)[1]))


def oversized(
    objects: HprofObjects, arrays: Array, sizes: Array, *, least_fill: float
) -> tuple[Array, Array]:
    """Return the indexes of the arrays that use some slots but too few, and their spare bytes."""
    rows = np.flatnonzero(sizes >= LEAST_SLOT_BYTES * FEWEST_SLOTS)
    slots, fill = _fill(objects, arrays[rows])
    is_oversized = (slots >= FEWEST_SLOTS) & (fill > 0) & (fill < least_fill)
    return rows[is_oversized], (sizes[rows] * (1 - fill))[is_oversized]


def _fill(objects: HprofObjects, arrays: Array) -> tuple[Array, Array]:
    """Return how many slots each array has, and what share of them is not null."""
    offsets = objects.tables.offsets[arrays].astype(np.int64)
    slots = HprofColumns(objects).array_lengths(offsets).clip(1)
    return slots, used_slots(objects.graph, arrays) / slots
