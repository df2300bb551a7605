"""One dump as HPROF: if asked, without Android's extensions, and without its data.

A compiled loop fills one buffer again and again. Each record is taken as a head, which may be
changed, and a rest, which is copied or blanked. A rest that is too long for the buffer goes to the
output directly, so memory does not depend on the dump or on its largest array.
"""

from typing import IO

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import outer, scan, tags
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.offsets import BODY_AT, ELEMENT_TYPE_AT, ELEMENTS_AT, LENGTH_AT
from ddms_server.heap.formats.hprof.records import partial_marker, top_level_record
from ddms_server.heap.formats.hprof.scan import record_end
from ddms_server.heap.formats.process_facts import facts_in
from ddms_server.heap.kernels.jit import kernel, u4
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.redaction.hprof.blanking import (
    Blanking,
    blank_class,
    blank_elements,
    blank_instance,
    blanked_length,
    redirect,
    renumber,
)
from ddms_server.heap.redaction.hprof.plan import Redaction, plan_redaction
from protocol import trailer
from protocol.hprof import RECORD_HEADER_SIZE

PIECE = 1 << 20
LONGEST_CLASS_RECORD = 3 << 20  # 65,535 each of constants, statics and fields
FIRST_VENDOR_TAG = 0x80  # such as ART's clock record, which crashes VisualVM
UNKNOWN_ROOT, FIRST_ANDROID_ROOT, LAST_ANDROID_ROOT = 0xFF, 0x89, 0x8E

COPY, ZEROS, REFERENCES = range(3)  # how the rest of a record is written

_LEFT_OUT_OF_STANDARD = (tags.HEAP_INFO, tags.UNREACHABLE)
_ANDROID_TAGS = [
    *_LEFT_OUT_OF_STANDARD,
    tags.EMPTY_ARRAY,
    *range(FIRST_ANDROID_ROOT, LAST_ANDROID_ROOT + 1),
]


def write_hprof(dump: HprofDump, out: IO[bytes], *, standard: bool, redact: bool) -> None:
    """Write a dump, without its file's other dumps, its damaged records and its empty segments.

    A partial dump gets an end record, without which other tools do not open it, and a marker by
    which we still know it as partial. `out` need not be seekable.
    """
    records, redaction = dump.records, None
    if redact:
        rules = language_of(dump.layout.runtime).hprof_redaction()
        redaction = plan_redaction(dump, rules, with_heap_names=not standard)
    converter = _Converter(dump, out, standard=standard, redaction=redaction)
    header = records.data[: outer.FIRST_RECORD].tobytes()
    if redaction and redaction.roots:  # they are in a segment, which 1.0.1 does not have
        header = header.replace(b"1.0.1", b"1.0.2", 1)
    out.write(header.replace(b"1.0.3", b"1.0.2", 1) if standard else header)
    if dump.is_partial:
        out.write(partial_marker(records.width))
    if redaction:
        out.write(redaction.mark.hprof_record(records.width))
        for own, text in sorted(redaction.strings.items()):
            out.write(top_level_record(outer.STRING, _id_bytes(own, records.width) + text))

    heap_end = int(records.segments[-1, 1]) if len(records.segments) else len(records.data)
    converter.convert(records.start, heap_end)
    if redaction and redaction.roots:
        roots = (bytes([UNKNOWN_ROOT]) + _id_bytes(own, records.width) for own in redaction.roots)
        out.write(top_level_record(outer.SEGMENT, b"".join(roots)))
    if not converter.has_heap_records:
        out.write(top_level_record(converter.heap_tag, b""))  # else it would be no dump at all
    if converter.heap_tag == outer.SEGMENT:
        out.write(top_level_record(outer.HEAP_END, b""))
    if not records.is_cut_inside:
        converter.convert(heap_end, len(records.data))
    if redaction and (facts := facts_in(records.data)):  # which went with the other strings
        out.write(trailer.hprof_record(facts.redacted().to_text(), header))


def _id_bytes(own: int, width: int) -> bytes:
    return own.to_bytes(width, signed=width == 8)


