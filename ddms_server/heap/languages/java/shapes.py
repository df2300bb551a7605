"""The few ways in which Java's collections are built. `collections.py` says which class has which.

A shape's attributes name fields. Those that are not marked otherwise are the collection's own, and
a shape applies only to a class that has them all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Protocol

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Contents, Entry, Missing, Ref, Value

KEYS, VALUES = 0, 1  # of an entry


@dataclass(frozen=True)
class Collection:
    """One object, as its shape reads it.

    `field` gives a field's value, and `field_or_missing` also tells one that the dump lacks from
    null. `inner` gives the contents of a collection in it.
    """

    objects: HprofObjects
    node: Ref
    field: Callable[[str], Value]
    field_or_missing: Callable[[str], Value | Missing]
    inner: Callable[[Value], Contents | None]

    def count(self, name: str | None) -> int | None:
        """Return the value of a field that is a number or an `AtomicInteger`, or else None."""
        value = self.field(name) if name else None
        value = self.objects.field(value, "value") if type(value) is Ref else value
        return self.as_count(value)

    def as_count(self, value: Value) -> int | None:
        """Return the number, but None for a 0 that redaction may have left."""
        if type(value) is not int or (self.objects.is_redacted and not value):
            return None
        return max(value, 0)

    def lacks(self, *names: str) -> bool:
        """Return whether one of these fields refers to an object that is not in the dump."""
        return any(isinstance(self.field_or_missing(name), Missing) for name in names)

    def array(self, name: str) -> tuple[int, Array]:
        """Return the node of an array field and its elements' ids; for null, 0 and none."""
        array = self.field(name)
        return (
            (array, self.objects.elements(array)) if type(array) is Ref else (0, np.zeros(0, int))
        )


class CollectionShape(Protocol):
    @property
    def needs(self) -> tuple[str | None, ...]: ...

    def read(self, own: Collection) -> Contents | None: ...


@dataclass(frozen=True)
class Slots:
    """An array: its first `size` slots, or else those that are not null. It may wrap at `head`."""

    array: str
    size: str | None = None
    head: str | None = None
    may_hold_null: bool = False

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.array, self.size, self.head

    def read(self, own: Collection) -> Contents | None:
        if own.lacks(self.array):
            return None
        array, slots = own.array(self.array)
        if head := own.count(self.head):
            slots = np.roll(slots, -head)
        if (size := own.count(self.size)) is not None:
            return own.objects.listed(array, slots[:size])
        return own.objects.listed(array, slots if self.may_hold_null else slots[slots != 0])


