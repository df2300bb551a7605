"""Finding reachable plain data that has copies, by a 64-bit hash of its contents."""

import numpy as np

from ddms_server.heap.arrays import Array, largest_first, slabs, where
from ddms_server.heap.formats.hprof import scan, tags
from ddms_server.heap.index.graph import Copies, Graph
from ddms_server.heap.index.tables import HprofTables, SnapshotTables
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch

MOST_KEPT = 100
WHOLE_TEXT = 1024  # V8 writes no more of a string


def equal_arrays(
    data: Array,
    graph: Graph,
    tables: HprofTables,
    is_reachable: Array,
    runtime: str,
    room: Workspace,
) -> Copies:
    def is_primitive_array(kinds: Array) -> Array:
        return (kinds > tags.CLASS_KIND) & (kinds < tags.FIRST_CLASS)

    total = sum(int(is_primitive_array(graph.kinds[slab]).sum()) for slab in slabs(graph.root))
    nodes, hashes, count = room.zeros(total), room.zeros(total, np.int64), 0
    for slab in slabs(graph.root):
        is_own = is_reachable[slab] & ~graph.is_shared[slab]
        found = np.flatnonzero(is_own & is_primitive_array(graph.kinds[slab])) + slab.start
        if runtime == "android":  # ART makes up an array of zeros for each class, at an odd id
            found = found[graph.ids[found] % 2 == 0]
        offsets = tables.offsets[found]
        has_contents = data[offsets] == tags.PRIMITIVE_ARRAY
        found, offsets = found[has_contents], offsets[has_contents]
        own = slice(count, count := count + len(found))
        nodes[own] = found
        scan.hash_contents(data, offsets, tables.width, hashes[own])
    return _most_wasteful(graph, nodes[:count], hashes[:count], room)


def equal_strings(
    graph: Graph, tables: SnapshotTables, is_reachable: Array, runtime: str, room: Workspace
) -> Copies:
    """Equal strings share their name. Ark's have none, and a long one's is only its start."""
    is_text = np.array([name == "string" and runtime != "ark" for name in tables.type_names])
    nodes = where(tables.types, is_text.take)
    nodes = nodes[is_reachable[nodes] & (tables.own_sizes[nodes] <= WHOLE_TEXT)]
    hashes = tables.names[nodes].astype(np.int64) << 16 | tables.own_sizes[nodes]
    return _most_wasteful(graph, nodes, hashes, room)


def _most_wasteful(graph: Graph, nodes: Array, hashes: Array, room: Workspace) -> Copies:
    counts, typical = room.zeros(len(nodes)), room.zeros(len(nodes))
    _count_equal(hashes, room.zeros(1 << (3 * len(nodes) // 2).bit_length()), counts, typical)
    firsts = where(counts, lambda count: count > 1)
    wasted = (counts[firsts] - 1) * graph.sizes[nodes[firsts]].astype(np.int64)
    kept = firsts[largest_first(wasted, MOST_KEPT)]
    return Copies(nodes[typical[kept]], counts[kept])


@kernel
def _slot_of(own_hash: int, slots: Array) -> int:
    return ((own_hash * 0x2545F4914F6CDD1D) >> 32) & (len(slots) - 1)


@kernel
def _count_equal(hashes: Array, slots: Array, counts: Array, typical: Array) -> None:
    """Each hash is counted at its first index. A slot has such an index plus one, or 0.

    `typical` gets a copy from the later half, since the first is often the original.
    """
    for index in range(len(hashes)):
        prefetch(slots, _slot_of(hashes[min(index + AHEAD, len(hashes) - 1)], slots))
        slot = _slot_of(hashes[index], slots)
        while slots[slot] and hashes[slots[slot] - 1] != hashes[index]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = slots[slot] or index + 1
        first = slots[slot] - 1
        counts[first] += 1
        if counts[first] > 1 and not counts[first] & (counts[first] - 1):
            typical[first] = index
