"""Recordings of the JVM's Flight Recorder.

A recording is a run of chunks, and a chunk is a header and then events. Each chunk describes
itself: its metadata event declares every type's fields, and its checkpoint events hold the pools
of constants, such as classes and stacks, to which other events refer by number.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from construct import Const, ConstructError, Int16ub, Int64ub, OneOf, Padding, Struct

from protocol.errors import ProtocolError

HEADER = Struct(
    Const(b"FLR\0"),
    "major" / OneOf(Int16ub, [2]),
    "minor" / Int16ub,
    "size" / Int64ub,
    "last_checkpoint" / Int64ub,
    "metadata" / Int64ub,
    Padding(36),  # its times, its clock's rate, and flags
)
DEEPEST = 16  # the JDK nests its types and its metadata four deep

_CHECKPOINT = 1
_STRING = "java.lang.String"
_NUMBERS = {"char", "short", "int", "long"}
_FIXED_SIZES = {"boolean": 1, "byte": 1, "float": 4, "double": 8}
_NULL, _EMPTY, _POOLED, _UTF8, _CHARACTERS, _LATIN1 = range(6)  # how a string is stored


class Constant(NamedTuple):
    """A reference into the pool of a type."""

    type_name: str
    key: int


@dataclass(frozen=True)
class _Field:
    name: str
    type_id: int
    is_pooled: bool
    is_array: bool


@dataclass(frozen=True)
class _Type:
    name: str
    fields: list[_Field]


@dataclass(frozen=True)
class _Element:
    """A node of the metadata's tree."""

    name: Any
    attributes: dict[Any, Any]
    children: list["_Element"]

    def all_named(self, name: str) -> list["_Element"]:
        return [child for child in self.children if child.name == name]


def chunks(recording: bytes) -> Iterator["Chunk"]:
    """Yield the chunks of a recording. Raises `ProtocolError`, as the chunks' methods do."""
    start = 0
    while start < len(recording):
        try:
            header = HEADER.parse(recording[start : start + HEADER.sizeof()])
        except ConstructError:
            raise ProtocolError(f"no chunk of a flight recording is at byte {start}") from None
        if not HEADER.sizeof() <= header.metadata < header.size <= len(recording) - start:
            raise ProtocolError(f"the recording's chunk at byte {start} is cut short")
        yield Chunk(recording[start : start + header.size], header.metadata)
        start += header.size


