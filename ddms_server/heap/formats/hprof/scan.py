"""The compiled passes over the heap records of an HPROF file. `width` is the size of an id."""

import numpy as np

from ddms_server.heap.jit import Array, inlined, kernel, lean, u2, u4, u8

CLASS, INSTANCE, OBJECT_ARRAY, PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
EMPTY_ARRAY, HEAP_INFO, UNREACHABLE = 0xC3, 0xFE, 0x90
REFERENCE, BOOLEAN, CHAR, BYTE, INT, LONG = 2, 4, 5, 8, 10, 11

# Tag: what it is called, and how many ids and further bytes follow.
ROOTS = {
    0x05: ("class", 1, 0),
    0x08: ("thread", 1, 8),
    0x01: ("JNI global", 2, 0),
    0x03: ("local variable", 1, 8),
    0x02: ("JNI local", 1, 8),
    0x04: ("native stack", 1, 4),
    0x06: ("thread block", 1, 4),
    0x07: ("monitor", 1, 0),
    0x8E: ("JNI monitor", 1, 8),
    0x89: ("interned string", 1, 0),
    0x8A: ("finalizing", 1, 0),
    0x8B: ("debugger", 1, 0),
    0x8C: ("reference cleanup", 1, 0),
    0x8D: ("VM internal", 1, 0),
    0xFF: ("unknown", 1, 0),
    UNREACHABLE: ("unreachable", 1, 0),
}
_ROOT_IDS, _ROOT_BYTES = np.zeros((2, 256), np.int64)
for _tag, (_, _ids, _bytes) in ROOTS.items():
    _ROOT_IDS[_tag], _ROOT_BYTES[_tag] = _ids, _bytes

VALUE_SIZES = np.zeros(256, np.int64)
VALUE_SIZES[4:12] = [1, 2, 4, 8, 1, 2, 4, 8]

# A kind is a class's index. The first are the primitive arrays, by their type code.
UNKNOWN_KIND, CLASS_KIND, FIRST_CLASS = 0, 1, 12
HEAPS = ("app", "zygote", "image")

LARGEST_SIZE = 2**32 - 1  # of one object in a graph

BAD_TAG, BAD_TYPE, TOO_LONG = -1, -2, -3


@inlined
def id_at(data: Array, at: int, width: int) -> int:
    return u8(data, at) if width == 8 else u4(data, at)  # type: ignore[no-any-return]


@lean
def _class_end(data: Array, at: int, end: int, width: int) -> int:
    at += 7 * width + 9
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
    return at


@inlined
def record_end(data: Array, at: int, end: int, width: int) -> int:
    """Where the sub-record at `at` ends, or one of the negative reasons that it does not."""
    tag, after = data[at], TOO_LONG
    if tag == INSTANCE:
        if at + 2 * width + 9 <= end:
            after = at + 2 * width + 9 + u4(data, at + 2 * width + 5)
    elif tag == OBJECT_ARRAY:
        if at + 2 * width + 9 <= end:
            after = at + 2 * width + 9 + width * u4(data, at + width + 5)
    elif tag in (PRIMITIVE_ARRAY, EMPTY_ARRAY):
        if at + width + 10 <= end:
            size = VALUE_SIZES[data[at + width + 9]]
            length = u4(data, at + width + 5) if tag == PRIMITIVE_ARRAY else 0
            after = at + width + 10 + size * length if size else BAD_TYPE
    elif tag == CLASS:
        after = _class_end(data, at, end, width)
    elif tag == HEAP_INFO:
        after = at + 5 + width
    elif _ROOT_IDS[tag]:
        after = at + 1 + _ROOT_IDS[tag] * width + _ROOT_BYTES[tag]
    else:
        after = BAD_TAG
    return TOO_LONG if after > end else after


@inlined
def _slot(table: Array, own: int) -> int:
    slot = ((own * 0x2545F4914F6CDD1D) >> 32) & (len(table) - 1)
    while table[slot, 1] and table[slot, 0] != own:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def id_table(ids: Array) -> Array:
    """An open-addressed table from an id to `FIRST_CLASS` plus its index: for classes, the kind."""
    size = 16
    while size < 4 * len(ids):
        size *= 2
    table = np.zeros((size, 2), np.int64)
    for index, own in enumerate(ids):
        slot = _slot(table, own)
        table[slot, 0], table[slot, 1] = own, FIRST_CLASS + index
    return table


@inlined
def index_in(table: Array, own: int) -> int:
    """The index of an id among those of an `id_table`; negative if it is not one of them."""
    return table[_slot(table, own), 1] - FIRST_CLASS  # type: ignore[no-any-return]


@inlined
def kind_and_length(data: Array, at: int, width: int, table: Array) -> tuple[int, int]:
    tag = data[at]
    if tag == INSTANCE:
        return table[_slot(table, id_at(data, at + width + 5, width)), 1], 0
    if tag == OBJECT_ARRAY:
        return table[_slot(table, id_at(data, at + width + 9, width)), 1], u4(data, at + width + 5)
    if tag == CLASS:
        return CLASS_KIND, 0
    return np.int64(data[at + width + 9]), u4(data, at + width + 5)  # type: ignore[return-value]


@inlined
def is_object(tag: int) -> bool:
    return CLASS <= tag <= PRIMITIVE_ARRAY or tag == EMPTY_ARRAY


@inlined
def _heap_of(data: Array, at: int) -> int:
    letter = u4(data, at + 1)
    return 1 if letter == ord("Z") else 2 if letter == ord("I") else 0


