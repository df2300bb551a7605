"""The class records of an HPROF dump as they stand in the file, where a name is a string's id."""

import struct
from typing import Any, NamedTuple

from ddms_server.heap.hprof import scan
from ddms_server.heap.hprof.records import Records

PRIMITIVES = dict(
    enumerate(("boolean", "char", "float", "double", "byte", "short", "int", "long"), 4)
)
_PRIMITIVE_FORMATS = dict(enumerate("?Hfdbhiq", 4))
_UNSIGNED_SHORT = scan.CHAR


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


def value_formats(width: int) -> dict[int, str]:
    """The letter that `struct` has for each type of value."""
    return _PRIMITIVE_FORMATS | {scan.REFERENCE: "q" if width == 8 else "I"}


def read_class_records(records: Records) -> list[ClassRecord]:
    layouts = {code: struct.Struct(f">{f}") for code, f in value_formats(records.width).items()}
    return [_read(records.data.data, at + 1, layouts) for at in records.class_offsets.tolist()]


def _read(data: memoryview, at: int, layouts: dict[int, struct.Struct]) -> ClassRecord:
    """`scan.tally` has checked that the record is whole, and its types known."""

    def take(code: int) -> Any:
        nonlocal at
        at += layouts[code].size
        return layouts[code].unpack_from(data, at - layouts[code].size)[0]

    identifier = scan.REFERENCE
    own, _, superclass, loader = (
        take(identifier),
        take(scan.INT),
        take(identifier),
        take(identifier),
    )
    at += 4 * layouts[identifier].size
    stated_size = max(take(scan.INT), 0)
    for _ in range(take(_UNSIGNED_SHORT)):
        take(_UNSIGNED_SHORT), take(take(scan.BYTE))
    statics = []
    for _ in range(take(_UNSIGNED_SHORT)):
        name_id, code = take(identifier), take(scan.BYTE)
        value_at = at
        statics.append(Static(name_id, code, take(code), value_at))
    fields = [(take(identifier), take(scan.BYTE)) for _ in range(take(_UNSIGNED_SHORT))]
    return ClassRecord(own, superclass, loader, stated_size, statics, fields)
