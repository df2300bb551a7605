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

from . import hprof, reflect
from .buffers import Buffers, NativeBuffer
from .hprof import ARRAY_OVERHEAD, INSTANCE, INSTANCE_TAG, NO_TRACE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Container, Dict, Iterator, Sequence

    Traces = Dict[int, int]

COMPANION = 8
ITEMS = "<items>"
PIECE = 1 << 15  # elements read at a time from a large object

LONG_PADDING = 128  # in words
TOO_LARGE = -(2**63)
PLAIN_INT_BYTES = 32
LONGEST_PLAIN_INT = 180  # in bits; a longer one is nearer to its size with an array for its digits


class Shape:
    def __init__(self, kind: type, buffers: Buffers) -> None:
        self.kind = kind
        self._buffers = buffers
        self.name = reflect.name_of(kind)
        self.objects: list[Any] = []
        self.lengths = array("Q")
        self.long_paddings: dict[int, int] = {}  # how many of `lengths` are nulls, by index
        self._sizeof = reflect.sizer(kind)
        self._header = reflect.hidden_header_size(kind)

    def add(self, instance: Any) -> Sequence[Any]:
        """Take an object in, and return those that it refers to."""
        raise NotImplementedError

    def finish(self) -> None:
        """Called once, after the last `add` to any shape."""

    def cut_paddings(self, share: float) -> int:
        """Leave out at least this share of each long padding. Returns the bytes left out."""
        cuts = {at: min(nulls, int(nulls * share) + 1) for at, nulls in self.long_paddings.items()}
        for at, cut in cuts.items():
            self.lengths[at] -= cut
        return 8 * sum(cuts.values())

    def fields(self) -> list[tuple[str, int]]:
        """Names and HPROF types. Like `size` and `records`, it is for after `finish`."""
        return []

    def size(self) -> int:
        raise NotImplementedError

    def records(self, present: Container[int], traces: Traces) -> Iterator[bytes]:
        """A reference to an object whose id is not `present` becomes null.

        `traces` has the serial of the stack that allocated an object, by its id.
        """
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

    def records(self, present: Container[int], traces: Traces) -> Iterator[bytes]:
        for instance, length in zip(self.objects, self.lengths):
            own, items = id(instance), self._items(instance)
            trace = traces.get(own, NO_TRACE)
            yield from object_array(own, id(self.kind), items, length, present, trace)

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
            length = max(0, size - ARRAY_OVERHEAD) // 8
            if length > LONG_PADDING:
                self.long_paddings[len(self.lengths)] = length
            self.lengths.append(length)

    def size(self) -> int:
        return len(self.objects) * hprof.OBJECT_ARRAY.size + 8 * sum(self.lengths)

    def records(self, present: Container[int], traces: Traces) -> Iterator[bytes]:
        for instance, length in zip(self.objects, self.lengths):
            yield from object_array(id(instance), id(self.kind), [], length, present)


class Number(Shape):
    """A float, or an int. One too large for 64 bits is `TOO_LARGE`, with nulls for its digits."""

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

    def records(self, present: Container[int], traces: Traces) -> Iterator[bytes]:
        layout = struct.Struct(INSTANCE.format + ("d" if self.kind is float else "qQ"))
        kind, size = id(self.kind), layout.size - INSTANCE.size
        for number in self.objects:
            own = id(number)
            trace = traces.get(own, NO_TRACE)
            if self.kind is float:
                yield layout.pack(INSTANCE_TAG, own, trace, kind, size, number)
            elif own in self._digit_words:
                digits, words = own + COMPANION, self._digit_words[own]
                yield layout.pack(INSTANCE_TAG, own, trace, kind, size, TOO_LARGE, digits)
                yield from object_array(digits, hprof.PLAIN_ARRAY_CLASS, [], words, present)
            else:
                value = number if number.bit_length() < 64 else TOO_LARGE
                yield layout.pack(INSTANCE_TAG, own, trace, kind, size, value, 0)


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

    def records(self, present: Container[int], traces: Traces) -> Iterator[bytes]:
        pack, kind, tag = self._LAYOUT.pack, id(self.kind), hprof.PRIMITIVE_ARRAY_TAG
        for instance, length in zip(self.objects, self.lengths):
            own = id(instance)
            value, trace = own + COMPANION, traces.get(own, NO_TRACE)
            count, element = (
                (length // 2, hprof.CHAR) if self._is_wide(instance) else (length, hprof.BYTE)
            )
            yield pack(
                INSTANCE_TAG, own, trace, kind, 8, value, tag, value, NO_TRACE, count, element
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


# By the id of the type. Any other type has the shape `instances.Instance`.
BUILT_IN_SHAPES: dict[int, type[Shape]] = {
    **dict.fromkeys(map(id, (list, tuple, dict, set, frozenset, deque)), Collection),
    **dict.fromkeys(map(id, (int, float)), Number),
    **dict.fromkeys(map(id, (str, bytes, bytearray)), Contents),
    id(NativeBuffer): SharedBuffer,
}


def object_array(
    own: int,
    kind: int,
    items: list[Any],
    length: int,
    present: Container[int],
    trace: int = NO_TRACE,
) -> Iterator[bytes]:
    yield hprof.OBJECT_ARRAY.pack(hprof.OBJECT_ARRAY_TAG, own, trace, length, kind)
    for start in range(0, length, PIECE):
        count = min(PIECE, length - start)
        ids = [n if n in present else 0 for n in map(id, items[start : start + count])]
        yield struct.pack(f">{len(ids)}Q", *ids).ljust(8 * count, b"\0")
