"""JavaScript's collections.

A snapshot has only the slots that hold objects, each by its number. It leaves out small integers,
and in a `Map` or a `Set` also `true`, `false`, `null` and `undefined`. The signs of such hidden
entries are gaps between the slots, and more room than V8 would keep for the rest.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array, spans
from ddms_server.heap.formats.v8.edges import ELEMENT, HIDDEN, WEAK
from ddms_server.heap.objects.interface import Contents, Entry, Ref, Unrecorded, UnusedBytes
from ddms_server.heap.objects.snapshot.nodes import SnapshotNodes, is_plain_object

SLOTS_ADDED = 17  # V8 gives a full array half as much room again, and so many slots more
SPARSEST_TABLE = 4  # V8 halves a `Map` or a `Set` that has more room than this for each entry
FEWEST_EDGES = 64  # of an array whose spare room is counted; a smaller one has next to none


class _TableLayout(NamedTuple):
    """After a header come the buckets, which are a power of two, and then the entries.

    An entry has a key, in a map a value, and then the next in its bucket.
    """

    header_slots: int
    entries_per_bucket: int
    slots_per_entry: int


class _Room(NamedTuple):
    """Where a table's entries begin, and how many fit in it."""

    first_slot: int
    entries: int


_V8_MAP = _TableLayout(header_slots=3, entries_per_bucket=2, slots_per_entry=3)
_V8_SET = _V8_MAP._replace(slots_per_entry=2)
_ARK_MAP = _TableLayout(header_slots=4, entries_per_bucket=1, slots_per_entry=3)
_ARK_ARRAYS = ("Array", "JSArray", "js_array", "JSSharedArray", "js_shared_array")
_ARRAY_SIZES = ((16, 8), (8, 4))  # of the header and of a slot: plain, and with compressed pointers


def contents(nodes: SnapshotNodes, node: int) -> Contents | None:
    """Return the entries of a collection, or of an object with integer keys; else None."""
    if table := nodes.inner(node, "table"):
        return _of_table(nodes, node, table)
    edges, class_name = nodes.edges(node), nodes.class_name(node)
    is_element, is_array = edges.types == ELEMENT, class_name == "Array"
    store = nodes.inner(node, "elements") if is_array or is_plain_object(class_name) else None
    slot_count = _slot_count(nodes, store) if store else 0
    has_grown = slot_count >= SLOTS_ADDED  # unlike the store that all frozen objects share
    if not (is_array or has_grown or is_element.any()):
        return None
    order = np.flatnonzero(is_element)[edges.names[is_element].argsort(kind="stable")]
    indexes = edges.names[order]
    if is_array:
        may_hide_entries = slot_count > 0 and _may_hold_numbers(indexes, slot_count)
    else:  # whose keys may be any integers, so that gaps mean nothing
        may_hide_entries = not len(indexes)
    listed = _listed(edges.targets[order])
    return listed._replace(indexes=indexes, may_hide_entries=may_hide_entries)


