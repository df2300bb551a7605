"""Estimates of what HotSpot keeps outside the heap for zlib's streams, for classes and for threads.

A dump has none of these sizes. The figures were measured on Java 8, 17 and 25, on Linux x86-64.
What every JVM has, its own loaders and threads, is left out: no program could free it, and it
would outweigh a small heap. Each function returns two rows: the nodes, and their bytes.
"""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.process_facts import facts_in
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.languages.java.references import targets_of
from ddms_server.heap.objects.hprof.columns import HprofColumns
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.memory_account import CLASSES

DEFLATER_BYTES = 262 << 10  # zlib's state, and four buffers of 64 KiB
INFLATER_BYTES = 39 << 10  # zlib's state, and a window of 32 KiB
# A dump has no methods. The strings and call sites that they use are its only sign of their size.
CLASS_BYTES, CONSTANT_BYTES = 4 << 10, 190
# A class takes about 6 KiB on average. Metaspace beyond twice that is put down to those made at
# run time, if there are enough of them to explain it.
GENEROUS_CLASS_BYTES, LARGE_CLASS_BYTES, MANY_CLASSES = 12 << 10, 512 << 10, 50
# What is resident: the pages that an idle thread has touched, with the VM's records of it.
THREAD_BYTES, FRAME_BYTES = 96 << 10, 60

_DEFLATER, _INFLATER = "java.util.zip.Deflater", "java.util.zip.Inflater"
ZLIB_STREAMS = (
    "java.util.zip.ZStreamRef",  # Java 8
    f"{_DEFLATER}$DeflaterZStreamRef",
    f"{_INFLATER}$InflaterZStreamRef",
)
_THREADS_WITHOUT_CHARGE = ("java.lang.VirtualThread", "jdk.internal.misc.InnocuousThread")
_MAIN_THREADS = ("main", "DestroyJavaVM")  # the second takes over when the first has ended


def zlib_buffers(objects: JavaObjects) -> Array:
    """Return each `Deflater` and `Inflater` that has not been ended, and its buffers' bytes.

    An inflater with no output is left out: it may have no window, and each open jar keeps one.
    """
    deflaters, inflaters = _not_ended(objects, _DEFLATER), _not_ended(objects, _INFLATER)
    inflaters = inflaters[HprofColumns(objects).numbers(inflaters, _INFLATER, "bytesWritten") > 0]
    sizes = [np.full(len(deflaters), DEFLATER_BYTES), np.full(len(inflaters), INFLATER_BYTES)]
    return np.stack([np.concatenate([deflaters, inflaters]), np.concatenate(sizes)])


def metaspace(objects: JavaObjects, kinds: Array) -> Array:
    """Return the class object of each of these kinds, and its bytes of Metaspace."""
    nodes = nodes_with_ids(objects.graph.ids, objects.tables.class_ids[kinds])
    sizes = CLASS_BYTES + CONSTANT_BYTES * _constant_counts(objects)[kinds]
    if len(kinds) >= MANY_CLASSES:
        surplus = _surplus_metaspace(objects, estimated=int(sizes.sum()), class_count=len(kinds))
        sizes += min(surplus // len(kinds), LARGE_CLASS_BYTES)
    return np.stack([nodes, sizes])[:, nodes >= 0]


def thread_stacks(objects: JavaObjects) -> Array:
    """Return each platform thread that the program has started, and its stack's resident bytes."""
    found = [
        (node, THREAD_BYTES + FRAME_BYTES * objects.stack_reader.depth(thread))
        for thread, node in enumerate(objects.stacks.thread_nodes.tolist())
        if node >= 0 and _is_started_by_program(objects, thread, Ref(node))
    ]
    return np.array(found, np.int64).reshape(-1, 2).T


def _not_ended(objects: JavaObjects, name: str) -> Array:
    """Return the instances whose stream still has an address."""
    nodes = objects.graph.nodes_of(objects.classes.family(name))
    streams = targets_of(objects, nodes, name, "zsRef")
    nodes, streams = nodes[streams >= 0], streams[streams >= 0]
    addresses = [HprofColumns(objects).numbers(streams, each, "address") for each in ZLIB_STREAMS]
    return np.asarray(nodes[np.any(addresses, axis=0)])


def _surplus_metaspace(objects: JavaObjects, *, estimated: int, class_count: int) -> int:
    """Return how far the process's Metaspace exceeds a generous allowance for all classes, or 0.

    `class_count` classes were made at run time, and `estimated` is their size so far.
    """
    facts = facts_in(objects.index.dump.data)
    parts = facts.account.parts if facts and facts.account else []
    used = sum(part.bytes - (part.unused_bytes or 0) for part in parts if part.name == CLASSES)
    allowed = max(estimated, class_count * GENEROUS_CLASS_BYTES)
    allowed += (len(objects.classes.names) - class_count) * GENEROUS_CLASS_BYTES
    return max(used - allowed, 0)


def _constant_counts(objects: JavaObjects) -> Array:
    """Return by kind how many strings and call sites its code has; 0 if the dump does not say."""
    kinds, array_ids = objects.classes.references_in_static("<resolved_references>")
    arrays = nodes_with_ids(objects.graph.ids, array_ids)
    counts = np.zeros(len(objects.classes.names), np.int64)
    counts[kinds[arrays >= 0]] = [
        len(objects.elements(array)) for array in arrays[arrays >= 0].data
    ]
    return counts


def _is_started_by_program(objects: JavaObjects, thread: int, node: Ref) -> bool:
    if objects.class_name(node) in _THREADS_WITHOUT_CHARGE:
        return False
    group = objects.field(node, "java.lang.Thread#group")
    if group is None:  # from Java 19
        group = objects.field(node, "java.lang.Thread#holder", "group")
    is_of_the_vm = objects.field(group, "java.lang.ThreadGroup#parent") is None
    return not is_of_the_vm and objects.name_of_thread(thread) not in _MAIN_THREADS
