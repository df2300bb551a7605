"""Compiled loops over a raw heap. A read outside `data` raises IndexError."""

from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.ark.metadata import (
    ARRAY,
    CLASS_EDGE,
    GLOBAL_ENV,
    INLINE_PROPERTY,
    JS_OBJECT,
    NAMELESS,
    STRING,
    WORD,
    Layouts,
)
from ddms_server.heap.formats.v8.edges import ELEMENT, PROPERTY, WEAK, Edges
from ddms_server.heap.kernels.jit import kernel, little_u4, little_u8

NOT_A_REFERENCE = -1 << 48 | 6
NO_VALUE, INTEGER = 2, 4  # bits of a token's first byte
IS_INLINE = 1 << 4  # of a property's attributes
DICTIONARY_CAPACITY = 2  # the slot that holds it


class ObjectTable(NamedTuple):
    """By node, but for `slots`, a hash table of nodes. Node 0 is the root, and means none."""

    addresses: Array
    offsets: Array
    sizes: Array
    types: Array
    names: Array
    slots: Array
    salt: int  # random, so that no file can make addresses collide


@kernel
def _slot_of(addresses: Array, slots: Array, salt: int, address: int) -> int:
    mixed = address * salt
    slot = ((mixed ^ mixed >> 29) * salt >> 32 & 0xFFFFFFFF) * len(slots) >> 32
    while slots[slot] and addresses[slots[slot]] != address:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def _find(objects: ObjectTable, address: int) -> int:
    return objects.slots[_slot_of(objects.addresses, objects.slots, objects.salt, address)]  # type: ignore[no-any-return]


@kernel
def index_addresses(objects: ObjectTable) -> None:
    addresses, slots = objects.addresses, objects.slots
    for node in range(1, len(addresses)):
        slots[_slot_of(addresses, slots, objects.salt, addresses[node])] = node


def find_all(objects: ObjectTable, addresses: Array) -> Array:
    """Return the node at each address, or 0 where there is none."""
    nodes = np.empty(len(addresses), np.int32)
    _find_all(objects, addresses, nodes)
    return nodes


@kernel
def _find_all(objects: ObjectTable, addresses: Array, nodes: Array) -> None:
    for index, address in enumerate(addresses):
        nodes[index] = _find(objects, address)


@kernel
def read_types(data: Array, objects: ObjectTable, bit_field: int, first: int, end: int) -> None:
    """Version 1: an object's first word is its class, which has its type."""
    for node in range(first, end):
        own = _find(objects, little_u8(data, objects.offsets[node]))
        objects.types[node] = data[objects.offsets[own] + bit_field] if own else 0


@kernel
def _token_size(data: Array, at: int) -> int:
    return 1 if data[at] & NO_VALUE else 5 if data[at] & INTEGER else 4


@kernel
def locate_tokens(
    data: Array, objects: ObjectTable, manners: Array, at: int, first: int, end: int
) -> int:
    """Version 2: only a walk shows where each object's tokens begin."""
    for node in range(first, end):
        objects.offsets[node] = at
        words = (objects.sizes[node] + WORD - 1) // WORD
        for _ in range(1 if manners[objects.types[node]] == STRING else max(words, 1)):
            at += _token_size(data, at)
    return at


def read_names(data: Array, at: int, objects: ObjectTable, first_name: int) -> Array:
    """Name the objects that the string section lists. Gives the span of each string."""
    count = little_u4(data, at)
    if count > len(data) // 8:
        raise IndexError
    spans = np.empty((count, 2), np.int64)
    _read_names(data, at + 8, objects, first_name, spans)
    return spans


@kernel
def _read_names(data: Array, at: int, objects: ObjectTable, first_name: int, spans: Array) -> None:
    width = objects.addresses.itemsize
    for index in range(len(spans)):
        length, text = little_u4(data, at), at + 8 + width * little_u4(data, at + 4)
        if text + length >= len(data):
            raise IndexError
        for place in range(at + 8, text if length else 0, width):
            address = little_u8(data, place) if width == WORD else little_u4(data, place)
            objects.names[_find(objects, address)] = first_name + index
        spans[index, 0], spans[index, 1], at = text, text + length, text + length + 1


def read_numbered_strings(data: Array, at: int) -> tuple[Array, Array]:
    """The ids and the spans of the unsectioned layout's strings."""
    count, at = little_u8(data, at), at + 8
    if not 0 <= count <= len(data) // 9:
        raise IndexError
    ids, spans = np.empty(count, np.int64), np.empty((count, 2), np.int64)
    _read_numbered_strings(data, at, ids, spans)
    return ids, spans


@kernel
def _read_numbered_strings(data: Array, at: int, ids: Array, spans: Array) -> None:
    for index in range(len(ids)):
        ids[index], spans[index, 0], at = little_u8(data, at), at + 8, at + 8
        while data[at]:
            at += 1
        spans[index, 1], at = at, at + 1


# The linkers write a range of nodes' edges into `out`, or if that is empty only count them. They
# give the number of numerals that weak slots are named by.


@kernel
def _add(out: Edges, count: int, kind: int, name: int, target: int) -> int:
    if target and len(out.targets):
        out.types[count], out.names[count], out.targets[count] = kind, name, target
    return count + (target > 0)


@kernel
def _word(data: Array, objects: ObjectTable, node: int, offset: int) -> int:
    """A hole, if the object is too short."""
    fits = node and offset >= 0 and offset + WORD <= objects.sizes[node]
    return little_u8(data, objects.offsets[node] + offset) if fits else 0


