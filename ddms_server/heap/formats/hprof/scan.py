"""The compiled passes over the heap records of an HPROF file. `width` is the size of an id."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof.offsets import (
    ARRAY_CLASS_AT,
    BODY_AT,
    BODY_SIZE_AT,
    ELEMENT_TYPE_AT,
    ELEMENTS_AT,
    INSTANCE_CLASS_AT,
    LENGTH_AT,
    MEMBERS_AT,
)
from ddms_server.heap.formats.hprof.tags import (
    CLASS,
    CLASS_KIND,
    EMPTY_ARRAY,
    FIRST_CLASS,
    HEAP_INFO,
    INSTANCE,
    OBJECT_ARRAY,
    PRIMITIVE_ARRAY,
    REFERENCE,
    ROOTS,
    UNREACHABLE,
    VALUE_SIZES,
)
from ddms_server.heap.kernels.jit import NumberList, kernel, u2, u4, u8

_ROOT_IDS, _ROOT_BYTES = np.zeros((2, 256), np.int64)
for _tag, (_, _ids, _bytes) in ROOTS.items():
    _ROOT_IDS[_tag], _ROOT_BYTES[_tag] = _ids, _bytes

HEAPS = ("app", "zygote", "image")
_ZYGOTE, _IMAGE = b"ZI"

LARGEST_SIZE = 2**32 - 1  # of one object in a graph

_MANY_IDS = 1 << 17  # from here on, a sparse table would cost more in memory than it saves in time

BAD_TAG, BAD_TYPE, TOO_LONG = -1, -2, -3


@kernel
def id_at(data: Array, at: int, width: int) -> int:
    return u8(data, at) if width == 8 else u4(data, at)  # type: ignore[no-any-return]


@kernel
def _class_end(data: Array, at: int, end: int, width: int) -> int:
    at += MEMBERS_AT[width]
    for part in range(3):  # constants, statics, fields
        if at + 2 > end:
            return TOO_LONG
        count, at = u2(data, at), at + 2
        for _ in range(count):
            at += 2 if part == 0 else width
            if at >= end:
                return TOO_LONG
            size = width if data[at] == REFERENCE else VALUE_SIZES[data[at]]
            if not size:
                return BAD_TYPE
            at += 1 if part == 2 else 1 + size
    return at  # type: ignore[no-any-return]


@kernel
def record_end(data: Array, at: int, end: int, width: int) -> int:
    """Return where a sub-record ends that `tally` has found sound.

    It raises if the file has been rewritten since, as a loop would otherwise go round for ever.
    """
    after = end_or_fault(data, at, end, width)
    if after < 0:
        raise IndexError
    return after


@kernel
def end_or_fault(data: Array, at: int, end: int, width: int) -> int:
    """Return where the sub-record at `at` ends, or one of the negative reasons that it does not."""
    tag, after = data[at], TOO_LONG
    if tag == INSTANCE:
        if at + BODY_AT[width] <= end:
            after = at + BODY_AT[width] + u4(data, at + BODY_SIZE_AT[width])
    elif tag == OBJECT_ARRAY:
        if at + BODY_AT[width] <= end:
            after = at + BODY_AT[width] + width * u4(data, at + LENGTH_AT[width])
    elif tag in (PRIMITIVE_ARRAY, EMPTY_ARRAY):
        if at + ELEMENTS_AT[width] <= end:
            size = VALUE_SIZES[data[at + ELEMENT_TYPE_AT[width]]]
            length = u4(data, at + LENGTH_AT[width]) if tag == PRIMITIVE_ARRAY else 0
            after = at + ELEMENTS_AT[width] + size * length if size else BAD_TYPE
    elif tag == CLASS:
        after = _class_end(data, at, end, width)
    elif tag == HEAP_INFO:
        after = at + 5 + width
    elif _ROOT_IDS[tag]:
        after = at + 1 + _ROOT_IDS[tag] * width + _ROOT_BYTES[tag]
    else:
        after = BAD_TAG
    return TOO_LONG if after > end else after


@kernel
def _slot(table: Array, own: int) -> int:
    slot = ((own * 0x2545F4914F6CDD1D) >> 32) & (len(table) - 1)
    while table[slot, 1] and table[slot, 0] != own:
        slot = (slot + 1) & (len(table) - 1)
    return slot


def id_table(ids: Array) -> Array:
    """An open-addressed table from an id to `FIRST_CLASS` plus its index: for classes, the kind."""
    slots = len(ids) * (4 if len(ids) < _MANY_IDS else 2)
    table = np.zeros((1 << max(slots - 1, 15).bit_length(), 2), np.int64)
    _fill_id_table(ids, table)
    return table


@kernel
def _fill_id_table(ids: Array, table: Array) -> None:
    for index in range(len(ids)):
        slot = _slot(table, ids[index])
        table[slot, 0], table[slot, 1] = ids[index], FIRST_CLASS + index


@kernel
def index_in(table: Array, own: int) -> int:
    """The index of an id among those of an `id_table`; negative if it is not one of them."""
    return table[_slot(table, own), 1] - FIRST_CLASS  # type: ignore[no-any-return]


@kernel
def kind_and_length(data: Array, at: int, width: int, table: Array) -> tuple[int, int]:
    tag = data[at]
    if tag == INSTANCE:
        return table[_slot(table, id_at(data, at + INSTANCE_CLASS_AT[width], width)), 1], 0
    if tag == OBJECT_ARRAY:
        return table[_slot(table, id_at(data, at + ARRAY_CLASS_AT[width], width)), 1], u4(
            data, at + LENGTH_AT[width]
        )
    if tag == CLASS:
        return CLASS_KIND, 0
    return data[at + ELEMENT_TYPE_AT[width]], u4(data, at + LENGTH_AT[width])


@kernel
def is_object(tag: int) -> bool:
    return CLASS <= tag <= PRIMITIVE_ARRAY or tag == EMPTY_ARRAY


@kernel
def heap_of(data: Array, at: int) -> int:
    letter = u4(data, at + 1)
    return 1 if letter == _ZYGOTE else 2 if letter == _IMAGE else 0


def tally(
    data: Array,
    segments: Array,
    width: int,
    table: Array,
    counts: Array,
    lengths: Array,
    tags: Array,
) -> tuple[Array, Array, bool, int, int, int]:
    """Count objects by heap, kind and length modulo 8, which gives their sizes if aligned to 8.

    Returns the offsets of classes and of roots; whether two objects lie too close for 8-byte
    references; and the reason, offset and predecessor of a sub-record that cannot be read.
    """
    classes, roots = NumberList(), NumberList()
    outcome = _tally(data, segments, width, table, counts, lengths, tags, classes, roots)
    return classes.array(), roots.array(), *outcome


@kernel
def _tally(
    data: Array, segments: Array, width: int, table: Array,
    counts: Array, lengths: Array, tags: Array, classes: NumberList, roots: NumberList,
) -> tuple[bool, int, int, int]:  # fmt: skip
    heap, narrow, last_id, last_span, previous, fault, at = 0, False, 0, 0, -1, 0, 0
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            after, tag = end_or_fault(data, at, end, width), data[at]
            if after < 0:
                fault = after
                break
            tags[tag] += 1
            if is_object(tag):
                kind, length = kind_and_length(data, at, width, table)
                counts[heap, kind, length & 7] += 1
                lengths[heap, kind] += length
                own = id_at(data, at + 1, width)
                narrow |= 0 < own - last_id < last_span
                last_id, last_span = own, 8 * length if tag == OBJECT_ARRAY else 0
                if tag == CLASS:
                    classes.append(at)
            elif tag == HEAP_INFO:
                heap = heap_of(data, at)
            elif tag != UNREACHABLE:
                roots.append(at)
            previous, at = at, after
        if fault:
            break
    return narrow, fault, at, previous


@kernel
def size_of(kind: int, length: int, sizing: Array) -> int:
    """`sizing` has each kind's fixed size, element size and alignment."""
    size = sizing[kind, 0] + sizing[kind, 1] * length
    return size + (-size & (sizing[kind, 2] - 1))  # type: ignore[no-any-return]


