"""The room that Java's arrays, buffers and pools keep for later, and that weak maps will free."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.languages.java import netty
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.hprof import capacity
from ddms_server.heap.objects.hprof.columns import HprofColumns
from ddms_server.heap.objects.interface import UnusedBytes

# By class: the field with its array, and the field that counts the elements in use.
_BUFFERS = {
    "java.lang.AbstractStringBuilder": ("value", "count"),
    "java.io.ByteArrayOutputStream": ("buf", "count"),
    "java.io.CharArrayWriter": ("buf", "count"),
    "java.util.BitSet": ("words", "wordsInUse"),
}
_WEAK_ENTRY = "java.util.WeakHashMap$Entry"


def spare_room(objects: JavaObjects) -> UnusedBytes:
    """Return the objects that have room to spare, and its bytes."""
    found = [capacity.empty_slots(objects), _stale_entries(objects)]
    if not objects.is_redacted:  # which zeroes the counts, so that each would seem to be empty
        found += [_of_buffers(objects, name, *fields) for name, fields in _BUFFERS.items()]
    found.append(netty.free_bytes(objects))
    return UnusedBytes(*map(np.concatenate, zip(*found, strict=True)))


def _of_buffers(objects: JavaObjects, name: str, array_field: str, count_field: str) -> UnusedBytes:
    graph, columns, buffers = objects.graph, HprofColumns(objects), _instances(objects, name)
    arrays = nodes_with_ids(graph.ids, columns.numbers(buffers, name, array_field))
    buffers, arrays = buffers[arrays >= 0], arrays[arrays >= 0]
    lengths = columns.array_lengths(objects.tables.offsets[arrays].astype(np.int64))
    # A builder with a character beyond Latin-1 has a `coder` of 1, and two bytes for each.
    in_use = columns.numbers(buffers, name, count_field) << columns.numbers(buffers, name, "coder")
    fill = (in_use / lengths.clip(1)).clip(0, 1)
    return UnusedBytes(arrays, graph.sizes[arrays] * (1 - fill))


def _stale_entries(objects: JavaObjects) -> UnusedBytes:
    """Return the entries of weak maps whose keys have gone, with the bytes of their values.

    A map drops them at its next use, so how many there are says only when the collector last ran.
    """
    graph, columns, entries = objects.graph, HprofColumns(objects), _instances(objects, _WEAK_ENTRY)
    entries = entries[columns.numbers(entries, "java.lang.ref.Reference", "referent") == 0]
    values = nodes_with_ids(graph.ids, columns.numbers(entries, _WEAK_ENTRY, "value"))
    is_only_holder = (values >= 0) & (objects.index.routes.holders[values] == entries)
    value_bytes = objects.index.tree.retained_of(values) * is_only_holder
    return UnusedBytes(entries, graph.sizes[entries] + value_bytes)


def _instances(objects: JavaObjects, name: str) -> Array:
    return objects.graph.nodes_of(objects.classes.family(name))
