"""The classes of an HPROF dump as an object each, for redaction and for undoing a mapping."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.class_table import MAX_INHERITANCE, ClassTable, endless_lineage
from ddms_server.heap.formats.hprof.records import Records, decode_name, unnamed


@dataclass(eq=False)
class Class:
    """`fields` are its own, as (name, type); a static is (type, value)."""

    table: ClassTable
    kind: int
    name: str
    id: int
    is_dumped: bool
    loader: int
    superclass: "Class | None" = None

    @cached_property
    def fields(self) -> list[tuple[str, int]]:
        return self.table.fields_of(self.kind)

    @cached_property
    def statics(self) -> dict[str, tuple[int, Any]]:
        return self.table.statics_of(self.kind)

    @property
    def static_offsets(self) -> list[int]:
        """Where the value of each static is in the file."""
        return list(self.table.static_offsets[self.table.statics.rows(self.kind)].tolist())

    def lineage(self) -> list["Class"]:
        """Return itself, then each superclass."""
        found = [self]
        while found[-1].superclass:
            found.append(found[-1].superclass)
            if len(found) > MAX_INHERITANCE:
                raise endless_lineage(self.name)
        return found


class Classes(list[Class]):
    """By kind. `raw_names` has the text of each string that a class, a field or a static uses."""

    def __init__(self, records: Records, table: ClassTable) -> None:
        columns = table.ids.tolist(), table.is_dumped.tolist(), table.loader_ids.tolist()
        rows = zip(range(len(table)), table.names, *columns, strict=True)
        super().__init__(Class(table, *row) for row in rows)
        for each, above in zip(self, table.superclasses.tolist(), strict=True):
            each.superclass = self[above] if above >= 0 else None
        self.by_id = {each.id: each for each in self[tags.FIRST_CLASS :]}
        self.by_name = {each.name: each for each in self if each.is_dumped}
        self.raw_names = records.strings(table.name_ids.tolist())
        self._value_sizes: list[int] = tags.value_sizes(records.width).tolist()

    def value_size(self, code: int) -> int:
        return self._value_sizes[code]

    def layout(self, each: Class) -> Iterator[tuple[Class, str, int, int]]:
        """Yield the declarer, name, type and offset of each field in an instance's record."""
        offset = 0
        for level in each.lineage():
            for name, code in level.fields:
                yield level, name, code, offset
                offset += self.value_size(code)

    def name(self, name_id: int) -> str:
        """Return a string's text as it is in the dump, before any mapping."""
        raw = self.raw_names.get(name_id)
        return unnamed(name_id) if raw is None else decode_name(raw)

    def static_names(self, each: Class) -> list[str]:
        """Return the names of a class's statics as they are in the dump, where they may repeat."""
        return list(map(self.name, each.table.static_name_ids(each.kind)))