@kernel
def measure_objects(
    data: Array, offsets: Array, width: int, table: Array, sizing: Array, kinds: Array, sizes: Array
) -> None:
    for node in range(len(offsets)):
        kind, length = kind_and_length(data, offsets[node], width, table)
        kinds[node], sizes[node] = kind, min(size_of(kind, length, sizing), LARGEST_SIZE)


@kernel
def measure_kinds(
    data: Array, segments: Array, width: int, table: Array, sizing: Array, totals: Array
) -> None:
    """Add up the sizes of each kind's objects, where the alignment is too large for `tally`."""
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if is_object(data[at]):
                kind, length = kind_and_length(data, at, width, table)
                totals[kind] += size_of(kind, length, sizing)
            at = record_end(data, at, end, width)


@kernel
def hash_contents(data: Array, offsets: Array, width: int, hashes: Array) -> None:
    """Fill in a 64-bit hash of each primitive array's type, length and elements."""
    for index in range(len(offsets)):
        start = offsets[index]
        at, end, mixed = start + LENGTH_AT[width], record_end(data, start, len(data), width), 0
        while at < end:
            whole = at + 8 <= end
            mixed = (mixed ^ (u8(data, at) if whole else data[at])) * 0x2545F4914F6CDD1D + 1
            mixed ^= (mixed >> 29) & 0x7FFFFFFFF
            at += 8 if whole else 1
        hashes[index] = mixed
