"""JavaScript's collections. A snapshot has only the slots that hold objects, each by its number."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8.edges import ELEMENT, HIDDEN, WEAK
from ddms_server.heap.objects.interface import Contents, Entry, Ref, Unrecorded
from ddms_server.heap.objects.snapshot.nodes import SnapshotNodes

SLOTS_PER_ENTRY = 3  # a key, a value, and the next in its bucket


class _MapLayout(NamedTuple):
    """After a header come the buckets, which are a power of two, and then the entries."""

    header_slots: int
    entries_per_bucket: int


_V8, _ARK = _MapLayout(3, 2), _MapLayout(4, 1)
_ARK_ARRAYS = ("Array", "JSArray", "js_array", "JSSharedArray", "js_shared_array")
_ARRAY_SIZES = ((16, 8), (8, 4))  # of the header and of a slot: plain, and with compressed pointers


def contents(nodes: SnapshotNodes, node: int) -> Contents | None:
    edges = nodes.edges(node)
    if table := nodes.inner(node, "table"):
        return _of_table(nodes, node, table)
    is_element, is_array = edges.types == ELEMENT, nodes.class_name(node) == "Array"
    if not is_array and not is_element.any():
        return None
    order = np.flatnonzero(is_element)[edges.names[is_element].argsort(kind="stable")]
    indexes = edges.names[order]
    may_hide_entries = is_array and _may_hold_numbers(nodes, node, indexes)
    listed = _listed(edges.targets[order])
    return listed._replace(indexes=indexes, may_hide_entries=may_hide_entries)


def _may_hold_numbers(nodes: SnapshotNodes, array: int, indexes: Array) -> bool:
    """Return whether an array has gaps between the `indexes` of its objects, or room but none."""
    if len(indexes):
        return bool(indexes[-1] >= len(indexes))
    return nodes.inner(array, "elements") is not None


def _of_table(nodes: SnapshotNodes, owner: int, table: int) -> Contents | None:
    slots, targets, is_weak = _slots(nodes, table)
    bases = nodes.constructors(owner)
    if "WeakMap" in bases:  # a key is in an odd slot, after a header of three
        return _mapped(slots[is_weak] - 3, targets[is_weak], 2)
    if "WeakSet" in bases:
        return _listed(targets[is_weak & (slots % 2 == 1)])
    if "Map" not in bases and "Set" not in bases:
        return None
    found = _paired(nodes, table, _V8, slots, targets) if "Map" in bases else _listed(targets)
    # A table of small integers looks just like an empty one.
    return found._replace(may_hide_entries=not found.length)


def contents_in_ark(nodes: SnapshotNodes, node: int) -> Contents | None:
    if table := nodes.inner(node, "LinkedMap"):
        slots, targets, _ = _slots(nodes, table)
        return _paired(nodes, table, _ARK, slots, targets)
    is_array = nodes.class_name(node) in _ARK_ARRAYS
    table = nodes.inner(node, "LinkedSet") or (nodes.inner(node, "Elements") if is_array else None)
    return _listed(_slots(nodes, table)[1]) if table else None


def _slots(nodes: SnapshotNodes, table: int) -> tuple[Array, Array, Array]:
    """Return the rising numbers of the slots with objects; those objects; and which are weak."""
    types, names, targets = nodes.edges(table)
    numbers = names.astype(np.int64)
    named = np.flatnonzero((types != ELEMENT) & (types != HIDDEN))
    numbers[named] = nodes.numerals(names[named])
    # Node 22 and 24 write the mark that a deleted entry leaves.
    kept = np.flatnonzero((numbers >= 0) & ~nodes.are_holes(targets))
    kept = kept[numbers[kept].argsort(kind="stable")]
    return numbers[kept], targets[kept], types[kept] == WEAK


def _paired(
    nodes: SnapshotNodes, table: int, layout: _MapLayout, slots: Array, targets: Array
) -> Contents:
    """Return a table's keys with their values; or if its layout is unexpected, merely a list."""
    for header_bytes, slot_bytes in _ARRAY_SIZES:
        length = (int(nodes.tables.own_sizes[table]) - header_bytes) // slot_bytes
        per_bucket = 1 + layout.entries_per_bucket * SLOTS_PER_ENTRY
        buckets, rest = divmod(length - layout.header_slots, per_bucket)
        first = layout.header_slots + buckets
        if buckets > 0 and buckets.bit_count() == 1 and not rest and (slots >= first).all():
            return _mapped(slots - first, targets, SLOTS_PER_ENTRY)
    return _listed(targets)


def _mapped(slots: Array, targets: Array, slots_per_entry: int) -> Contents:
    numbers, which = np.unique(slots // slots_per_entry, return_inverse=True)
    pairs = np.full((len(numbers), slots_per_entry), -1)
    pairs[which, slots % slots_per_entry] = targets

    def entries(skip: int) -> Iterator[Entry]:
        return zip(_refs(pairs[skip:, 0]), _refs(pairs[skip:, 1]), strict=True)

    def key_of(node: int) -> Ref | Unrecorded | None:
        return next(_refs(pairs[pairs[:, 1] == node, 0]), None)

    return Contents(len(pairs), entries, has_keys=True, key_of=key_of)


def _listed(targets: Array) -> Contents:
    return Contents(len(targets), lambda skip: zip(repeat(None), _refs(targets[skip:])))


def _refs(nodes: Array) -> Iterator[Ref | Unrecorded]:
    return (Ref(node) if node >= 0 else Unrecorded() for node in nodes)
