"""One dump as HPROF: if asked, without Android's extensions, and without its data."""

import mmap
import tempfile
from typing import IO

import numpy as np

from ddms_server.heap.hprof import outer, scan
from ddms_server.heap.hprof.dump import HprofDump
from ddms_server.heap.hprof.scan import REFERENCE, VALUE_SIZES, id_at, record_end
from ddms_server.heap.jit import Array, kernel, u2, u4
from protocol.hprof import FILE_HEADER

BOOLEAN = 4
FIRST_VENDOR_TAG = 0x80  # such as ART's clock record, which crashes VisualVM
PIECE = 1 << 20

# Their statics are no program's data, and readers work out object sizes from them.
_LAYOUT_CLASSES = (
    "jdk.internal.misc.Unsafe",
    "sun.misc.Unsafe",
    "java.lang.Class$Atomic",
    "ddms.PythonHeap",
)


def write_hprof(dump: HprofDump, out: IO[bytes], *, standard: bool, redact: bool) -> None:
    records, classes = dump.records, dump.classes
    masks = [_mask(dump, kind) if redact else b"" for kind in range(len(classes))]
    spared = np.array([each.id for each in classes if each.name in _LAYOUT_CLASSES], np.int64)
    # A segment's length comes before it, so the result is made in a file. It is never much longer.
    with tempfile.TemporaryFile() as scratch:
        for _ in range(len(records.data) // PIECE + 2):
            scratch.write(bytes(PIECE))  # a full disk is an error here, and would be a crash later
        scratch.flush()
        result = np.frombuffer(mmap.mmap(scratch.fileno(), 0), np.uint8)
    start = FILE_HEADER.sizeof()
    header = records.data[:start].tobytes()
    result[:start] = list(header.replace(b"1.0.3", b"1.0.2", 1) if standard else header)
    end = _convert(
        records.data, start, records.segments, records.width, result, standard, redact,
        records.kind_table,
        np.cumsum([0, *map(len, masks)]), np.frombuffer(b"".join(masks), np.uint8), spared,
    )  # fmt: skip
    for at in range(0, end, PIECE):
        out.write(result[at : min(at + PIECE, end)].tobytes())


def _mask(dump: HprofDump, kind: int) -> bytes:
    """The bytes of an instance that stay. Only classes with instances need one."""
    if not dump.records.counts[:, kind].any():
        return b""
    codes = (code for level in dump.classes[kind].lineage() for _, code in level.fields)
    stays = {REFERENCE: b"\xff", BOOLEAN: b"\xff"}
    return b"".join(stays.get(code, b"\0") * dump.classes.value_size(code) for code in codes)


@kernel
def _copy(data: Array, start: int, end: int, out: Array, to: int) -> int:
    for offset in range(end - start):
        out[to + offset] = data[start + offset]
    return to + end - start


@kernel
def _convert(
    data: Array, at: int, segments: Array, width: int, out: Array, standard: bool,
    redact: bool, table: Array, mask_starts: Array, masks: Array, spared: Array,
) -> int:  # fmt: skip
    """Heap records other than `segments` belong to other dumps in the file, and are dropped."""
    to, segment, is_open = at, 0, False
    while at + 9 <= len(data):
        tag, after = data[at], at + 9 + u4(data, at + 5)
        if segment < len(segments) and segments[segment, 0] == at + 9:
            body = to = _copy(data, at, at + 9, out, to)
            at, end = segments[segment, 0], segments[segment, 1]
            while at < end:
                following, first = record_end(data, at, end, width), to
                if standard:
                    to = _standardise(data, at, following, width, out, to)
                else:
                    to = _copy(data, at, following, out, to)
                if redact and to > first:
                    _blank(out, first, to, width, table, mask_starts, masks, spared)
                at = following
            for byte in range(4):
                out[body - 1 - byte] = ((to - body) >> (8 * byte)) & 0xFF
            segment, is_open = segment + 1, tag == outer.SEGMENT
        elif tag == outer.HEAP_END and is_open:
            to, is_open = _copy(data, at, at + 9, out, to), False
        elif tag not in (outer.WHOLE_HEAP, outer.SEGMENT, outer.HEAP_END) and after <= len(data):
            to = to if standard and tag >= FIRST_VENDOR_TAG else _copy(data, at, after, out, to)
        at = after
    if is_open:  # a partial dump, which other tools open only if it has an end
        out[to : to + 9] = 0
        out[to], to = outer.HEAP_END, to + 9
    return to


@kernel
def _standardise(data: Array, at: int, end: int, width: int, out: Array, to: int) -> int:
    tag = data[at]
    if tag in (scan.HEAP_INFO, scan.UNREACHABLE):
        return to
    is_android_root = 0x89 <= tag <= 0x8E
    after = _copy(data, at, at + 1 + width if is_android_root else end, out, to)
    if is_android_root:
        out[to] = 0xFF
    elif tag == scan.EMPTY_ARRAY:
        out[to], out[after - 5 : after - 1] = scan.PRIMITIVE_ARRAY, 0
    return after


@kernel
def _blank(
    out: Array, at: int, end: int, width: int,
    table: Array, mask_starts: Array, masks: Array, spared: Array,
) -> None:  # fmt: skip
    if out[at] == scan.PRIMITIVE_ARRAY and out[at + width + 9] != BOOLEAN:
        out[at + width + 10 : end] = 0
    elif out[at] == scan.INSTANCE:  # what no class explains is blanked too
        kind, body = scan.kind_and_length(out, at, width, table)[0], at + 2 * width + 9
        for offset in range(end - body):
            mask = mask_starts[kind] + offset
            out[body + offset] &= masks[mask] if mask < mask_starts[kind + 1] else 0
    elif out[at] == scan.CLASS and id_at(out, at + 1, width) not in spared:
        at += 7 * width + 9
        for name_size in (2, width):  # constants, then statics
            count, at = u2(out, at), at + 2
            for _ in range(count):
                code, at = out[at + name_size], at + name_size + 1
                size = width if code == REFERENCE else VALUE_SIZES[code]
                if code not in (REFERENCE, BOOLEAN):
                    out[at : at + size] = 0
                at += size