def _kept_tags(*, standard: bool, redact: bool) -> Array:
    """Return, by tag, whether a top-level record outside the heap is copied."""
    if redact:  # these hold only ids, serial numbers and lines
        return np.isin(np.arange(256), [outer.LOAD_CLASS, outer.STACK_FRAME, outer.STACK_TRACE])
    is_kept = np.arange(256) < (FIRST_VENDOR_TAG if standard else 256)
    is_kept[[outer.WHOLE_HEAP, outer.SEGMENT, outer.HEAP_END]] = False
    return is_kept


class _Converter:
    def __init__(
        self, dump: HprofDump, out: IO[bytes], *, standard: bool, redaction: Redaction | None
    ) -> None:
        self._records, self._out, self._redact = dump.records, out, redaction is not None
        tags, starts = self._records.tags, self._records.segments[:, 0]
        self._standardise = standard and bool(tags[_ANDROID_TAGS].any())
        left_out = tags[list(_LEFT_OUT_OF_STANDARD)].sum() if standard else 0
        self.has_heap_records = bool(tags.sum() > left_out)
        is_one_record = (
            len(starts) == 1
            and self._records.data[starts[0] - RECORD_HEADER_SIZE] == outer.WHOLE_HEAP
            and not (redaction and redaction.roots)
        )
        self.heap_tag = outer.WHOLE_HEAP if is_one_record else outer.SEGMENT

        self._is_kept = _kept_tags(standard=standard, redact=self._redact)
        self._blanking = redaction.blanking if redaction else Blanking.unused()
        longest_head = LONGEST_CLASS_RECORD + int(np.diff(self._blanking.starts).max(initial=0))
        self._buffer = np.empty(2 * PIECE + longest_head, np.uint8)

    def convert(self, start: int, end: int) -> None:
        """Write the records between two offsets, which are not inside a segment."""
        records, data = self._records, self._records.data[:end]
        first_segment = records.segments[:, 0].searchsorted(start, side="right")
        cursor = np.array([start, first_segment, start], np.int64)
        while True:
            used, rest, rest_end, how, kind, home_of = _fill(
                data, records.segments, records.width, records.kind_table,
                self._is_kept, self.heap_tag, self._standardise, self._redact, self._blanking,
                cursor, self._buffer,
            )  # fmt: skip
            if not used and rest == rest_end:
                return
            self._out.write(self._buffer.data[:used])
            if how == ZEROS:
                self._write_zeros(rest_end - rest)
            elif how == REFERENCES:
                self._write_elements(data[rest:rest_end], kind, home_of)
            else:
                for at in range(rest, rest_end, PIECE):
                    self._out.write(data.data[at : min(at + PIECE, rest_end)])

    def _write_elements(self, elements: Array, kind: int, home_of: int) -> None:
        width, buffer, written = self._records.width, self._buffer, 0
        for at in range(0, len(elements), PIECE):
            piece = elements[at : at + PIECE]
            buffer[: len(piece)] = piece
            end = blank_elements(buffer, 0, len(piece), width, self._blanking, kind, home_of)
            self._out.write(buffer.data[:end])
            written += end
        self._write_zeros(len(elements) - written)

    def _write_zeros(self, size: int) -> None:
        for at in range(0, size, PIECE):
            self._out.write(bytes(min(PIECE, size - at)))


