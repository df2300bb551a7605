"""The memory outside the heap that Java's objects own."""

import numpy as np

from ddms_server.heap.arrays import Array, spans
from ddms_server.heap.languages.java import estimates
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.hprof.columns import HprofColumns
from ddms_server.heap.objects.interface import Ref

_BUFFER = "java.nio.DirectByteBuffer"
# A buffer with one of these is a view of another, a mapped file, or on Android in the heap.
_NOT_ITS_OWN = (
    (_BUFFER, "att"),
    ("java.nio.MappedByteBuffer", "fd"),
    ("java.nio.ByteBuffer", "hb"),
)


def native_sizes(objects: JavaObjects, made_kinds: Array) -> tuple[Array, Array]:
    """Return the nodes that own native memory, and how many bytes. A node may be repeated.

    `made_kinds` are the classes whose Metaspace counts.
    """
    found = [_direct_buffers(objects), _registered(objects)]
    if objects.runtime != "android":
        found.append(estimates.zlib_buffers(objects))
        found.append(estimates.metaspace(objects, made_kinds))
        found.append(estimates.thread_stacks(objects))
    nodes, sizes = np.concatenate(found, axis=1)
    return nodes[sizes > 0], sizes[sizes > 0]


def _direct_buffers(objects: JavaObjects) -> Array:
    """Return the buffers that own memory, and its bytes. Only Netty's need no cleaner for that."""
    graph, columns = objects.graph, HprofColumns(objects)
    nodes = graph.nodes_of(objects.classes.family(_BUFFER))
    for declarer, field in _NOT_ITS_OWN:
        nodes = nodes[columns.numbers(nodes, declarer, field) == 0]
    is_owner = columns.numbers(nodes, _BUFFER, "cleaner") != 0
    rows, edges = spans(objects.index.referrers.starts, nodes)
    kinds = graph.kinds[objects.index.referrers.sources[edges]]
    is_of_netty = np.array(["io.netty." in graph.kind_names[kind] for kind in kinds.data], bool)
    is_owner[rows[is_of_netty]] = True
    nodes = nodes[is_owner]
    return np.stack([nodes, columns.numbers(nodes, "java.nio.Buffer", "capacity")])


def _registered(objects: JavaObjects) -> Array:
    """Return the owners and bytes in Android's `NativeAllocationRegistry`, as of bitmaps."""
    found = []
    has_registry = objects.classes.named("libcore.util.NativeAllocationRegistry")
    for cleaner in objects.instances_of("sun.misc.Cleaner") if has_registry else ():
        owner = objects.field(cleaner, "referent")
        size = objects.number(cleaner, "thunk", "this$0", "size")
        if type(owner) is Ref:
            found.append((owner, size & ~1))  # the lowest bit is a flag
    return np.array(found, np.int64).reshape(-1, 2).T
