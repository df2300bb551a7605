"""The classes of an HPROF dump. Each is read from the index when it is first needed."""

import json
import struct
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.index.tables import HprofTables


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


class Classes:
    """A class is known by its kind."""

    def __init__(self, names: list[str], tables: HprofTables) -> None:
        self.names, self._tables = names, tables
        self.formats = tags.value_formats(tables.width)
        self._forms = {code: struct.Struct(f">{each}") for code, each in self.formats.items()}
        self._superclasses: list[int] = tables.superclasses.tolist()
        self.declared: Callable[[int], Declared] = cache(self._declared)
        self.slots: Callable[[int], list[Slot]] = cache(self._slots)
        self.slots_by_name: Callable[[int], dict[str, Slot]] = cache(self._slots_by_name)

    def id_of(self, kind: int) -> int:
        return int(self._tables.class_ids[kind])

    def with_id(self, class_id: int) -> int:
        return self._by_id.get(class_id, tags.UNKNOWN_KIND)

    def named(self, name: str) -> list[int]:
        """There is one for each loader."""
        return self._by_name.get(name, [])

    def lineage(self, kind: int) -> list[int]:
        """Itself, then each superclass."""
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

    @cached_property
    def _by_id(self) -> dict[int, int]:
        return {own: kind for kind, own in enumerate(self._tables.class_ids.tolist()) if own}

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for kind, name in enumerate(self.names):
            found.setdefault(name, []).append(kind)
        return found

    def _declared(self, kind: int) -> Declared:
        start, end = self._tables.class_spans[kind]
        return Declared(*json.loads(self._tables.class_text[start:end].tobytes()))

    def _slots(self, kind: int) -> list[Slot]:
        """The class's own fields come first."""
        found, offset = [], 0
        for level in self.lineage(kind):
            for name, code in self.declared(level).fields:
                found.append(Slot(self.names[level], name, code, offset, self._forms[code]))
                offset += self._forms[code].size
        return found

    def _slots_by_name(self, kind: int) -> dict[str, Slot]:
        """A bare name gives a subclass's field before another. `CLASS#name` is as CLASS sees it."""
        found: dict[str, Slot] = {}
        seen: dict[str, Slot] = {}
        for level in reversed(self.lineage(kind)):
            own = self.names[level]
            seen |= {slot.name: slot for slot in reversed(self.slots(kind)) if slot.declarer == own}
            found |= {f"{own}#{name}": slot for name, slot in seen.items()}
        return found | seen
