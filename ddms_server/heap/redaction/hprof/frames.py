"""The stack frames of an HPROF dump, with the strings that they name."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ddms_server.heap.formats.hprof import outer
from ddms_server.heap.formats.hprof.records import Records, decode_name
from protocol.hprof import RECORD_HEADER_SIZE

_SERIAL_SIZE = 4
_TRACE_HEAD = struct.Struct(">4xII")  # its own serial, its thread's, and the number of frames


class Text(NamedTuple):
    id: int
    text: str


class FrameRecord(NamedTuple):
    id: int
    method: Text
    signature: Text
    file: Text
    class_id: int | None


def read_frames(records: Records) -> list[FrameRecord]:
    """Return every frame of the dump. A string that the dump lacks is empty."""
    width = records.width
    bodies = outer.records_with_tag(records.data, width, outer.STACK_FRAME) + RECORD_HEADER_SIZE
    ids, *columns = (records.numbers(bodies + n * width, width).tolist() for n in range(4))
    string_ids = {own for column in columns for own in column}
    raw = records.strings(string_ids)
    texts = {own: Text(own, decode_name(raw.get(own, b""))) for own in string_ids}
    serials = records.numbers(bodies + 4 * width, _SERIAL_SIZE).tolist()
    class_ids = _class_ids_by_serial(records)
    return [
        FrameRecord(own, texts[method], texts[signature], texts[file], class_ids.get(serial))
        for own, serial, method, signature, file in zip(ids, serials, *columns, strict=True)
    ]


def _class_ids_by_serial(records: Records) -> dict[int, int]:
    width = records.width
    bodies = outer.records_with_tag(records.data, width, outer.LOAD_CLASS) + RECORD_HEADER_SIZE
    serials = records.numbers(bodies, _SERIAL_SIZE).tolist()
    return dict(zip(serials, records.numbers(bodies + _SERIAL_SIZE, width).tolist(), strict=True))


def outermost_frames(records: Records) -> Iterator[int]:
    """Yield the id of the frame at the bottom of each thread's stack."""
    data, width = records.data, records.width
    for at in outer.records_with_tag(data, width, outer.STACK_TRACE).tolist():
        thread, count = _TRACE_HEAD.unpack_from(data.data, at + RECORD_HEADER_SIZE)
        if thread and count:
            end = at + RECORD_HEADER_SIZE + _TRACE_HEAD.size + count * width
            yield int.from_bytes(data.data[end - width : end], signed=width == 8)
