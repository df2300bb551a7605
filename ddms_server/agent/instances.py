"""The shape of every object that is not a built-in container, number, text or bytes."""

from __future__ import annotations

import gc
import struct

from . import hprof, owned, reflect
from .hprof import ARRAY_OVERHEAD, INSTANCE, INSTANCE_OVERHEAD, INSTANCE_TAG, NO_TRACE
from .shapes import COMPANION, ITEMS, LONG_PADDING, Shape, object_array

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Container, Iterator, Sequence

    from .buffers import Buffers
    from .shapes import Traces

# Attributes past these limits are reached through `__dict__`. The limit falls as instances grow
# many, since each would carry every field that any of them has.
MOST_FIELDS = 256
MOST_FIELDS_OF_MANY = 32
FIELD_BUDGET = 10_000

_END_OF_ENTRIES = object()  # it is never in the dump, and so is written as null


class Instance(Shape):
    """Its slots and attributes are fields, and the rest is in `<items>`.

    If its class derives from a built-in container, that begins with its entries and a null.
    """

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        self._owner = owned.owner_for(kind, buffers)
        hidden_fields = self._owner.getters if self._owner else {}
        self._slots = list({**reflect.slot_getters(kind), **hidden_fields}.items())
        self._has_dict = reflect.has_dict(kind)
        self._is_inline = reflect.keeps_attributes_inline(kind)
        self._basic_size = reflect.basic_size(kind)
        self._entries_of = reflect.entries_reader(kind)
        self._structure: dict[str, None] = {}  # the slots, `__dict__` and `<items>` that were met
        self._attributes: dict[str, None] = {}
        self._inline_names: list[str] = []
        self._unseen_dicts: set[int] = set()  # objects with a dict that the collector may not show

    def add(self, instance: Any) -> Sequence[Any]:
        named, items = self._read(instance, learn=True)
        extra = self._owner.extra_bytes(instance) if self._owner else None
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
        padding = (size - INSTANCE_OVERHEAD) // 8 - len(names)
        pads = [(f"<padding {n}>", hprof.LONG) for n in range(min(padding, MOST_FIELDS))]
        return [(name, hprof.OBJECT) for name in names] + pads

    def size(self) -> int:
        companions = len(self.lengths) - self.lengths.count(0)
        instances = len(self.objects) * (INSTANCE.size + 8 * len(self.fields()))
        return instances + companions * hprof.OBJECT_ARRAY.size + 8 * sum(self.lengths)

    def records(self, present: Container[int], traces: Traces) -> Iterator[bytes]:
        names, kind, size = self._names(), id(self.kind), 8 * len(self.fields())
        pack = struct.Struct(f"{INSTANCE.format}{len(names)}Q{size - 8 * len(names)}x").pack
        absent = object()
        for instance, length in zip(self.objects, self.lengths):
            own = id(instance)
            named, items = self._read(instance, learn=False)
            ids = [
                n if n in present else 0 for n in [id(named.get(name, absent)) for name in names]
            ]
            if length:
                ids[names.index(ITEMS)] = own + COMPANION
            yield pack(INSTANCE_TAG, own, traces.get(own, NO_TRACE), kind, size, *ids)
            if length:
                yield from object_array(
                    own + COMPANION, hprof.PLAIN_ARRAY_CLASS, items, length, present
                )

    def _names(self) -> list[str]:
        most = max(MOST_FIELDS_OF_MANY, FIELD_BUDGET // max(1, len(self.objects)))
        return list(dict.fromkeys([*list(self._attributes)[:most], *self._structure]))

    def _referents(self, instance: Any) -> list[Any]:
        return reflect.referents(instance)

    def _read(self, instance: Any, learn: bool) -> tuple[dict[str, Any], list[Any]]:
        """What the object refers to: by name where there is one, and the rest."""
        found = self._referents(instance)
        if self._owner:
            found = self._owner.items(instance) + found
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
        return named, entries + [
            each for each in found if id(each) in unnamed
        ] if unnamed else entries

    def _learn(self, attributes: dict[str, Any]) -> None:
        self._structure["__dict__"] = None
        for name in attributes:
            if name not in self._attributes and len(self._attributes) < MOST_FIELDS:
                self._attributes[name] = None
                is_always_a_field = len(self._attributes) <= MOST_FIELDS_OF_MANY
                if (
                    self._is_inline
                    and is_always_a_field
                    and reflect.is_plain_attribute(self.kind, name)
                ):
                    self._inline_names.append(name)


class ThreadLocal(Instance):
    """A `threading.local`. Its items begin with each thread's attributes, which are a dict."""

    def __init__(self, kind: type, buffers: Buffers, tables: dict[int, list[Any]]) -> None:
        super().__init__(kind, buffers)
        self._tables = tables

    def _referents(self, instance: Any) -> list[Any]:
        return [*self._tables.get(id(instance), ()), *super()._referents(instance)]


def _is_stored(value: Any, read_again: Any) -> bool:
    """Whether a member that the collector does not show holds an object.

    The getter of a C number or string makes a new one each time, or returns a shared constant.
    """
    if value is not read_again or value is None or type(value) is bool:
        return False
    return type(value) is not int or value.bit_length() > 9
