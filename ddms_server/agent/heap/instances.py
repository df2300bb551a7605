"""The shape of every object that is not a built-in container, number, text or bytes."""

from __future__ import annotations

import gc
import struct
from _weakref import ReferenceType
from itertools import chain, repeat
from operator import is_

from ..interpreter import reflect
from . import encoding, owned, values
from .encoding import ARRAY_OVERHEAD, INSTANCE, INSTANCE_OVERHEAD, INSTANCE_TAG, NO_TRACE
from .shapes import COMPANION, ITEMS, LONG_PADDING, Shape, instance_records, object_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Iterator

    from .buffers import Buffers
    from .presence import Presence
    from .shapes import Traces

# Attributes past these limits are reached through `__dict__`. The limit falls as instances grow
# many, since each would carry every field that any of them has.
MOST_FIELDS = 256
MOST_FIELDS_OF_MANY = 32
FIELD_BUDGET = 10_000
LEAST_ALIKE = 8  # fewer objects are quicker read one by one

_END_OF_ENTRIES = object()  # it is never in the dump, and so is written as null


class Instance(Shape):
    """An ordinary object. Its slots and attributes are fields, and the rest is in `<items>`.

    If its class derives from a built-in container, that begins with its entries and a null.
    """

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        self._owned = owned.reader_for(kind, buffers)
        self._value = values.reader_for(kind)
        hidden_fields = self._owned.getters if self._owned else {}
        self._slots = list({**reflect.slot_getters(kind), **hidden_fields}.items())
        self._has_dict = reflect.has_dict(kind)
        self._is_inline = reflect.keeps_attributes_inline(kind)
        self._basic_size = reflect.basic_size(kind)
        self._entries_of = reflect.entries_reader(kind)
        self._structure: dict[str, None] = {}  # the slots, `__dict__` and `<items>` that were met
        self._attributes: dict[str, None] = {}
        self._inline_names: list[str] = []
        self._unseen_dicts: set[int] = set()  # objects with a dict that the collector may not show
        # Only a class of plain Python has nothing that the collector does not show.
        self._may_be_alike = not any(map(reflect.is_written_in_c, reflect.bases(kind)[:-1]))

    def add(self, batch: list[Any]) -> Iterable[Any]:
        columns = self._read_alike(batch)
        if columns is None:
            return [each for instance in batch for each in self._add_one(instance)]
        self._structure.update((name, None) for name, _ in self._slots)
        self.objects += batch
        self.lengths.extend(repeat(0, len(batch)))
        return chain.from_iterable(columns.values())

    def _add_one(self, instance: Any) -> list[Any]:
        named, items = self._read(instance, learn=True)
        extra = self._owned.extra_bytes(instance) if self._owned else None
        if extra is None:
            extra = self._sizeof(instance) - self._basic_size
        length = max(len(items), (extra - ARRAY_OVERHEAD) // 8)
        if length:
            self._structure[ITEMS] = None
            if length - len(items) > LONG_PADDING:
                self.long_paddings[len(self.lengths)] = length - max(len(items), 1)
        self.objects.append(instance)
        self.lengths.append(length)
        return [*named.values(), *(each for each in items if each is not _END_OF_ENTRIES)]

    def fields(self) -> list[tuple[str, int]]:
        names = self._names()
        size = self._header + self._basic_size + 8 * len(self._inline_names)
        numbers = [(f"<value {n}>", encoding.LONG) for n in range(self._number_count())]
        padding = (size - INSTANCE_OVERHEAD) // 8 - len(names) - len(numbers)
        pads = [(f"<padding {n}>", encoding.LONG) for n in range(min(padding, MOST_FIELDS))]
        return [(name, encoding.OBJECT) for name in names] + numbers + pads

    def size(self) -> int:
        companions = len(self.lengths) - self.lengths.count(0)
        instances = len(self.objects) * (INSTANCE.size + 8 * len(self.fields()))
        return instances + companions * encoding.OBJECT_ARRAY.size + 8 * sum(self.lengths)

    def records(self, present: Presence, traces: Traces) -> Iterator[bytes]:
        names = self._names()
        words = len(names) + self._number_count()
        padding = 8 * (len(self.fields()) - words)
        layout = struct.Struct(f"{INSTANCE.format}{words}Q{padding}x")
        for batch, lengths in self._batches():
            columns = None if any(lengths) else self._read_alike(batch)
            if columns is None:
                yield from self._records_one_by_one(zip(batch, lengths), layout, present, traces)
                continue
            by_field = [
                present.references_to(columns[name]) if name in columns else [0] * len(batch)
                for name in names
            ]
            if self._value:
                by_field += map(list, zip(*map(self._value.words, batch)))
            yield instance_records(layout, self.kind, batch, traces, by_field)

    def _records_one_by_one(
        self,
        with_lengths: Iterable[tuple[Any, int]],
        layout: struct.Struct,
        present: Presence,
        traces: Traces,
    ) -> Iterator[bytes]:
        names, kind, size = self._names(), id(self.kind), layout.size - INSTANCE.size
        absent = object()
        for instance, length in with_lengths:
            own = id(instance)
            named, items = self._read(instance, learn=False)
            if len(items) > length and not self._entries_of:  # as a call's frame object, made by us
                items = [each for each in items if id(each) in present]
            ids = present.references_to([named.get(name, absent) for name in names])
            if length:
                ids[names.index(ITEMS)] = own + COMPANION
            if self._value:
                ids += self._value.words(instance)
            yield layout.pack(INSTANCE_TAG, own, traces.get(own, NO_TRACE), kind, size, *ids)
            if length:
                yield from object_array(
                    own + COMPANION, encoding.PLAIN_ARRAY_CLASS, items, length, present
                )

    def _names(self) -> list[str]:
        most = max(MOST_FIELDS_OF_MANY, FIELD_BUDGET // max(1, len(self.objects)))
        return list(dict.fromkeys([*list(self._attributes)[:most], *self._structure]))

    def _number_count(self) -> int:
        return self._value.FIELD_COUNT if self._value else 0

    def _referents(self, instance: Any) -> list[Any]:
        return reflect.referents(instance)

    def _read_alike(self, batch: list[Any]) -> dict[str, list[Any]] | None:
        """Return each field's values, or None unless every object has just the known fields.

        That is so for most objects, and several times quicker than `_read`. It is proved by the
        collector, which must show just these values, and then the class, for each in turn.
        """
        if len(batch) < LEAST_ALIKE or not self._may_be_alike:
            return None
        if not self._unseen_dicts.isdisjoint(map(id, batch)):
            return None
        try:
            columns = {name: list(map(get, batch)) for name, get in self._slots}
            for name in self._inline_names:
                columns[name] = list(map(object.__getattribute__, batch, repeat(name)))
        except (AttributeError, ValueError, TypeError):  # one is empty
            return None
        expected = list(chain.from_iterable(zip(*columns.values(), [self.kind] * len(batch))))
        found = gc.get_referents(*batch)
        is_same = len(found) == len(expected) and all(map(is_, found, expected))
        return columns if is_same else None

    def _read(self, instance: Any, learn: bool) -> tuple[dict[str, Any], list[Any]]:
        """Return what the object refers to: a dict of what has a name, and a list of the rest."""
        found = self._referents(instance)
        if self._owned:
            found = self._owned.items(instance) + found
        held = set(map(id, found))
        named = {}
        for name, get in self._slots:
            try:
                value = get(instance)
            except (AttributeError, ValueError, TypeError):  # it is empty
                continue
            if id(value) in held or _is_stored(value, get(instance)):
                named[name] = value
                if learn:
                    self._structure[name] = None
        for name in self._inline_names:
            try:
                value = object.__getattribute__(instance, name)
            except AttributeError:
                continue
            if id(value) in held:
                named[name] = value
        unnamed = held.difference(map(id, named.values()), (id(self.kind),))
        # The collector shows nothing of a type without its support, or of a started greenlet.
        may_have_attributes = self._has_dict and (unnamed or not gc.is_tracked(instance))
        if may_have_attributes or id(instance) in self._unseen_dicts:
            # Only now is the dict asked for, so most instances never get one.
            table = reflect.instance_dict(instance)
            if dict.__len__(table) or id(table) in held:
                attributes = reflect.named_items(table)
                named = {**attributes, **named, "__dict__": table}
                unnamed.difference_update(map(id, attributes.values()), (id(table),))
                if learn:
                    self._learn(attributes)
                    if id(table) not in held:
                        self._unseen_dicts.add(id(instance))
        entries = []
        if self._entries_of:
            entries = [*self._entries_of(instance), _END_OF_ENTRIES]
            unnamed.difference_update(map(id, entries))
        if unnamed:
            entries += [each for each in found if id(each) in unnamed]
        return named, entries

    def _learn(self, attributes: dict[str, Any]) -> None:
        self._structure["__dict__"] = None
        for name in attributes:
            if name not in self._attributes and len(self._attributes) < MOST_FIELDS:
                self._attributes[name] = None
                is_always_a_field = len(self._attributes) <= MOST_FIELDS_OF_MANY
                is_inline_field = self._is_inline and is_always_a_field
                if is_inline_field and reflect.is_plain_attribute(self.kind, name):
                    self._inline_names.append(name)


class ThreadLocal(Instance):
    """A `threading.local`. Its items begin with each thread's attributes, which are a dict."""

    def __init__(self, kind: type, buffers: Buffers, tables: dict[int, list[Any]]) -> None:
        super().__init__(kind, buffers)
        self._tables = tables

    def _referents(self, instance: Any) -> list[Any]:
        return [*self._tables.get(id(instance), ()), *super()._referents(instance)]


class WeakReference(Instance):
    """A `weakref.ref`. Its referent's id is written as a number, so that no reader follows it."""

    _REFERENT = "<referent id>"

    def fields(self) -> list[tuple[str, int]]:
        return [
            (name, encoding.LONG if name == self._REFERENT else code)
            for name, code in super().fields()
        ]

    def _read(self, instance: Any, learn: bool) -> tuple[dict[str, Any], list[Any]]:
        named, items = super()._read(instance, learn)
        if learn:  # the walk would take in whatever is returned
            self._structure[self._REFERENT] = None
            return named, items
        referent = ReferenceType.__call__(instance)
        if referent is not None:
            named[self._REFERENT] = referent
        return named, items


def _is_stored(value: Any, read_again: Any) -> bool:
    """Return whether a member that the collector does not show holds an object.

    The getter of a C number or string makes a new one each time, or returns a shared constant.
    """
    if value is not read_again or value is None or type(value) is bool:
        return False
    return type(value) is not int or value.bit_length() > 9