@dataclass(frozen=True)
class Pairs:
    """An array in which keys and values take turns: `size` of them, or else those with a key."""

    array: str
    size: str | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.array, self.size

    def read(self, own: Collection) -> Contents | None:
        if own.lacks(self.array):
            return None
        array, slots = own.array(self.array)
        pairs = slots[: len(slots) // 2 * 2].reshape(-1, 2)
        size = own.count(self.size)
        pairs = pairs[pairs[:, 0] != 0] if size is None else pairs[:size]
        return own.objects.paired(array, pairs[:, 0], array, pairs[:, 1])


@dataclass(frozen=True)
class KeysAndValues:
    """An array of keys and one of values: `size` of them, or else those with a value.

    `deleted` is a class whose static `DELETED` stands for a value that has been removed.
    """

    keys: str
    values: str
    size: str | None = None
    deleted: str | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.keys, self.values, self.size

    def read(self, own: Collection) -> Contents | None:
        if own.lacks(self.keys, self.values):
            return None
        (key_array, keys), (value_array, values) = own.array(self.keys), own.array(self.values)
        size = own.count(self.size)
        values = values[: len(keys)][:size]
        is_there = values != 0 if size is None else np.ones(len(values), bool)
        if self.deleted and type(mark := own.objects.static(self.deleted, "DELETED")) is Ref:
            is_there &= values != own.objects.graph.ids[mark]
        keys = keys[: len(values)]
        return own.objects.paired(key_array, keys[is_there], value_array, values[is_there])


@dataclass(frozen=True)
class Buckets:
    """A hash table whose slots begin chains. `key`, `value` and `next` are an entry's fields.

    `more` is a field that the class may lack: one more entry, or one more table.
    """

    table: str
    size: str | None
    key: str = "key"
    value: str = "value"
    next: str | None = "next"
    more: str | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.table, self.size

    def read(self, own: Collection) -> Contents:
        return walked(self._length(own), lambda: self._entries(own), has_keys=True)

    def _length(self, own: Collection) -> int | None:
        return own.count(self.size)

    def _entries(self, own: Collection) -> Iterator[Entry]:
        field, seen = own.objects.field_or_missing, set[int]()
        for first in self._firsts(own):
            for entry in linked_nodes(own.objects, first, self.next, seen):
                yield field(entry, self.key), field(entry, self.value)

    def _firsts(self, own: Collection) -> Iterator[Value]:
        """Yield the first entry of each chain. `more` may be an entry itself."""
        for name in filter(None, (self.table, self.more)):
            table, slots = own.array(name)
            yield from own.objects.values(table, slots[slots != 0])
            if type(table) is Ref and not own.objects.is_object_array(table):
                yield table


@dataclass(frozen=True)
class ConcurrentBuckets(Buckets):
    """A slot may hold a tree's bin, or a mark that it has moved to the next table."""

    def _length(self, own: Collection) -> int | None:
        array, cells = own.array("counterCells")
        counts = (own.objects.number(cell, "value") for cell in own.objects.values(array, cells))
        base = own.field("baseCount")
        return own.as_count(base + sum(counts)) if type(base) is int else None

    def _firsts(self, own: Collection) -> Iterator[Value]:
        for first in super()._firsts(own):
            is_entry = own.objects.field(first, self.key) is not None
            yield first if is_entry else own.objects.field(first, "first")


@dataclass(frozen=True)
class Chain:
    """Linked nodes, from the end of the path `first`. `next`, `value` and `key` are a node's.

    With `has_header` the first is no entry, and the chain may return to it. With `has_footer`
    the last is none. Unless it `may_hold_null`, a node with no value is none either.
    """

    first: tuple[str, ...]
    size: str | None
    next: str = "next"
    value: str = "item"
    key: str | None = None
    has_header: bool = False
    has_footer: bool = False
    may_hold_null: bool = True

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.first[0], self.size

    def read(self, own: Collection) -> Contents:
        return walked(own.count(self.size), lambda: self._entries(own), has_keys=bool(self.key))

    def _entries(self, own: Collection) -> Iterator[Entry]:
        field = own.objects.field_or_missing
        first = own.objects.field(own.field(self.first[0]), *self.first[1:])
        nodes = linked_nodes(own.objects, first, self.next, set())
        if self.has_footer:
            nodes = (node for node, _ in pairwise(nodes))
        for node in islice(nodes, self.has_header, None):
            if (value := field(node, self.value)) is not None or self.may_hold_null:
                key = field(node, self.key) if self.key else None
                if key or self.may_hold_null or not self.key:
                    yield key, value


@dataclass(frozen=True)
class Tree:
    """A binary tree whose nodes have `left`, `right`, `key` and `value`.

    From Scala 2.13 on, each of those names begins with an underscore.
    """

    root: str
    size: str | None
    value: str = "value"

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.root, self.size

    def read(self, own: Collection) -> Contents:
        return walked(own.count(self.size), lambda: self._entries(own), has_keys=True)

    def _entries(self, own: Collection) -> Iterator[Entry]:
        field, seen = own.objects.field_or_missing, set[int]()
        root = own.field(self.root)
        prefix = "_" if type(root) is Ref and own.objects.has_field(root, "_left") else ""
        left, right, key, value = (prefix + name for name in ("left", "right", "key", self.value))
        above = list(linked_nodes(own.objects, root, left, seen))
        while above:
            node = above.pop()
            yield field(node, key), field(node, value)
            above += linked_nodes(own.objects, own.objects.field(node, right), left, seen)


@dataclass(frozen=True)
class Segments:
    """An array of maps."""

    array: str

    @property
    def needs(self) -> tuple[str | None, ...]:
        return (self.array,)

    def read(self, own: Collection) -> Contents | None:
        parts = [
            part for each in own.objects.values(*own.array(self.array)) if (part := own.inner(each))
        ]
        return walked(
            own.as_count(sum(part.length or 0 for part in parts)),
            lambda: (entry for part in parts for entry in part.entries(0)),
            has_keys=True,
        )


@dataclass(frozen=True)
class Wrapper:
    """Another collection; or `only` the keys or the values of a map."""

    inner: str
    only: int | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return (self.inner,)

    def read(self, own: Collection) -> Contents | None:
        inner = own.inner(own.field(self.inner))
        return half_of(inner, self.only) if inner and self.only is not None else inner


@dataclass(frozen=True)
class Inline:
    """A few entries in fields. After the first, null or a bare `Object` stands for none."""

    values: tuple[str, ...]
    key: str | None = None

    @property
    def needs(self) -> tuple[str | None, ...]:
        return *self.values, self.key

    def read(self, own: Collection) -> Contents:
        values = [
            value
            for place, value in enumerate(map(own.field_or_missing, self.values))
            if not place
            or isinstance(value, Missing)
            or (type(value) is Ref and own.objects.class_name(value) != "java.lang.Object")
        ]
        key = own.field_or_missing(self.key) if self.key else None
        entries = [(key, value) for value in values]
        return Contents(len(entries), lambda skip: iter(entries[skip:]), bool(self.key))


def in_package(
    package: str, shapes: dict[str, list[CollectionShape]]
) -> dict[str, list[CollectionShape]]:
    """Return the shapes by full class name. A key may have several names, with spaces between."""
    return {package + name: own for names, own in shapes.items() for name in names.split()}


def half_of(inner: Contents, half: int) -> Contents:
    """Return a map's `KEYS` or its `VALUES`, as a list."""
    return Contents(inner.length, lambda skip: ((None, e[half]) for e in inner.entries(skip)))


def with_nulls(stored: Contents, mark: Ref) -> Contents:
    """Return the contents with null in place of `mark`, which the collection stores for it."""

    def entries(skip: int) -> Iterator[Entry]:
        for key, value in stored.entries(skip):
            yield None if key == mark else key, None if value == mark else value

    return stored._replace(entries=entries)


def walked(length: int | None, walk: Callable[[], Iterator[Entry]], has_keys: bool) -> Contents:
    """Return contents that are read by a walk from their start, whichever page is wanted."""
    return Contents(length, lambda skip: islice(walk(), skip, None), has_keys)


def linked_nodes(
    objects: HprofObjects, node: Value, link: str | None, seen: set[int]
) -> Iterator[Ref]:
    """Yield the nodes along a linked list. `seen` ends a ring, also one from damage or a race."""
    while type(node) is Ref and node not in seen:
        seen.add(node)
        yield node
        node = objects.field(node, link) if link else None