def spare_room(nodes: SnapshotNodes) -> UnusedBytes:
    """Return the stores of large arrays, and the bytes that they keep for later elements.

    That is no more than V8 would add for the recorded elements, since the rest may hold numbers.
    """
    tables, objects = nodes.tables, nodes.of_type("object")
    large = objects[tables.edge_starts[objects + 1] - tables.edge_starts[objects] >= FEWEST_EDGES]
    stores = nodes.inner_of_each(large, "elements")
    large, stores = large[stores >= 0], stores[stores >= 0]
    rows, edges = spans(tables.edge_starts, large)
    recorded = np.bincount(rows[tables.edge_types[edges] == ELEMENT], minlength=len(large))
    header_bytes, slot_bytes = _ARRAY_SIZES[nodes.has_compressed_pointers]
    slots = (tables.own_sizes[stores].astype(np.int64) - header_bytes) // slot_bytes
    spare_slots = (slots - recorded).clip(0, recorded // 2 + SLOTS_ADDED)
    return UnusedBytes(stores, spare_slots * slot_bytes)


def _slot_count(nodes: SnapshotNodes, store: int) -> int:
    header_bytes, slot_bytes = _ARRAY_SIZES[nodes.has_compressed_pointers]
    return (int(nodes.tables.own_sizes[store]) - header_bytes) // slot_bytes


def _may_hold_numbers(indexes: Array, slot_count: int) -> bool:
    """Return whether an array may hide small integers, between or after its objects' `indexes`."""
    if not len(indexes) or indexes[-1] >= len(indexes):
        return True
    if slot_count < SLOTS_ADDED:  # it has never grown, so it was made to measure
        return slot_count > len(indexes)
    return slot_count > 2 * len(indexes) + SLOTS_ADDED  # at which `pop` would have trimmed it


def _of_table(nodes: SnapshotNodes, owner: int, table: int) -> Contents | None:
    slots, targets, is_weak = _slots(nodes, table)
    bases = nodes.constructors(owner)
    if "WeakMap" in bases:  # a key is in an odd slot, after a header of three
        return _mapped(slots[is_weak] - 3, targets[is_weak], 2)
    if "WeakSet" in bases:
        return _listed(targets[is_weak & (slots % 2 == 1)])
    if "Map" not in bases and "Set" not in bases:
        return None
    layout = _V8_MAP if "Map" in bases else _V8_SET
    found = _paired(nodes, table, layout, slots, targets) if "Map" in bases else _listed(targets)
    return found._replace(may_hide_entries=_may_hide_entries(nodes, table, layout, slots))


def _may_hide_entries(nodes: SnapshotNodes, table: int, layout: _TableLayout, slots: Array) -> bool:
    """Return whether a `Map` or a `Set` may have entries beside those in these `slots`."""
    room = _room_in(nodes, table, layout, slots)
    if not room or not len(slots):  # a table of small integers looks just like an empty one
        return not len(slots)
    places = (slots - room.first_slot) // layout.slots_per_entry
    recorded = len(np.unique(places))
    if room.entries > SPARSEST_TABLE * recorded:
        return True
    has_only_objects = layout == _V8_MAP and len(slots) == 2 * recorded
    if has_only_objects and not nodes.marks_deleted_entries:  # so a gap is one that was deleted
        return False
    marks = int(nodes.are_holes(nodes.edges(table).targets).sum())
    deleted = marks // (layout.slots_per_entry - 1)
    return bool(places[-1] >= recorded + deleted)


def contents_in_ark(nodes: SnapshotNodes, node: int) -> Contents | None:
    if table := nodes.inner(node, "LinkedMap"):
        slots, targets, _ = _slots(nodes, table)
        return _paired(nodes, table, _ARK_MAP, slots, targets)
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


def _room_in(nodes: SnapshotNodes, table: int, layout: _TableLayout, slots: Array) -> _Room | None:
    """Return the room of a table with objects in these `slots`; None if it has another layout."""
    for header_bytes, slot_bytes in _ARRAY_SIZES:
        length = (int(nodes.tables.own_sizes[table]) - header_bytes) // slot_bytes
        per_bucket = 1 + layout.entries_per_bucket * layout.slots_per_entry
        buckets, rest = divmod(length - layout.header_slots, per_bucket)
        first = layout.header_slots + buckets
        if buckets > 0 and buckets.bit_count() == 1 and not rest and (slots >= first).all():
            return _Room(first_slot=first, entries=buckets * layout.entries_per_bucket)
    return None


def _paired(
    nodes: SnapshotNodes, table: int, layout: _TableLayout, slots: Array, targets: Array
) -> Contents:
    """Return a table's keys with their values; or if its layout is unexpected, merely a list."""
    room = _room_in(nodes, table, layout, slots)
    if not room:
        return _listed(targets)
    return _mapped(slots - room.first_slot, targets, layout.slots_per_entry)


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