@kernel
def _referent(objects: ObjectTable, word: int, holder: int) -> int:
    target = _find(objects, word & ~1) if word and not word & NOT_A_REFERENCE else 0
    return 0 if target == holder else target


@kernel
def _add_word(objects: ObjectTable, out: Edges, count: int, node: int, name: int, word: int) -> int:
    return _add(out, count, WEAK if word & 1 else PROPERTY, name, _referent(objects, word, node))


@kernel
def _link_properties(
    data: Array, objects: ObjectTable, layouts: Layouts, node: int, own: int, out: Edges, count: int
) -> int:
    store = _referent(objects, _word(data, objects, node, layouts.properties), 0)
    if store and objects.types[store] == layouts.dictionary:
        capacity = _word(data, objects, store, layouts.data + DICTIONARY_CAPACITY * WORD)
        first, step = layouts.data + layouts.first_entry * WORD, layouts.entry_size * WORD
        for entry in range(min(capacity & 0xFFFFFFFF, (objects.sizes[store] - first) // step)):
            at = first + entry * step
            key = _referent(objects, _word(data, objects, store, at + layouts.key * WORD), 0)
            if key:
                value = _word(data, objects, store, at + layouts.value * WORD)
                count = _add_word(objects, out, count, node, objects.names[key], value)
    elif store:
        keys = _referent(objects, _word(data, objects, own, layouts.layout), 0)
        bits = little_u4(data, objects.offsets[own] + layouts.bit_field_1)
        inline = (bits >> 15 & 0x7FFF) - (bits >> 10 & 0x1F)
        for index in range(bits & 0x3FF):
            at = layouts.data + 2 * WORD * index
            key = _referent(objects, _word(data, objects, keys, at), 0)
            if key:
                if _word(data, objects, keys, at + WORD) & IS_INLINE:
                    owner, offset = node, layouts.ends[objects.types[node]] + WORD * index
                else:
                    owner, offset = store, layouts.data + WORD * (index - inline)
                name = INLINE_PROPERTY if objects.names[key] == NAMELESS else objects.names[key]
                value = _word(data, objects, owner, offset)
                count = _add_word(objects, out, count, node, name, value)
    return count


@kernel
def dictionary_bytes(
    data: Array, objects: ObjectTable, layouts: Layouts, first: int, end: int
) -> int:
    """How much of dictionaries the linker will read."""
    total = 0
    for node in range(first, end):
        if layouts.manners[objects.types[node]] == JS_OBJECT:
            store = _referent(objects, _word(data, objects, node, layouts.properties), 0)
            if objects.types[store] == layouts.dictionary:
                total += objects.sizes[store]
    return total


@kernel
def link_words(
    data: Array,
    objects: ObjectTable,
    layouts: Layouts,
    first: int,
    counts: Array,
    out: Edges,
    zero: int,
) -> int:
    """`zero` is the index of the string "0"."""
    count = numerals = 0
    for node in range(first, first + len(counts)):
        before, kind = count, objects.types[node]
        own = _find(objects, little_u8(data, objects.offsets[node]))
        manner = layouts.manners[kind] if own else STRING
        count = _add(out, count, PROPERTY, CLASS_EDGE, own if own != node else 0)
        if manner in (ARRAY, GLOBAL_ENV):
            start = layouts.data if manner == ARRAY else WORD
            length = (objects.sizes[node] - start) // WORD
            if manner == ARRAY and length > 0:
                length = min(length, little_u4(data, objects.offsets[node] + layouts.length))
            for slot in range(length):
                word = little_u8(data, objects.offsets[node] + start + WORD * slot)
                target = _referent(objects, word, node)
                if target and word & 1:
                    count = _add(out, count, WEAK, zero + slot, target)
                    numerals = max(numerals, slot + 1)
                else:
                    count = _add(out, count, ELEMENT, slot, target)
        elif manner != STRING:
            for field in range(layouts.bounds[kind], layouts.bounds[kind + 1]):
                if layouts.field_sizes[field] == WORD:
                    word = _word(data, objects, node, layouts.field_offsets[field])
                    count = _add_word(objects, out, count, node, layouts.field_names[field], word)
            if manner == JS_OBJECT:
                count = _link_properties(data, objects, layouts, node, own, out, count)
        counts[node - first] = count - before
    return numerals


@kernel
def link_tokens(
    data: Array,
    objects: ObjectTable,
    layouts: Layouts,
    first: int,
    counts: Array,
    out: Edges,
    zero: int,
) -> int:
    count = 0
    for node in range(first, first + len(counts)):
        before, kind, at = count, objects.types[node], objects.offsets[node]
        manner, field, found = layouts.manners[kind], layouts.bounds[kind], 0
        for offset in range(0, 1 if manner == STRING else max(objects.sizes[node], 1), WORD):
            size = _token_size(data, at)
            target = _find(objects, little_u4(data, at)) if size == 4 else 0
            at += size
            if not offset:
                count = _add(out, count, PROPERTY, CLASS_EDGE, target if target != node else 0)
            elif manner in (ARRAY, GLOBAL_ENV):
                count, found = _add(out, count, ELEMENT, found, target), found + (target > 0)
            else:
                while (
                    field < layouts.bounds[kind + 1]
                    and layouts.field_offsets[field] < offset + WORD
                ):
                    if layouts.field_offsets[field] >= offset:
                        count = _add(out, count, PROPERTY, layouts.field_names[field], target)
                    field += 1
                if manner == JS_OBJECT and offset + WORD > layouts.ends[kind]:
                    count = _add(out, count, PROPERTY, INLINE_PROPERTY, target)
        counts[node - first] = count - before
    return 0
