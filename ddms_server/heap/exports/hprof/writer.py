"""One dump as HPROF: if asked, without Android's extensions, and without its data.

A compiled loop fills one buffer again and again. Each record is taken as a head, which may be
changed, and a rest, which is copied or blanked. A rest that is too long for the buffer goes to the
output directly, so memory does not depend on the dump or on its largest array.
"""

from typing import IO

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.exports.hprof.blanking import (
    Blanking,
    blank_class,
    blank_instance,
    blanking_for,
)
from ddms_server.heap.exports.hprof.safe_names import safe_strings
from ddms_server.heap.formats.hprof import outer, scan, tags
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.offsets import BODY_AT, ELEMENTS_AT, LENGTH_AT
from ddms_server.heap.formats.hprof.records import partial_marker, top_level_record
from ddms_server.heap.formats.hprof.scan import record_end
from ddms_server.heap.jit import inlined, lean
from protocol.hprof import RECORD_HEADER_SIZE

PIECE = 1 << 20
LONGEST_CLASS_RECORD = 3 << 20  # 65,535 each of constants, statics and fields
FIRST_VENDOR_TAG = 0x80  # such as ART's clock record, which crashes VisualVM
UNKNOWN_ROOT, FIRST_ANDROID_ROOT, LAST_ANDROID_ROOT = 0xFF, 0x89, 0x8E

_LEFT_OUT_OF_STANDARD = (tags.HEAP_INFO, tags.UNREACHABLE)
_ANDROID_TAGS = [
    *_LEFT_OUT_OF_STANDARD,
    tags.EMPTY_ARRAY,
    *range(FIRST_ANDROID_ROOT, LAST_ANDROID_ROOT + 1),
]


def write_hprof(dump: HprofDump, out: IO[bytes], *, standard: bool, redact: bool) -> None:
    """The file's other dumps, its damaged records and its empty segments are left out.

    A partial dump gets an end record, without which other tools do not open it, and a marker by
    which we still know it as partial. `out` need not be seekable.
    """
    records = dump.records
    header = records.data[: outer.FIRST_RECORD].tobytes()
    out.write(header.replace(b"1.0.3", b"1.0.2", 1) if standard else header)
    if dump.is_partial:
        out.write(partial_marker(records.width))
    if redact:
        for own, text in sorted(safe_strings(dump, with_heap_names=not standard).items()):
            string_id = own.to_bytes(records.width, signed=records.width == 8)
            out.write(top_level_record(outer.STRING, string_id + text))

    converter = _Converter(dump, out, standard=standard, redact=redact)
    heap_end = int(records.segments[-1, 1]) if len(records.segments) else len(records.data)
    converter.convert(records.start, heap_end)
    if not converter.has_heap_records:
        out.write(top_level_record(converter.heap_tag, b""))  # else it would be no dump at all
    if converter.heap_tag == outer.SEGMENT:
        out.write(top_level_record(outer.HEAP_END, b""))
    if not records.is_cut_inside:
        converter.convert(heap_end, len(records.data))


def _kept_tags(*, standard: bool, redact: bool) -> Array:
    """By tag, whether a top-level record outside the heap is copied."""
    if redact:  # these hold only ids, serial numbers and lines
        return np.isin(np.arange(256), [outer.LOAD_CLASS, outer.STACK_FRAME, outer.STACK_TRACE])
    is_kept = np.arange(256) < (FIRST_VENDOR_TAG if standard else 256)
    is_kept[[outer.WHOLE_HEAP, outer.SEGMENT, outer.HEAP_END]] = False
    return is_kept


class _Converter:
    def __init__(self, dump: HprofDump, out: IO[bytes], *, standard: bool, redact: bool) -> None:
        self._records, self._out, self._redact = dump.records, out, redact
        tags, starts = self._records.tags, self._records.segments[:, 0]
        self._standardise = standard and bool(tags[_ANDROID_TAGS].any())
        left_out = tags[list(_LEFT_OUT_OF_STANDARD)].sum() if standard else 0
        self.has_heap_records = bool(tags.sum() > left_out)
        is_one_record = (
            len(starts) == 1
            and self._records.data[starts[0] - RECORD_HEADER_SIZE] == outer.WHOLE_HEAP
        )
        self.heap_tag = outer.WHOLE_HEAP if is_one_record else outer.SEGMENT

        self._is_kept = _kept_tags(standard=standard, redact=redact)
        self._blanking = blanking_for(dump) if redact else Blanking.unused()
        longest_head = LONGEST_CLASS_RECORD + int(np.diff(self._blanking.starts).max(initial=0))
        self._buffer = np.empty(2 * PIECE + longest_head, np.uint8)

    def convert(self, start: int, end: int) -> None:
        """Write the records between two offsets, which are not inside a segment."""
        records, data = self._records, self._records.data[:end]
        first_segment = records.segments[:, 0].searchsorted(start, side="right")
        cursor = np.array([start, first_segment, start], np.int64)
        while True:
            used, rest, rest_end, is_blank = _fill(
                data, records.segments, records.width, records.kind_table,
                self._is_kept, self.heap_tag, self._standardise, self._redact, *self._blanking,
                cursor, self._buffer,
            )  # fmt: skip
            if not used and rest == rest_end:
                return
            self._out.write(self._buffer.data[:used])
            for at in range(rest, rest_end, PIECE):
                size = min(PIECE, rest_end - at)
                self._out.write(bytes(size) if is_blank else data.data[at : at + size])