@kernel
def _fill(
    data: Array, segments: Array, width: int, kind_table: Array,
    is_kept: Array, heap_tag: int, standardise: bool, redact: bool,
    blanking: Blanking, cursor: Array, out: Array,
) -> tuple[int, int, int, int, int, int]:  # fmt: skip
    """Convert records until `out` holds a piece, or a long rest comes, or the data ends.

    `cursor` is the next offset to read, the next segment's index, and the end of the last segment
    that was begun. Returns the bytes used; the start and end of a rest that the caller must write
    after them, and how; and for `REFERENCES`, the array's kind and the stand-in whose home it is.
    """
    at, segment, segment_end = cursor[0], cursor[1], cursor[2]
    to, rest, how, kind, home_of = 0, at, COPY, 0, 0
    while to < PIECE and (at < segment_end or at + RECORD_HEADER_SIZE <= len(data)):
        tag, rest, how = data[at], at, COPY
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
            if redact and scan.is_object(tag):
                kind = scan.kind_and_length(data, start, width, kind_table)[0]
                home_of = renumber(out, head + 1, width, blanking)
                how = REFERENCES if tag == tags.OBJECT_ARRAY else ZEROS
            elif redact and tag != tags.HEAP_INFO and to > head:  # a root
                redirect(out, head + 1, width, blanking, 0)
            if redact and tag == tags.CLASS:
                blank_class(out, head, width, start, blanking, home_of)
            elif redact and tag == tags.INSTANCE:
                first_rule = blanking.starts[kind]
                size = min(at - rest, blanking.starts[kind + 1] - first_rule)
                blank_instance(data, rest, size, width, blanking, first_rule, out, to)
                rest, to = rest + size, to + size
            elif redact and tag == tags.PRIMITIVE_ARRAY:
                length = blanked_length(data, start, width, blanking.array_header)
                _put_u4(out, head + LENGTH_AT[width], length)
                rest += _bytes_cut(data, start, width, blanking)
        elif segment < len(segments) and segments[segment, 0] == at + RECORD_HEADER_SIZE:
            body, segment_end, segment = segments[segment, 0], segments[segment, 1], segment + 1
            size = segment_end - body
            if standardise or redact:
                size = _segment_size(data, body, segment_end, width, standardise, redact, blanking)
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
        end = _zero(at - rest, out, to) if how == ZEROS else _copy(data, rest, at, out, to)
        if how == REFERENCES:
            used = blank_elements(out, to, end, width, blanking, kind, home_of)
            _zero(end - used, out, used)
        rest, to = at, end
    cursor[0], cursor[1], cursor[2] = at, segment, segment_end
    return to, rest, at, how, kind, home_of


@kernel
def _copy(data: Array, start: int, end: int, out: Array, to: int) -> int:
    for offset in range(end - start):
        out[to + offset] = data[start + offset]
    return to + end - start


@kernel
def _zero(size: int, out: Array, to: int) -> int:
    for offset in range(size):
        out[to + offset] = 0
    return to + size


@kernel
def _write_header(data: Array, at: int, tag: int, length: int, out: Array, to: int) -> int:
    """A copy of the top-level header at `at`, with another tag and length."""
    end = _copy(data, at, at + RECORD_HEADER_SIZE, out, to)
    out[to] = tag
    _put_u4(out, end - 4, length)
    return end


@kernel
def _put_u4(out: Array, at: int, number: int) -> None:
    for byte in range(4):
        out[at + 3 - byte] = (number >> (8 * byte)) & 0xFF


@kernel
def _head_end(data: Array, at: int, end: int, width: int) -> int:
    """Where an instance's values or an array's elements begin. Other records are all head."""
    if data[at] in (tags.INSTANCE, tags.OBJECT_ARRAY):
        return at + BODY_AT[width]  # type: ignore[no-any-return]
    return at + ELEMENTS_AT[width] if data[at] == tags.PRIMITIVE_ARRAY else end


@kernel
def _standard_size(tag: int, size: int, width: int) -> int:
    if tag in _LEFT_OUT_OF_STANDARD:
        return 0
    return 1 + width if FIRST_ANDROID_ROOT <= tag <= LAST_ANDROID_ROOT else size


@kernel
def _bytes_cut(data: Array, at: int, width: int, blanking: Blanking) -> int:
    """Return by how much redaction shortens the primitive array at `at`."""
    cut = u4(data, at + LENGTH_AT[width]) - blanked_length(data, at, width, blanking.array_header)
    return cut * tags.VALUE_SIZES[data[at + ELEMENT_TYPE_AT[width]]]  # type: ignore[no-any-return]


@kernel
def _segment_size(
    data: Array, at: int, end: int, width: int, standardise: bool, redact: bool, blanking: Blanking
) -> int:
    size = 0
    while at < end:
        after = record_end(data, at, end, width)
        size += _standard_size(data[at], after - at, width) if standardise else after - at
        if redact and data[at] == tags.PRIMITIVE_ARRAY:
            size -= _bytes_cut(data, at, width, blanking)
        at = after
    return size


@kernel
def _retag(out: Array, at: int, width: int) -> None:
    if FIRST_ANDROID_ROOT <= out[at] <= LAST_ANDROID_ROOT:
        out[at] = UNKNOWN_ROOT
    elif out[at] == tags.EMPTY_ARRAY:
        out[at] = tags.PRIMITIVE_ARRAY
        _zero(4, out, at + LENGTH_AT[width])  # its length
