"""The class records of an HPROF dump as they stand in the file, where a name is a string's id."""

import struct
from typing import Any, NamedTuple

from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.formats.hprof.tags import value_formats

_COUNT = struct.Struct(">H")


class Static(NamedTuple):
    name_id: int
    code: int
    value: Any
    value_at: int


class ClassRecord(NamedTuple):
    """`fields` are its own, as (name's id, type)."""

    id: int
    superclass: int
    loader: int
    stated_size: int
    statics: list[Static]
    fields: list[tuple[int, int]]


def read_class_records(records: Records) -> list[ClassRecord]:
    """`scan.tally` has checked that the records are whole, and their types known."""
    data, width, formats = records.data.data, records.width, value_formats(records.width)
    own = formats[tags.REFERENCE]
    # The tag, the id, a trace, the superclass, the loader, four ids of no use, and the size.
    head = struct.Struct(f">x{own}4x{own}{own}{4 * width}xi")
    field = struct.Struct(f">{own}B")
    static = {code: struct.Struct(f">{own}B{letter}") for code, letter in formats.items()}
    value_sizes = {code: layout.size - field.size for code, layout in static.items()}

    def read(at: int) -> ClassRecord:
        class_id, superclass, loader, stated_size = head.unpack_from(data, at)
        at += head.size
        [count], at = _COUNT.unpack_from(data, at), at + _COUNT.size
        for _ in range(count):  # constants: an index of two bytes, a type and a value
            at += 3 + value_sizes[data[at + 2]]
        [count], at = _COUNT.unpack_from(data, at), at + _COUNT.size
        statics = []
        for _ in range(count):
            name_id, code, value = static[data[at + width]].unpack_from(data, at)
            statics.append(Static(name_id, code, value, at + field.size))
            at += static[code].size
        [count], at = _COUNT.unpack_from(data, at), at + _COUNT.size
        fields = list(field.iter_unpack(data[at : at + count * field.size]))
        return ClassRecord(class_id, superclass, loader, max(stated_size, 0), statics, fields)

    return [read(at) for at in records.class_offsets.tolist()]
