"""Netty's pool of buffers, as one holder.

The pool takes memory in chunks, and moves each from list to list as it fills. Whichever buffer is
in flight refers to a chunk too. So the shortest path to a chunk is another in each dump.
"""

import numpy as np

from ddms_server.heap.arrays import Array, spans
from ddms_server.heap.holders.planner import Planner
from ddms_server.heap.index.routes import Tier, field_hash
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.languages.java.references import targets_of
from ddms_server.heap.objects.hprof.columns import HprofColumns
from ddms_server.heap.objects.interface import UnusedBytes

# The steps from an allocator to its chunks, and what a holder is then called.
DIRECT_CHUNK, HEAP_CHUNK = "<direct chunk>", "<heap chunk>"
POOLS = {DIRECT_CHUNK: "direct pool", HEAP_CHUNK: "heap pool"}

LEAST_HELD = 1 / 16  # of a chunk; a few buffers in flight must not take an empty one from the pool

_CHUNK = "io.netty.buffer.PoolChunk"
_INSIDES = (_CHUNK, "io.netty.buffer.PoolSubpage")
_CHUNKS_OWN = ("memory", "base", "cleanable", "subpages")  # fields; newer versions have the middle


def gather_chunks(planner: Planner, objects: JavaObjects) -> None:
    """Charge each chunk to its allocator, or to a live buffer if such buffers use most of it."""
    graph = objects.graph
    for package in _packages(objects):
        chunks = _held(planner, objects, f"{package}PoolChunk")
        arenas = targets_of(objects, chunks, f"{package}PoolChunk", "arena")
        chunks, arenas = chunks[arenas >= 0], arenas[arenas >= 0]
        allocators = targets_of(objects, arenas, f"{package}PoolArena", "parent")
        buffers = _main_buffers(planner, objects, package, chunks)
        planner.add(buffers[buffers >= 0], chunks[buffers >= 0], Tier.STATIC, field_hash("chunk"))

        is_pools = (buffers < 0) & (allocators >= 0)
        on_heap = objects.classes.named(f"{package}PoolArena$HeapArena")
        is_on_heap = np.isin(graph.kinds[arenas], on_heap)
        labels = np.where(is_on_heap, planner.label(HEAP_CHUNK), planner.label(DIRECT_CHUNK))
        planner.add(allocators[is_pools], chunks[is_pools], Tier.STATIC, labels[is_pools])
        _keep_together(planner, objects, chunks)


def is_inside_pool(class_name: str) -> bool:
    """Return whether it is the class of a chunk, or of one of its pages."""
    return class_name.endswith(_INSIDES)


def leads_into_pool(class_name: str, field: str) -> bool:
    """Return whether a field is a buffer's way to its chunk, or lies inside one."""
    is_buffer = "io.netty.buffer.Pooled" in class_name
    return is_inside_pool(class_name) or (is_buffer and field == "chunk")


def free_bytes(objects: JavaObjects) -> UnusedBytes:
    """Return the memory of each chunk, and its bytes that are not given out."""
    nodes, sizes = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for name in (f"{package}PoolChunk" for package in _packages(objects)):
        chunks = objects.graph.nodes_of(objects.classes.named(name))
        memory = targets_of(objects, chunks, name, "memory")
        nodes.append(memory[memory >= 0])
        sizes.append(HprofColumns(objects).numbers(chunks[memory >= 0], name, "freeBytes"))
    return UnusedBytes(np.concatenate(nodes), np.concatenate(sizes))


def _packages(objects: JavaObjects) -> list[str]:
    """Return the package of each copy of Netty, with its dot. Libraries such as gRPC bring one."""
    names = {name for name in objects.classes.names if name.endswith(_CHUNK)}
    return sorted(name.removesuffix("PoolChunk") for name in names)


def _held(planner: Planner, objects: JavaObjects, class_name: str) -> Array:
    nodes = objects.graph.nodes_of(objects.classes.family(class_name))
    return np.asarray(nodes[planner.is_reachable[nodes].astype(bool)])


def _main_buffers(planner: Planner, objects: JavaObjects, package: str, chunks: Array) -> Array:
    """Return for each chunk the live buffer to charge it to, or -1 to leave it with the pool.

    Live buffers must have at least half of its used bytes. The rest was never released.
    """
    columns = HprofColumns(objects)
    chunk_class, buffer_class = f"{package}PoolChunk", f"{package}PooledByteBuf"
    buffers = _held(planner, objects, buffer_class)
    their_chunks = targets_of(objects, buffers, buffer_class, "chunk")
    is_in_use = np.isin(their_chunks, chunks)
    buffers, rows = buffers[is_in_use], chunks.searchsorted(their_chunks[is_in_use])
    in_buffers = np.bincount(rows, columns.numbers(buffers, buffer_class, "maxLength"), len(chunks))
    sizes = columns.numbers(chunks, chunk_class, "chunkSize")
    used = sizes - columns.numbers(chunks, chunk_class, "freeBytes")
    found, order = np.full(len(chunks), -1), _most_typical_last(objects, buffers)
    found[rows[order]] = buffers[order]
    is_theirs = (2 * in_buffers >= used) & (in_buffers > sizes * LEAST_HELD)
    return np.where(is_theirs, found, -1)


def _most_typical_last(objects: JavaObjects, nodes: Array) -> Array:
    """Return indexes that sort the nodes by how many of them have referrers of the same classes."""
    referrers = objects.index.referrers
    rows, edges = spans(referrers.starts, nodes)
    kind_sums = np.bincount(rows, objects.graph.kinds[referrers.sources[edges]], len(nodes))
    _, groups, counts = np.unique(kind_sums, return_inverse=True, return_counts=True)
    return counts[groups].argsort(kind="stable")


def _keep_together(planner: Planner, objects: JavaObjects, chunks: Array) -> None:
    """Make paths reach a chunk's memory and pages only through the chunk.

    The dump's own references to a chunk are not followed, only those that `gather_chunks` adds.
    """
    graph = objects.graph
    sources, edges = graph.edges_from(chunks)
    is_own = np.isin(graph.field_hashes[edges], list(map(field_hash, _CHUNKS_OWN)))
    to_own = sources[is_own], edges[is_own]
    is_array = np.array([name.endswith("PoolSubpage[]") for name in graph.kind_names])
    own = graph.targets[to_own[1]]
    to_pages = graph.edges_from(own[is_array[graph.kinds[own]]])
    is_page = np.array([name.endswith("PoolSubpage") for name in graph.kind_names])
    pages = graph.targets[to_pages[1]]
    planner.postpone(to_own, Tier.STATIC)
    planner.postpone(to_pages, Tier.STATIC)
    together = np.concatenate([chunks, own, pages[is_page[graph.kinds[pages]]]])
    planner.start_at(together, Tier.FINALIZER, "unknown", only=True)  # only in a damaged dump