@lean
def _fill(
    data: Array, segments: Array, width: int, kind_table: Array,
    is_kept: Array, heap_tag: int, standardise: bool, redact: bool,
    rule_starts: Array, rules: Array, spared: Array, cursor: Array, out: Array,
) -> tuple[int, int, int, bool]:  # fmt: skip
    """Convert records until `out` holds a piece, or a long rest comes, or the data ends.

    `cursor` is the next offset to read, the next segment's index, and the end of the last segment
    that was begun. Returns the bytes used; and the start and end of a rest that the caller must
    write after them, and whether as zeros.
    """
    at, segment, segment_end = cursor[0], cursor[1], cursor[2]
    to, rest, is_blank = 0, at, False
    while to < PIECE and (at < segment_end or at + RECORD_HEADER_SIZE <= len(data)):
        tag, rest, is_blank = data[at], at, False
        if at < segment_end and not (standardise or redact):
            at = segment_end
        elif at < segment_end:
            start, head = at, to
            at = record_end(data, start, segment_end, width)
            if standardise and _standard_size(tag, at - start, width) != at - start:
                to = _copy(data, start, start + _standard_size(tag, at - start, width), out, to)
                rest = at
            else:
                rest = _head_end(data, start, at, width)
                to = _copy(data, start, rest, out, to)
            if standardise and to > head:
                _retag(out, head, width)
            if redact and tag == tags.CLASS:
                blank_class(out, head, width, start, spared)
            elif redact and tag == tags.INSTANCE:
                kind = scan.kind_and_length(data, start, width, kind_table)[0]
                size = min(at - rest, rule_starts[kind + 1] - rule_starts[kind])
                blank_instance(data, rest, size, rules, rule_starts[kind], out, to)
                rest, to = rest + size, to + size
            is_blank = redact and tag != tags.OBJECT_ARRAY
        elif segment < len(segments) and segments[segment, 0] == at + RECORD_HEADER_SIZE:
            body, segment_end, segment = segments[segment, 0], segments[segment, 1], segment + 1
            size = segment_end - body
            if standardise:
                size = _standard_segment_size(data, body, segment_end, width)
            if size:
                to = _write_header(data, at, heap_tag, size, out, to)
            rest = at = body if size else segment_end
        else:
            start, at = at, min(outer.end_of(data, at), len(data))
            is_wanted = is_kept[tag] and at == outer.end_of(data, start)
            if not is_wanted or outer.condition_of(data, start, width) == outer.DAMAGED:
                rest = at
        if at - rest > PIECE // 16:
            break
        to = _zero(at - rest, out, to) if is_blank else _copy(data, rest, at, out, to)
        rest = at
    cursor[0], cursor[1], cursor[2] = at, segment, segment_end
    return to, rest, at, is_blank


@inlined
def _copy(data: Array, start: int, end: int, out: Array, to: int) -> int:
    for offset in range(end - start):
        out[to + offset] = data[start + offset]
    return to + end - start


@inlined
def _zero(size: int, out: Array, to: int) -> int:
    for offset in range(size):
        out[to + offset] = 0
    return to + size


@inlined
def _write_header(data: Array, at: int, tag: int, length: int, out: Array, to: int) -> int:
    """A copy of the top-level header at `at`, with another tag and length."""
    end = _copy(data, at, at + RECORD_HEADER_SIZE, out, to)
    out[to] = tag
    for byte in range(4):
        out[end - 1 - byte] = (length >> (8 * byte)) & 0xFF
    return end


@inlined
def _head_end(data: Array, at: int, end: int, width: int) -> int:
    """Where an instance's values or an array's elements begin. Other records are all head."""
    if data[at] in (tags.INSTANCE, tags.OBJECT_ARRAY):
        return at + BODY_AT[width]  # type: ignore[no-any-return]
    return at + ELEMENTS_AT[width] if data[at] == tags.PRIMITIVE_ARRAY else end


@inlined
def _standard_size(tag: int, size: int, width: int) -> int:
    if tag in _LEFT_OUT_OF_STANDARD:
        return 0
    return 1 + width if FIRST_ANDROID_ROOT <= tag <= LAST_ANDROID_ROOT else size


@inlined
def _standard_segment_size(data: Array, at: int, end: int, width: int) -> int:
    size = 0
    while at < end:
        after = record_end(data, at, end, width)
        size, at = size + _standard_size(data[at], after - at, width), after
    return size


@inlined
def _retag(out: Array, at: int, width: int) -> None:
    if FIRST_ANDROID_ROOT <= out[at] <= LAST_ANDROID_ROOT:
        out[at] = UNKNOWN_ROOT
    elif out[at] == tags.EMPTY_ARRAY:
        out[at] = tags.PRIMITIVE_ARRAY
        _zero(4, out, at + LENGTH_AT[width])  # its length
