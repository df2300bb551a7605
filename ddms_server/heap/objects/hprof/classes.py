"""The classes of an HPROF dump. Each is read from the index when it is first needed."""

import struct
from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.grouping import owners_of
from ddms_server.heap.index.tables import HprofTables
from ddms_server.heap.namesakes import Namesakes


class Slot(NamedTuple):
    """A field's place in an instance's record. `code` is HPROF's type, and `form` reads it."""

    declarer: str
    name: str
    code: int
    offset: int
    form: struct.Struct


class Declared(NamedTuple):
    """What a class's own record says. A field is a name and a type, a static a type and a value."""

    loader: int
    fields: list[tuple[str, int]]
    statics: dict[str, tuple[int, Any]]


class DeclaredClasses:
    """A class is known by its kind."""

    def __init__(
        self, names: list[str], namesakes: Namesakes, tables: HprofTables, data: memoryview
    ) -> None:
        self.names, self._namesakes, self._tables, self._data = names, namesakes, tables, data
        self.formats = tags.value_formats(tables.width)
        self._forms = {code: struct.Struct(f">{each}") for code, each in self.formats.items()}
        self._superclasses = tables.superclasses.data
        self._declared: dict[int, Declared] = {}
        self._slots: dict[int, list[Slot]] = {}
        self._slots_by_name: dict[int, dict[str, Slot]] = {}

    @cached_property
    def is_array(self) -> Array:
        """A mask of the kinds that are arrays, of objects or of numbers."""
        return np.array([name.endswith("[]") for name in self.names])

    def id_of(self, kind: int) -> int:
        return int(self._tables.class_ids[kind])

    def with_id(self, class_id: int) -> int:
        ids, kinds = self._by_id
        place = bisect_right(ids, class_id) - 1
        return kinds[place] if class_id and ids[place] == class_id else tags.UNKNOWN_KIND

    def named(self, name: str) -> list[int]:
        """Return the kinds of this name, of which there is one for each loader."""
        return self._namesakes.named(name)

    def lineage(self, kind: int) -> list[int]:
        """Return the kind, and then that of each superclass."""
        found = [kind]
        while (above := self._superclasses[found[-1]]) >= 0:
            found.append(above)
        return found

    def with_subclasses(self, kinds: list[int]) -> list[int]:
        is_meant = np.zeros(len(self.names) + 1, bool)  # the last is for "no superclass"
        is_meant[kinds] = True
        while (is_new := is_meant[self._tables.superclasses] & ~is_meant[:-1]).any():
            is_meant[:-1] |= is_new
        return np.flatnonzero(is_meant).tolist()

    def family(self, *names: str) -> list[int]:
        """Return the classes of these names, and their subclasses."""
        kinds = [kind for name in names for kind in self.named(name)]
        return self.with_subclasses(kinds) if kinds else []

    def declared(self, kind: int) -> Declared:
        if kind not in self._declared:
            self._declared[kind] = Declared(
                loader=int(self._tables.loader_ids[kind]),
                fields=self._fields(kind),
                statics=self._statics(kind),
            )
        return self._declared[kind]

    def references_in_static(self, name: str) -> tuple[Array, Array]:
        """Return the kinds that have a static of this name and of a reference type, and its ids."""
        tables, data = self._tables, np.frombuffer(self._data, np.uint8)
        is_meant = np.array([each == name for each in tables.member_names], bool)
        rows = np.flatnonzero(is_meant[tables.static_names])
        rows = rows[data[tables.static_offsets[rows] - 1] == tags.REFERENCE]
        ids = [self._static_at(offset)[1] for offset in tables.static_offsets[rows].data]
        return owners_of(tables.static_starts)[rows], np.array(ids, np.int64)

    def slots(self, kind: int) -> list[Slot]:
        """Return where each field lies in an instance, the class's own fields first."""
        if kind not in self._slots:
            found, offset = self._slots.setdefault(kind, []), 0
            for level in self.lineage(kind):
                for name, code in self.declared(level).fields:
                    found.append(Slot(self.names[level], name, code, offset, self._forms[code]))
                    offset += self._forms[code].size
        return self._slots[kind]

    def unique_names(self, kind: int) -> list[str]:
        """Return a name for each of `slots`. A field that a subclass hides is `CLASS.name`."""
        names: dict[str, None] = {}
        for slot in self.slots(kind):
            name = f"{slot.declarer}.{slot.name}" if slot.name in names else slot.name
            while name in names:  # minified fields of one class may share a name
                name += "'"
            names[name] = None
        return list(names)

    def slots_by_name(self, kind: int) -> dict[str, Slot]:
        """Return the slots by `CLASS#name`; and by name alone, where a subclass's comes first."""
        if kind not in self._slots_by_name:
            self._slots_by_name[kind] = {
                name: slot
                for slot in reversed(self.slots(kind))
                for name in (slot.name, f"{slot.declarer}#{slot.name}")
            }
        return self._slots_by_name[kind]

    def _fields(self, kind: int) -> list[tuple[str, int]]:
        tables = self._tables
        rows = slice(*tables.field_starts[kind : kind + 2])
        pairs = zip(tables.field_names[rows].data, tables.field_codes[rows].data, strict=True)
        return [(tables.member_names[name], code) for name, code in pairs]

    def _statics(self, kind: int) -> dict[str, tuple[int, Any]]:
        tables = self._tables
        rows = slice(*tables.static_starts[kind : kind + 2])
        pairs = zip(tables.static_names[rows].data, tables.static_offsets[rows].data, strict=True)
        return {tables.member_names[name]: self._static_at(offset) for name, offset in pairs}

    def _static_at(self, offset: int) -> tuple[int, Any]:
        code = self._data[offset - 1]
        return code, self._forms[code].unpack_from(self._data, offset)[0]

    @cached_property
    def _by_id(self) -> tuple[memoryview, memoryview]:
        """The ids of the classes in order, and the kind of each."""
        kinds = self._tables.class_ids.argsort(kind="stable")
        return self._tables.class_ids[kinds].data, kinds.data
