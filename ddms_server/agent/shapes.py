"""How the objects of one Python type become HPROF records.

A shape meets each object twice. `add` finds what it refers to and fixes the length of its
records; `records` reads it again and keeps to that length, so the announced size holds even if
the program has changed the object since.

An object with contents of varying length has a companion array, whose id is its own plus 8.
Arrays are padded with nulls up to the size that Python allocated.
"""

from __future__ import annotations

import gc
import struct
from array import array
from collections import deque
from itertools import chain

from . import hprof, owned, reflect
from .buffers import Buffers, NativeBuffer
from .hprof import ARRAY_OVERHEAD, INSTANCE, INSTANCE_OVERHEAD, INSTANCE_TAG, NO_TRACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Container, Iterator, Sequence

COMPANION = 8
ITEMS = "<items>"
PIECE = 1 << 15  # elements read at a time from a large object

PLAIN_INT_BYTES = 32
LONGEST_PLAIN_INT = 180  # in bits; a longer one is nearer to its size with an array for its digits

# Attributes past these limits are reached through `__dict__`. The limit falls as instances grow
# many, since each would carry every field that any of them has.
MOST_FIELDS = 256
MOST_FIELDS_OF_MANY = 32
FIELD_BUDGET = 10_000


class Shape:
    def __init__(self, kind: type, buffers: Buffers) -> None:
        self.kind = kind
        self._buffers = buffers
        self.name = reflect.name_of(kind)
        self.objects: list[Any] = []
        self.lengths = array("Q")
        self._sizeof = reflect.sizer(kind)
        self._header = reflect.hidden_header_size(kind)

    def add(self, instance: Any) -> Sequence[Any]:
        """Take an object in, and return those that it refers to."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called once, after the last `add` to any shape."""

    def fields(self) -> list[tuple[str, int]]:
        """Names and HPROF types. Like `size` and `records`, it is for after `finish`."""
        return []

    def size(self) -> int:
        raise NotImplementedError

    def records(self, present: Container[int]) -> Iterator[bytes]:
        """A reference to an object whose id is not `present` becomes null."""
        raise NotImplementedError


class Collection(Shape):
    """A built-in container, as an array. A dict's keys and values take turns."""

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        self.name += "[]"

    def add(self, instance: Any) -> Sequence[Any]:
        items = self._items(instance)
        allocated = (self._sizeof(instance) + self._header - ARRAY_OVERHEAD) // 8
        self.objects.append(instance)
        self.lengths.append(max(len(items), allocated))
        return items

    def size(self) -> int:
        return len(self.objects) * hprof.OBJECT_ARRAY.size + 8 * sum(self.lengths)

    def records(self, present: Container[int]) -> Iterator[bytes]:
        for instance, length in zip(self.objects, self.lengths):
            yield from object_array(
                id(instance), id(self.kind), self._items(instance), length, present
            )

    def _items(self, instance: Any) -> list[Any]:
        if self.kind is dict:
            return list(chain.from_iterable(instance.items()))
        items = gc.get_referents(instance)  # which passes over slots that are not filled yet
        if self.kind is list or self.kind is tuple:
            items.reverse()
        elif items and items[0] is self.kind:
            del items[0]
        return items


