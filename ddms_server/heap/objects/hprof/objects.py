"""The objects of an HPROF dump, as its records have them."""

import struct
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.offsets import BODY_AT, ELEMENTS_AT, LENGTH_AT
from ddms_server.heap.index.index import Index
from ddms_server.heap.index.tables import HprofTables
from ddms_server.heap.objects.hprof.classes import DeclaredClasses, Slot
from ddms_server.heap.objects.hprof.stacks import StackReader
from ddms_server.heap.objects.interface import (
    Blanked,
    Contents,
    Entry,
    Field,
    LiveThread,
    Missing,
    Objects,
    Ref,
    StackFrame,
    Unrecorded,
    Value,
)
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.class_names import classes_meant
from protocol.redaction import Mark, read_hprof_mark

BOXED_FLAG = "java.lang.Boolean"  # the only flag that redaction blanks

_COUNT = struct.Struct(">I")
_TIME = slice(23, 31)  # in the header
_VALUES_AT_ONCE = 1024  # so that the first page of a huge array does not convert all of it
# HotSpot puts this frame on top of the thread whose failure caused the dump.
_OUT_OF_MEMORY_FRAME = "java.lang.OutOfMemoryError.<init>"


class HprofObjects(Objects):
    def __init__(self, index: Index) -> None:
        super().__init__(index)
        tables = index.tables
        assert isinstance(tables, HprofTables)
        self._data = index.dump.data.data
        self.tables = tables
        self.classes = DeclaredClasses(self.graph.kind_names, self.namesakes, tables, self._data)
        self.mark = read_hprof_mark(self._data) or Mark()
        self._offsets, self._ids = tables.offsets.data, self.graph.ids.data
        assert index.stacks
        self.stacks = index.stacks
        self.stack_reader = StackReader(self._data, self.stacks, self.classes)
        self._instances: dict[str, Array] = {}
        # Each thread has a trace, and one more stands for none.
        self.is_traced = len(self.stacks.trace_serials) > len(self.stacks.serials) + 1
        # From the start of a record: to an array's length, and to the contents of each kind.
        self._length_at = int(LENGTH_AT[tables.width])
        self._body_at = int(BODY_AT[tables.width])
        self._primitives_at = int(ELEMENTS_AT[tables.width])
        self._array_types = {code: np.dtype(f">{f}") for code, f in self.classes.formats.items()}

    @property
    def time_ms(self) -> int:
        """Return when the dump was taken, since 1970."""
        return int.from_bytes(self._data[_TIME])

    def node_of(self, object_id: int) -> Ref | None:
        wanted = object_id - 2**64 if object_id >= 2**63 else object_id
        if not wanted:
            return None
        node = bisect_left(self._ids, wanted)
        return Ref(node) if node < len(self._ids) and self._ids[node] == wanted else None

    def label(self, node: int) -> str:
        if not self.is_class(node):
            return self.class_name(node)
        return class_label(self.classes.names[self.class_at(node)])

    def edge_name(self, node: int, target: int) -> str:
        if node == self.graph.root:
            roots, at = self.tables.root_nodes, self.tables.root_nodes.searchsorted(target)
            is_listed = at < len(roots) and roots[at] == target
            return tags.ROOTS[self.tables.root_tags[at]][0] if is_listed else "unknown"
        if self.is_object_array(node):
            wanted = self._ids[target]
            found = where(self.elements(node), lambda ids: ids == wanted)
            return self._element_name(node, int(found[0])) if len(found) else "<class>"
        own = [f for f in self._stored_fields(node) if type(f.value) is Ref and f.value == target]
        return min(own, key=lambda field: field.is_weak).name if own else "<class>"

    def named(self, name: str) -> Array:
        names = self.classes.names
        meant = classes_meant(name.removeprefix("class "), names)
        nodes = (self.class_object(kind) for each in meant for kind in self.classes.named(each))
        return np.array(sorted({node for node in nodes if node is not None}), np.int64)

    def fields(self, node: int) -> list[Field]:
        stored = self._stored_fields(node)
        if not self.is_redacted:
            return stored
        is_box = self.class_name(node) == BOXED_FLAG
        return [
            Field(field.name, None, is_blanked=True) if _is_blank(field.value, is_box) else field
            for field in stored
        ]

    def contents(self, node: int) -> Contents | None:
        is_array = self._data[self._offsets[node]] in (tags.OBJECT_ARRAY, tags.PRIMITIVE_ARRAY)
        if not is_array:
            return None
        elements = self.elements(node)
        is_rounded = self.is_rounded(self._kinds[node], len(elements))
        return None if is_rounded else self.listed(node, elements)

    def entry_count(self, node: int) -> int | None:
        """Return a collection's length. Of a bare array, count only the objects that it has."""
        if self._data[self._offsets[node]] == tags.PRIMITIVE_ARRAY:
            return None
        if not (contents := self.contents(node)):
            return None
        if self.is_object_array(node) and contents.length == len(self.elements(node)):
            return int(np.count_nonzero(self.elements(node)))
        return contents.length

    def is_rounded(self, kind: int, length: Any) -> Any:
        """Return whether redaction may have changed an array's length; or which, for many."""
        may_be_text = self.is_redacted and kind in (tags.BYTE, tags.CHAR)
        return may_be_text & (length <= tags.LONGEST_ROUNDED)

    def is_weak(self, source: int, target: int) -> bool:
        return True

    def with_subclasses(self, kinds: list[int], name: str) -> list[int]:
        return self.classes.with_subclasses(kinds)

    def roots(self) -> tuple[Array, list[str]]:
        return self.tables.root_nodes, [
            tags.ROOTS[tag][0] for tag in self.tables.root_tags.tolist()
        ]

    def threads(self) -> list[LiveThread]:
        found = []
        for thread, number in enumerate(self.stacks.thread_nodes.tolist()):
            top = [frame.function for frame in self.stack_reader.stack(thread)[:1]]
            found.append(
                LiveThread(
                    Ref(number) if number >= 0 else None,
                    self.name_of_thread(thread),
                    int(self.index.thread_shares.by_thread[thread]),
                    top == [_OUT_OF_MEMORY_FRAME],
                    partial(self._frames, thread),
                )
            )
        return found

    def name_of_thread(self, thread: int) -> str:
        """Return the name of the thread that has this number in `Stacks`."""
        node, serial = int(self.stacks.thread_nodes[thread]), int(self.stacks.serials[thread])
        if self.is_redacted:
            name = self.mark.thread_names.get(serial)
        else:
            name = self.thread_name(Ref(node)) if node >= 0 else None
        return f"thread {serial}" if name is None else name

    def allocation_stack(self, node: int) -> list[StackFrame]:
        [serial] = _COUNT.unpack_from(self._data, self._offsets[node] + 1 + self.tables.width)
        return self.stack_reader.trace(serial)

    def is_class(self, node: int) -> bool:
        return self._kinds[node] == tags.CLASS_KIND

    def is_object_array(self, node: int) -> bool:
        return self._data[self._offsets[node]] == tags.OBJECT_ARRAY

    def class_at(self, node: int) -> int:
        """Return the kind that a class object stands for."""
        return self.classes.with_id(self._ids[node])

    def class_object(self, kind: int) -> Ref | None:
        return self.node_of(self.classes.id_of(kind))

    def instances_of(self, class_name: str) -> Iterator[Ref]:
        """Return the objects of a class and its subclasses. The first call scans a column."""
        if class_name not in self._instances:
            self._instances[class_name] = self.graph.nodes_of(self.classes.family(class_name))
        return map(Ref, self._instances[class_name].tolist())

    def is_instance(self, node: Value, class_name: str) -> bool:
        lineage = self.classes.lineage(self._kinds[node]) if type(node) is Ref else []
        return any(self.classes.names[kind] == class_name for kind in lineage)

    def has_field(self, node: int, name: str) -> bool:
        return name in self.classes.slots_by_name(self._kinds[node])

    def field(self, holder: Value, *names: str) -> Value:
        """Return the value at the end of a chain of fields, weak or not; None if one is missing."""
        for name in names:
            if type(holder) is not Ref:
                return None
            slot = self.classes.slots_by_name(self._kinds[holder]).get(name)
            holder = self._value(slot.code, self._stored(holder, slot)) if slot else None
        return holder

    def field_or_missing(self, holder: Value, name: str) -> Value | Missing:
        """Return a field's value, or `Missing` if it refers to an object that the dump lacks."""
        if type(holder) is not Ref:
            return None
        slot = self.classes.slots_by_name(self._kinds[holder]).get(name)
        return self._value_or_missing(slot.code, self._stored(holder, slot)) if slot else None

    def number(self, holder: Value, *names: str) -> int:
        """Return what `field` does, but 0 for whatever is not a whole number."""
        value = self.field(holder, *names)
        return value if type(value) is int else 0

    def static(self, class_name: str, name: str) -> Value:
        for kind in reversed(self.classes.named(class_name)):
            if static := self.classes.declared(kind).statics.get(name):
                return self._value(*static)
        return None

    def elements(self, array: int) -> Array:
        """Return an array's numbers or ids, with no copy. Of anything else there are none."""
        at = self._offsets[array]
        if self._data[at] == tags.OBJECT_ARRAY:
            code, start = tags.REFERENCE, at + self._body_at
        elif self._data[at] == tags.PRIMITIVE_ARRAY:
            code, start = self._kinds[array], at + self._primitives_at
        else:
            return np.zeros(0, np.int8)
        [length] = _COUNT.unpack_from(self._data, at + self._length_at)
        return np.frombuffer(self._data, self._array_types[code], length, start)

    def values(self, array: int, stored: Array) -> Iterator[Value]:
        """Yield the values of some of an array's `elements`."""
        code = self._element_code(array)
        return (self._value(code, each) for each in _as_numbers(stored))

    def entries_in(self, array: int, stored: Array) -> Iterator[Value | Unrecorded]:
        """Yield the same, with a mark for each value that was redacted or is missing."""
        if self.is_redacted and not self.is_object_array(array):
            return repeat(Blanked(), len(stored))
        code = self._element_code(array)
        return (self._value_or_missing(code, each) for each in _as_numbers(stored))

    def listed(self, array: int, stored: Array) -> Contents:
        """Return some of an array's `elements`, as a list."""
        return Contents(
            len(stored), lambda skip: zip(repeat(None), self.entries_in(array, stored[skip:]))
        )

    def paired(self, key_array: int, keys: Array, value_array: int, values: Array) -> Contents:
        """Return some of the `elements` of two arrays, or of one, as a map."""

        def entries(skip: int) -> Iterator[Entry]:
            their_keys = self.entries_in(key_array, keys[skip:])
            return zip(their_keys, self.entries_in(value_array, values[skip:]), strict=False)

        def key_of(node: int) -> Value | Unrecorded:
            found = np.flatnonzero(values[: len(keys)] == self._ids[node])
            return next(self.entries_in(key_array, keys[found[:1]]), None)

        return Contents(min(len(keys), len(values)), entries, has_keys=True, key_of=key_of)

    def characters(
        self,
        array: Value,
        most: int,
        encoding: str = "latin-1",
        start: int = 0,
        count: int | None = None,
    ) -> str:
        """Return up to `most` of a `char[]`, or of a `byte[]` that has text in this encoding.

        `start` and `count` bound the text as Java does, for which an emoji is two characters.
        """
        count = 2 * most if count is None else min(count, 2 * most)
        if type(array) is not Ref or self._kinds[array] not in (tags.CHAR, tags.BYTE):
            return ""
        if self._kinds[array] == tags.CHAR:
            encoding = "utf-16-be"
        elif encoding.startswith("utf-16"):
            start, count = 2 * start, 2 * count
        part = self.elements(array)[max(start, 0) :][: max(count, 0)]
        return part.tobytes().decode(encoding, errors="replace")[:most]

    @abstractmethod
    def is_collection(self, kind: int) -> bool:
        """Return whether a kind's objects have `contents` that are objects."""

    @abstractmethod
    def origin_of(self, kind: int) -> Origin: ...

    @abstractmethod
    def thread_name(self, thread: Ref) -> str | None: ...

    def _frames(self, thread: int) -> list[StackFrame]:
        return self.stack_reader.frames(thread, self.index.thread_shares.by_local)

    def _element_code(self, array: int) -> int:
        return tags.REFERENCE if self.is_object_array(array) else self._kinds[array]

    def _element_name(self, array: int, index: int) -> str:
        return f"[{index}]"

    def _stored_fields(self, node: int) -> list[Field]:
        """Return an instance's fields, or what a class object holds."""
        kind = self._kinds[node]
        if kind != tags.CLASS_KIND:
            return [
                self._field(
                    slot.name,
                    slot.code,
                    self._stored(node, slot),
                    is_weak=slot[:2] in tags.WEAK_FIELDS,
                )
                for slot in self.classes.slots(kind)
            ]
        lineage = self.classes.lineage(self.class_at(node))
        declared = self.classes.declared(lineage[0])
        return [
            *(self._field(name, *static) for name, static in declared.statics.items()),
            Field("<superclass>", self.class_object(lineage[1]) if lineage[1:] else None),
            self._field("<loader>", tags.REFERENCE, declared.loader),
        ]

    def _field(self, name: str, code: int, stored: Any, *, is_weak: bool = False) -> Field:
        value = self._value_or_missing(code, stored)
        if isinstance(value, Missing):
            return Field(name, None, is_weak, is_missing=True)
        return Field(name, value, is_weak)

    def _stored(self, node: int, slot: Slot) -> Any:
        """Return a field's number or id, or None if a damaged record is too short to have it."""
        at = self._offsets[node]
        body = at + self._body_at
        if self._data[at] != tags.INSTANCE:
            return None
        if slot.offset + slot.form.size > _COUNT.unpack_from(self._data, body - _COUNT.size)[0]:
            return None
        return slot.form.unpack_from(self._data, body + slot.offset)[0]

    def _value_or_missing(self, code: int, stored: Any) -> Value | Missing:
        value = self._value(code, stored)
        return Missing() if value is None and stored != 0 else value

    def _value(self, code: int, stored: Any) -> Value:
        if stored is None:
            return None
        if code == tags.REFERENCE:
            return self.node_of(stored)
        if code == tags.FLOAT:  # with the digits that it has, not those of a double
            return float(str(np.float32(stored)))
        return character(stored) if code == tags.CHAR else stored


def _as_numbers(stored: Array) -> Iterator[Any]:
    for start in range(0, len(stored), _VALUES_AT_ONCE):
        yield from stored[start : start + _VALUES_AT_ONCE].tolist()


def _is_blank(value: Value, is_boxed_flag: bool) -> bool:
    """Return whether a value of a redacted dump says nothing. Of numbers, only 0 is in doubt."""
    if type(value) is bool:
        return is_boxed_flag
    return type(value) is not Ref and value in (0, "\0")


def class_label(name: str) -> str:
    """Return `class NAME`; or for Python's modules and frames, which have a `<`, the name alone."""
    return name if "<" in name else f"class {name}"


def character(unit: int) -> str:
    """Return a UTF-16 unit as text. Half of a surrogate pair gives the replacement character."""
    return "\N{REPLACEMENT CHARACTER}" if 0xD800 <= unit <= 0xDFFF else chr(unit)