@kernel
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
    classes, roots = [], []
    heap, narrow, last_id, last_span, previous, fault, at = 0, False, 0, 0, -1, 0, 0
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            after, tag = record_end(data, at, end, width), data[at]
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
                heap = _heap_of(data, at)
            elif tag != UNREACHABLE:
                roots.append(at)
            previous, at = at, after
        if fault:
            break
    return np.array(classes, np.int64), np.array(roots, np.int64), narrow, fault, at, previous


@lean
def index_objects(
    data: Array, segments: Array, width: int, ids: Array, offsets: Array, heaps: Array
) -> None:
    """For segments that `tally` has read without a fault."""
    node, heap = 0, 0
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if is_object(data[at]):
                ids[node], offsets[node], heaps[node] = id_at(data, at + 1, width), at, heap
                node += 1
            elif data[at] == HEAP_INFO:
                heap = _heap_of(data, at)
            at = record_end(data, at, end, width)
            assert at > 0


@inlined
def _size_of(kind: int, length: int, sizing: Array) -> int:
    """`sizing` has each kind's fixed size, element size and alignment."""
    size = sizing[kind, 0] + sizing[kind, 1] * length
    return size + (-size & (sizing[kind, 2] - 1))  # type: ignore[no-any-return]


@lean
def measure_objects(
    data: Array, offsets: Array, width: int, table: Array, sizing: Array, kinds: Array, sizes: Array
) -> None:
    for node in range(len(offsets)):
        kind, length = kind_and_length(data, np.int64(offsets[node]), width, table)  # type: ignore[arg-type]
        kinds[node], sizes[node] = kind, min(_size_of(kind, length, sizing), LARGEST_SIZE)


@lean
def measure_kinds(
    data: Array, segments: Array, width: int, table: Array, sizing: Array, totals: Array
) -> None:
    """Add up the sizes of each kind's objects, where the alignment is too large for `tally`."""
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if is_object(data[at]):
                kind, length = kind_and_length(data, at, width, table)
                totals[kind] += _size_of(kind, length, sizing)
            at = record_end(data, at, end, width)


@kernel
def bucket_index(ids: Array) -> tuple[Array, int]:
    """Where each range of the sorted ids begins, so that a search starts next to its goal."""
    span, shift = (ids[-1] >> 1) - (ids[0] >> 1), 1
    while span >> (shift - 1) > len(ids) // 2:
        shift += 1
    starts = np.zeros((ids[-1] >> shift) - (ids[0] >> shift) + 2, np.int32)
    for own in ids:
        starts[(own >> shift) - (ids[0] >> shift) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    return starts, shift


@inlined
def _node_of(wanted: int, ids: Array, buckets: Array, shift: int) -> int:
    node = -1
    if wanted and ids[0] <= wanted <= ids[-1]:
        bucket = (wanted >> shift) - (ids[0] >> shift)
        low, high = np.int64(buckets[bucket]), np.int64(buckets[bucket + 1])
        while low < high:
            middle = (low + high) >> 1
            if ids[middle] < wanted:
                low = middle + 1
            else:
                high = middle
        if ids[low] == wanted:
            node = low  # type: ignore[assignment]
    return node


@lean
def link_objects(
    data: Array, offsets: Array, kinds: Array, width: int, ids: Array, buckets: Array, shift: int,
    field_starts: Array, field_offsets: Array, class_nodes: Array,
    given_nodes: Array, given_targets: Array, starts: Array, targets: Array, labels: Array,
) -> None:  # fmt: skip
    """Fill in the strong references. Those of classes and of the root are `given`, in order.

    If `labels` has room, each edge gets one: the complement of an element's index, or else its
    number among the fields, then the one link to a class, then the given edges.
    """
    edge, given = 0, 0
    for node in range(len(offsets) + 1):
        starts[node] = edge
        while given < len(given_nodes) and given_nodes[given] == node:
            if len(labels):
                labels[edge] = len(field_offsets) + 1 + given
            targets[edge], edge, given = given_targets[given], edge + 1, given + 1
        if node == len(offsets):
            break
        at, kind = np.int64(offsets[node]), kinds[node]
        body, first, count, size = at + 2 * width + 9, -1, 0, 0
        if data[at] == INSTANCE:
            first, size = field_starts[kind], u4(data, body - 4)
            count = field_starts[kind + 1] - first
        elif data[at] == OBJECT_ARRAY:
            count = u4(data, at + width + 5)
            size = count * width
        for index in range(count):
            offset = index * width if first < 0 else field_offsets[first + index]
            if offset + width <= size:
                target = _node_of(id_at(data, body + offset, width), ids, buckets, shift)  # type: ignore[arg-type]
                if target >= 0:
                    if len(labels):
                        labels[edge] = ~index if first < 0 else first + index
                    targets[edge], edge = target, edge + 1
        if class_nodes[kind] >= 0:
            if len(labels):
                labels[edge] = len(field_offsets)
            targets[edge], edge = class_nodes[kind], edge + 1
    starts[len(offsets) + 1] = edge


@kernel
def hash_contents(data: Array, offsets: Array, width: int) -> Array:
    """A 64-bit hash of each primitive array's type, length and elements."""
    hashes = np.empty(len(offsets), np.int64)
    for index in range(len(offsets)):
        start = np.int64(offsets[index])
        at, end, mixed = start + width + 5, record_end(data, start, len(data), width), 0  # type: ignore[arg-type]
        while at < end:
            whole = at + 8 <= end
            mixed = (mixed ^ (u8(data, at) if whole else data[at])) * 0x2545F4914F6CDD1D + 1
            mixed ^= (mixed >> 29) & 0x7FFFFFFFF
            at += 8 if whole else 1
        hashes[index] = mixed
    return hashes