class SharedBuffer(Shape):
    """A `NativeBuffer`, as an array of nulls. Its size depends on all the others."""

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        self.name += "[]"

    def add(self, instance: Any) -> Sequence[Any]:
        self.objects.append(instance)
        return ()

    def finish(self) -> None:
        for size in self._buffers.sizes(self.objects):
            self.lengths.append(max(0, size - ARRAY_OVERHEAD) // 8)

    def size(self) -> int:
        return len(self.objects) * hprof.OBJECT_ARRAY.size + 8 * sum(self.lengths)

    def records(self, present: Container[int]) -> Iterator[bytes]:
        for instance, length in zip(self.objects, self.lengths):
            yield from object_array(id(instance), id(self.kind), [], length, present)


class Number(Shape):
    """A float, or an int. One too large for 64 bits has the value 0, and nulls for its digits."""

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        self._digit_words: dict[int, int] = {}  # by the id of each large int

    def add(self, instance: Any) -> Sequence[Any]:
        self.objects.append(instance)
        if self.kind is int and instance.bit_length() > LONGEST_PLAIN_INT:
            beyond = self._sizeof(instance) - PLAIN_INT_BYTES - ARRAY_OVERHEAD
            self._digit_words[id(instance)] = max(0, beyond // 8)
        return ()

    def fields(self) -> list[tuple[str, int]]:
        if self.kind is float:
            return [("value", hprof.DOUBLE)]
        return [("value", hprof.LONG), ("<digits>", hprof.OBJECT)]

    def size(self) -> int:
        digits = sum(hprof.OBJECT_ARRAY.size + 8 * words for words in self._digit_words.values())
        return len(self.objects) * (INSTANCE.size + 8 * len(self.fields())) + digits

    def records(self, present: Container[int]) -> Iterator[bytes]:
        layout = struct.Struct(INSTANCE.format + ("d" if self.kind is float else "qQ"))
        kind, size = id(self.kind), layout.size - INSTANCE.size
        for number in self.objects:
            own = id(number)
            if self.kind is float:
                yield layout.pack(INSTANCE_TAG, own, NO_TRACE, kind, size, number)
            elif own in self._digit_words:
                digits, words = own + COMPANION, self._digit_words[own]
                yield layout.pack(INSTANCE_TAG, own, NO_TRACE, kind, size, 0, digits)
                yield from object_array(digits, hprof.PLAIN_ARRAY_CLASS, [], words, present)
            else:
                value = number if number.bit_length() < 64 else 0
                yield layout.pack(INSTANCE_TAG, own, NO_TRACE, kind, size, value, 0)


class Contents(Shape):
    """Text or bytes: an instance whose `value` is a byte[], or a char[] for text beyond ASCII."""

    _LAYOUT = struct.Struct(INSTANCE.format + "Q" + hprof.PRIMITIVE_ARRAY.format[1:])

    def add(self, instance: Any) -> Sequence[Any]:
        self.objects.append(instance)
        if self._is_wide(instance):
            self.lengths.append(sum(map(len, self._pieces(instance, 0))))
        else:
            self.lengths.append(len(instance))
        return ()

    def fields(self) -> list[tuple[str, int]]:
        return [("value", hprof.OBJECT)]

    def size(self) -> int:
        return len(self.objects) * self._LAYOUT.size + sum(self.lengths)

    def records(self, present: Container[int]) -> Iterator[bytes]:
        pack, kind, tag = self._LAYOUT.pack, id(self.kind), hprof.PRIMITIVE_ARRAY_TAG
        for instance, length in zip(self.objects, self.lengths):
            own = id(instance)
            value = own + COMPANION
            count, element = (
                (length // 2, hprof.CHAR) if self._is_wide(instance) else (length, hprof.BYTE)
            )
            yield pack(
                INSTANCE_TAG, own, NO_TRACE, kind, 8, value, tag, value, NO_TRACE, count, element
            )
            yield from self._pieces(instance, length)

    def _is_wide(self, instance: Any) -> bool:
        return self.kind is str and not instance.isascii()

    def _pieces(self, instance: Any, length: int) -> Iterator[bytes]:
        if self.kind is str:
            encoding = "ascii" if instance.isascii() else "utf-16-be"
            for start in range(0, len(instance), PIECE):
                yield instance[start : start + PIECE].encode(encoding, "surrogatepass")
        else:  # slices, since a memoryview would stop the program from resizing a bytearray
            for start in range(0, length, PIECE):
                count = min(PIECE, length - start)
                yield instance[start : start + count].ljust(count, b"\0")


class Instance(Shape):
    """Any other object: its slots and attributes are fields, and the rest is in `<items>`."""

    def __init__(self, kind: type, buffers: Buffers) -> None:
        super().__init__(kind, buffers)
        self._owner = owned.owner_for(kind, buffers)
        hidden_fields = self._owner.getters if self._owner else {}
        self._slots = list({**reflect.slot_getters(kind), **hidden_fields}.items())
        self._has_dict = reflect.has_dict(kind)
        self._is_inline = reflect.keeps_attributes_inline(kind)
        self._basic_size = reflect.basic_size(kind)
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
        self.objects.append(instance)
        self.lengths.append(length)
        return [*named.values(), *items]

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

    def records(self, present: Container[int]) -> Iterator[bytes]:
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
            yield pack(INSTANCE_TAG, own, NO_TRACE, kind, size, *ids)
            if length:
                yield from object_array(
                    own + COMPANION, hprof.PLAIN_ARRAY_CLASS, items, length, present
                )

    def _names(self) -> list[str]:
        most = max(MOST_FIELDS_OF_MANY, FIELD_BUDGET // max(1, len(self.objects)))
        return list(dict.fromkeys([*list(self._attributes)[:most], *self._structure]))

    def _read(self, instance: Any, learn: bool) -> tuple[dict[str, Any], list[Any]]:
        """What the object refers to: by name where there is one, and the rest."""
        found = reflect.referents(instance)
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
        return named, [each for each in found if id(each) in unnamed] if unnamed else []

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


_BUILT_IN: dict[int, type[Shape]] = {
    **dict.fromkeys(map(id, (list, tuple, dict, set, frozenset, deque)), Collection),
    **dict.fromkeys(map(id, (int, float)), Number),
    **dict.fromkeys(map(id, (str, bytes, bytearray)), Contents),
    id(NativeBuffer): SharedBuffer,
}


def shape_of(kind: type, buffers: Buffers) -> Shape:
    return _BUILT_IN.get(id(kind), Instance)(kind, buffers)


def _is_stored(value: Any, read_again: Any) -> bool:
    """Whether a member that the collector does not show holds an object.

    The getter of a C number or string makes a new one each time, or returns a shared constant.
    """
    if value is not read_again or value is None or type(value) is bool:
        return False
    return type(value) is not int or value.bit_length() > 9


def object_array(
    own: int, kind: int, items: list[Any], length: int, present: Container[int]
) -> Iterator[bytes]:
    yield hprof.OBJECT_ARRAY.pack(hprof.OBJECT_ARRAY_TAG, own, NO_TRACE, length, kind)
    for start in range(0, length, PIECE):
        count = min(PIECE, length - start)
        ids = [n if n in present else 0 for n in map(id, items[start : start + count])]
        yield struct.pack(f">{len(ids)}Q", *ids).ljust(8 * count, b"\0")
