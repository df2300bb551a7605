"""The shapes of views, and of libraries' collections. `views.py` says which class has which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np

from ddms_server.heap.languages.java.shapes import (
    VALUES,
    Buckets,
    Collection,
    CollectionShape,
    linked_nodes,
    walked,
)
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Contents, Entry, Ref, Unrecorded, Value

DEEPEST_BOX = 4  # a value that is being loaded again is in two; the limit ends a ring


@dataclass(frozen=True)
class Slice:
    """A part of another list. It begins at the sum of `starts`, and has a `size` or an `end`."""

    inner: str
    starts: tuple[str, ...]
    size: str | None = None
    end: str | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.inner, *self.starts, self.size, self.end

    def read(self, own: Collection) -> Contents | None:
        whole = own.inner(own.field(self.inner))
        if not whole or whole.length is None or own.objects.is_redacted:
            return None
        start = sum(own.count(name) or 0 for name in self.starts)
        end = own.count(self.end) if self.end else whole.length
        size = own.count(self.size) if self.size else (end or 0) - start
        length = max(min(size or 0, whole.length - start), 0)
        return walked(length, lambda: islice(whole.entries(start), length), has_keys=False)


@dataclass(frozen=True)
class Copies:
    """One element, some number of times."""

    element: str
    times: str

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.element, self.times

    def read(self, own: Collection) -> Contents | None:
        if (times := own.count(self.times)) is None:
            return None
        entry = None, own.field_or_missing(self.element)
        return Contents(times, lambda skip: repeat(entry, times - skip))


@dataclass(frozen=True)
class Bits:
    """The members of the array `universe` whose bits are set, in a long or an array of them."""

    universe: str
    bits: str

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.universe, self.bits

    def read(self, own: Collection) -> Contents | None:
        if own.objects.is_redacted or own.lacks(self.universe, self.bits):
            return None
        bits = own.field(self.bits)
        words = own.objects.elements(bits) if type(bits) is Ref else np.array([bits or 0])
        is_set = np.unpackbits(words.astype("<i8").view(np.uint8), bitorder="little")
        array, members = own.array(self.universe)
        return own.objects.listed(array, members[np.flatnonzero(is_set[: len(members)])])


@dataclass(frozen=True)
class InFields:
    """An entry in each of the fields `values`. A map has as many `keys`."""

    values: tuple[str, ...]
    keys: tuple[str, ...] = ()

    @property
    def needs(self) -> tuple[str | None, ...]:
        return *self.values, *self.keys

    def read(self, own: Collection) -> Contents:
        keys = map(own.field_or_missing, self.keys) if self.keys else repeat(None)
        entries = list(zip(keys, map(own.field_or_missing, self.values), strict=False))
        return Contents(len(entries), lambda skip: iter(entries[skip:]), bool(self.keys))


@dataclass(frozen=True)
class Cells:
    """A list that is its own first cell, and whose `rest` is a list too.

    If a cell has a `key`, it is a map whose first cell has the last entry.
    """

    first: str
    rest: str
    size: str | None = None
    key: str | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.first, self.rest, self.size, self.key

    def read(self, own: Collection) -> Contents:
        return walked(own.count(self.size), lambda: self._entries(own), has_keys=bool(self.key))

    def _entries(self, own: Collection) -> Iterator[Entry]:
        field = own.objects.field_or_missing
        cells = linked_nodes(own.objects, own.node, self.rest, set())
        for cell in reversed(list(cells)) if self.key else cells:
            if own.objects.has_field(cell, self.first):  # which the empty list at the end has not
                yield field(cell, self.key) if self.key else None, field(cell, self.first)


@dataclass(frozen=True)
class TwoLists:
    """A queue that is one list and then another. Either may be null."""

    front: str
    back: str
    size: str | None = None
    is_back_reversed: bool = False

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.front, self.back, self.size

    def read(self, own: Collection) -> Contents | None:
        front, back = (self._list_in(own, name) for name in (self.front, self.back))
        if not front or not back:
            return None

        def entries() -> Iterator[Entry]:
            yield from front.entries(0)
            yield from reversed(list(back.entries(0))) if self.is_back_reversed else back.entries(0)

        return walked(own.count(self.size), entries, has_keys=False)

    @staticmethod
    def _list_in(own: Collection, name: str) -> Contents | None:
        is_null = own.field_or_missing(name) is None
        return Contents(0, lambda skip: iter(())) if is_null else own.inner(own.field(name))


@dataclass(frozen=True)
class Zipped:
    """A map that is a list of keys and a list of values."""

    keys: str
    values: str

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.keys, self.values

    def read(self, own: Collection) -> Contents | None:
        keys, values = own.inner(own.field(self.keys)), own.inner(own.field(self.values))
        if not keys or not values:
            return None

        def entries(skip: int) -> Iterator[Entry]:
            for key, value in zip(keys.entries(skip), values.entries(skip), strict=False):
                yield key[VALUES], value[VALUES]

        return Contents(keys.length, entries, has_keys=True)


@dataclass(frozen=True)
class EntryArray(Buckets):
    """A map whose table has at most one entry in each slot, and no chains."""

    size: str | None = None
    next: str | None = None

    def _length(self, own: Collection) -> int | None:
        return None if own.lacks(self.table) else int(np.count_nonzero(own.array(self.table)[1]))


@dataclass(frozen=True)
class AtomicBuckets(Buckets):
    """Guava's table, in an `AtomicReferenceArray`. An entry may be a weak reference to its key."""

    def _entries(self, own: Collection) -> Iterator[Entry]:
        objects, seen = own.objects, set[int]()
        table = objects.field(own.field(self.table), "array")
        if type(table) is not Ref:
            return
        slots = objects.elements(table)
        firsts = objects.values(table, slots[slots != 0])
        chains = (linked_nodes(objects, first, self.next, seen) for first in firsts)
        for entry in chain.from_iterable(chains):
            key = self.key if objects.has_field(entry, self.key) else "referent"
            value = self.value if objects.has_field(entry, self.value) else "valueReference"
            yield objects.field_or_missing(entry, key), objects.field_or_missing(entry, value)


@dataclass(frozen=True)
class Unboxed:
    """A cache that is a map of boxes. `boxes` has, by class, the field with what is in one.

    An entry whose box is empty is left out: it is being loaded, or has been collected.
    """

    as_map: CollectionShape
    boxes: dict[str, str]

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.as_map.needs

    def read(self, own: Collection) -> Contents | None:
        if not (boxed := self.as_map.read(own)):
            return None

        def entries() -> Iterator[Entry]:
            for boxed_key, boxed_value in boxed.entries(0):
                if (value := self._opened(own.objects, boxed_value)) is not None:
                    yield self._opened(own.objects, boxed_key), value

        return walked(boxed.length, entries, has_keys=True)

    def _opened(self, objects: HprofObjects, value: Value | Unrecorded) -> Value | Unrecorded:
        for _ in range(DEEPEST_BOX):
            if type(value) is not Ref:
                break
            lineage = objects.classes.lineage(int(objects.graph.kinds[value]))
            fields = (self.boxes.get(objects.classes.names[kind]) for kind in lineage)
            if not (field := next(filter(None, fields), None)):
                break
            value = objects.field_or_missing(value, field)
        return value