class Chunk:
    """One part of a recording, with its own types, constants and events.

    A value is a dict of its fields, a list, a text, a `Constant`, or an unsigned number. A
    floating-point number is given as its bits.
    """

    def __init__(self, data: bytes, metadata_at: int) -> None:
        self._data = data
        self._types = _read_types(_Cursor(data, metadata_at))
        self._constants: dict[Constant, Any] = {}
        for type_id, cursor in self._records():
            if type_id == _CHECKPOINT:
                self._read_checkpoint(cursor)

    def events(self, names: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yield the name and the fields of each event that has one of these names."""
        wanted = {type_id for type_id, each in self._types.items() if each.name in names}
        for type_id, cursor in self._records():
            if type_id in wanted:
                yield self._types[type_id].name, self._value(cursor, type_id)

    def follow(self, value: Any, *fields: str) -> Any:
        """Return what these fields lead to, through any constants; None if one is missing."""
        value = self._resolved(value)
        for field in fields:
            value = self._resolved(value.get(field)) if isinstance(value, dict) else None
        return value

    def _resolved(self, value: Any) -> Any:
        return self._constants.get(value) if isinstance(value, Constant) else value

    def _records(self) -> Iterator[tuple[int, "_Cursor"]]:
        """Yield each event's type, and a cursor at its first field."""
        start = HEADER.sizeof()
        while start < len(self._data):
            cursor = _Cursor(self._data, start)
            end = start + cursor.number()
            if not start < end <= len(self._data):
                raise ProtocolError(f"the recording's event at byte {start} has a wrong size")
            cursor.end = end
            yield cursor.number(), cursor
            start = end

    def _read_checkpoint(self, cursor: "_Cursor") -> None:
        cursor.skip_numbers(3)  # its time, its duration, and the way to the one before
        cursor.take(1)  # why it was written
        for _ in range(cursor.number()):
            type_id = cursor.number()
            for _ in range(cursor.number()):
                constant = Constant(self._type(type_id).name, cursor.number())
                self._constants[constant] = self._value(cursor, type_id)

    def _value(self, cursor: "_Cursor", type_id: int, depth: int = 0) -> Any:
        declared = self._type(type_id)
        if declared.name in _NUMBERS:
            return cursor.number()
        if declared.name in _FIXED_SIZES:
            return int.from_bytes(cursor.take(_FIXED_SIZES[declared.name]))
        if declared.name == _STRING:
            return cursor.text()
        if depth > DEEPEST or not declared.fields:  # so every value takes a byte, and reading ends
            raise ProtocolError(f"the recording's type {type_id} is empty, or contains itself")
        return {field.name: self._field(cursor, field, depth + 1) for field in declared.fields}

    def _field(self, cursor: "_Cursor", field: _Field, depth: int) -> Any:
        def one() -> Any:
            if field.is_pooled:
                return Constant(self._type(field.type_id).name, cursor.number())
            return self._value(cursor, field.type_id, depth)

        return [one() for _ in range(cursor.number())] if field.is_array else one()

    def _type(self, type_id: int) -> _Type:
        if type_id not in self._types:
            raise ProtocolError(f"the recording does not declare its type {type_id}")
        return self._types[type_id]


class _Cursor:
    """Reads on from a place in a chunk, up to its `end`."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at, self.end = data, at, len(data)

    def take(self, count: int) -> bytes:
        start, self._at = self._at, self._at + count
        if self._at > self.end:
            raise ProtocolError(f"the recording's event is cut short at byte {start}")
        return self._data[start : self._at]

    def number(self) -> int:
        """Return a number of seven bits to a byte, the lowest first. A ninth byte has eight."""
        number = 0
        for shift in range(0, 56, 7):
            [byte] = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        return number | self.take(1)[0] << 56

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()

    def text(self) -> str | Constant | None:
        [encoding] = self.take(1)
        if encoding in (_NULL, _EMPTY):
            return "" if encoding == _EMPTY else None
        if encoding == _POOLED:
            return Constant(_STRING, self.number())
        if encoding in (_UTF8, _LATIN1):
            codec = "utf-8" if encoding == _UTF8 else "latin-1"
            return self.take(self.number()).decode(codec, errors="replace")
        if encoding == _CHARACTERS:
            units = [(self.number() & 0xFFFF).to_bytes(2) for _ in range(self.number())]
            return b"".join(units).decode("utf-16-be", errors="replace")
        raise ProtocolError(f"the recording has a text of the unknown encoding {encoding}")


def _read_types(cursor: _Cursor) -> dict[int, _Type]:
    """Return the types that the metadata event declares, by their ids."""
    cursor.skip_numbers(5)  # its size, its type, its time, its duration and its id
    texts = [cursor.text() for _ in range(cursor.number())]
    try:
        [metadata] = _read_element(cursor, texts).all_named("metadata")
        return {int(each.attributes["id"]): _type_of(each) for each in metadata.all_named("class")}
    except (LookupError, TypeError, ValueError):
        raise ProtocolError("the recording's metadata is malformed") from None


def _read_element(cursor: _Cursor, texts: list[Any], depth: int = 0) -> _Element:
    if depth > DEEPEST:
        raise ProtocolError("the recording's metadata is nested too deeply")
    name = texts[cursor.number()]
    attributes = {texts[cursor.number()]: texts[cursor.number()] for _ in range(cursor.number())}
    children = [_read_element(cursor, texts, depth + 1) for _ in range(cursor.number())]
    return _Element(name, attributes, children)


def _type_of(element: _Element) -> _Type:
    fields = [
        _Field(
            name=field.attributes["name"],
            type_id=int(field.attributes["class"]),
            is_pooled=field.attributes.get("constantPool") == "true",
            is_array=field.attributes.get("dimension") == "1",
        )
        for field in element.all_named("field")
    ]
    return _Type(element.attributes["name"], fields)
