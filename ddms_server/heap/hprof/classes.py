"""The classes of an HPROF dump: their names, fields and statics."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ddms_server.heap.hprof import scan
from ddms_server.heap.hprof.records import Records
from ddms_server.heap.mapping import Mapping
from ddms_server.model.errors import BadDump

MAX_INHERITANCE = 1000

PRIMITIVES = dict(
    enumerate(("boolean", "char", "float", "double", "byte", "short", "int", "long"), 4)
)
_DESCRIPTORS = dict(zip("ZCFDBSIJ", PRIMITIVES.values(), strict=True))
_FORMATS = dict(enumerate("?Hfdbhiq", 4))


@dataclass(eq=False)
class Class:
    """`fields` are its own, as (name, type); a static is (type, value)."""

    name: str
    id: int = 0
    is_dumped: bool = False
    superclass: "Class | None" = None
    loader: int = 0
    stated_size: int = 0
    fields: list[tuple[str, int]] = field(default_factory=list)
    statics: dict[str, tuple[int, Any]] = field(default_factory=dict)

    def references(self) -> Iterator[tuple[str, int]]:
        """The ids that the class object holds, by name."""
        for name, (code, value) in self.statics.items():
            if code == scan.REFERENCE:
                yield name, value
        yield "<superclass>", self.superclass.id if self.superclass else 0
        yield "<loader>", self.loader

    def lineage(self) -> list["Class"]:
        """Itself, then each superclass."""
        found = [self]
        while found[-1].superclass:
            found.append(found[-1].superclass)
            if len(found) > MAX_INHERITANCE:
                raise BadDump(f"the dump is corrupt: the superclasses of {self.name} have no end")
        return found


class Classes(list[Class]):
    """By kind."""

    def __init__(self, records: Records, mapping: Mapping) -> None:
        special = {scan.UNKNOWN_KIND: "<unknown class>", scan.CLASS_KIND: "<class objects>"}
        names = special | {code: f"{name}[]" for code, name in PRIMITIVES.items()}
        super().__init__(Class(names.get(kind, "")) for kind in range(scan.FIRST_CLASS))
        self.formats = _FORMATS | {scan.REFERENCE: "q" if records.width == 8 else "I"}
        self._layouts = {code: struct.Struct(f">{letter}") for code, letter in self.formats.items()}
        self._string = cache(records.string)
        self.extend(
            Class(source_form(records.string(name)), own)
            for own, name in records.class_names.items()
        )
        self.by_id = {each.id: each for each in self[scan.FIRST_CLASS :]}
        for at in records.class_offsets.tolist():
            self._read(records.data.data, at + 1)
        if mapping:
            for each in self[scan.FIRST_CLASS :]:
                fields = mapping.fields_of(each.name)
                each.fields = [(fields.get(name, name), code) for name, code in each.fields]
                each.statics = {
                    fields.get(name, name): value for name, value in each.statics.items()
                }
                each.name = mapping.class_name(each.name)
        self.by_name = {each.name: each for each in self if each.is_dumped}

    def value_size(self, code: int) -> int:
        return self._layouts[code].size

    def layout(self, each: Class) -> Iterator[tuple[Class, str, int, int]]:
        """The declarer, name, type and offset of each field in an instance's record."""
        offset = 0
        for level in each.lineage():
            for name, code in level.fields:
                yield level, name, code, offset
                offset += self.value_size(code)

    def _read(self, data: memoryview, at: int) -> None:
        """`scan.tally` has checked that the record is whole, and its types known."""

        def take(code: int) -> Any:
            nonlocal at
            at += layouts[code].size
            return layouts[code].unpack_from(data, at - layouts[code].size)[0]

        layouts, identifier, byte, short, integer = self._layouts, scan.REFERENCE, 8, 5, 10
        own, _, parent, loader = take(identifier), take(integer), take(identifier), take(identifier)
        at += 4 * layouts[identifier].size
        found = self.by_id.get(own) or Class("")
        found.is_dumped, found.superclass, found.loader = True, self.by_id.get(parent), loader
        found.stated_size = max(take(integer), 0)
        for _ in range(take(short)):
            take(short), take(take(byte))
        for _ in range(take(short)):
            name, code = self._string(take(identifier)), take(byte)
            found.statics[name + "'" * (name in found.statics)] = code, take(code)
        found.fields = [(self._string(take(identifier)), take(byte)) for _ in range(take(short))]


def source_form(name: str) -> str:
    """`[Ljava/lang/String;` as `java.lang.String[]`. A hidden class keeps its slash."""
    element = name.lstrip("[")
    depth = len(name) - len(element)
    if depth:
        element = _DESCRIPTORS.get(element) or element.removeprefix("L").removesuffix(";")
    return element.replace("/", ".").replace("+0x", "/0x").replace(".0x", "/0x") + "[]" * depth
