"""The classes of an HPROF dump as columns, so that a million of them need no object each."""

import struct
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array, slabs, spans
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.class_records import ClassRecords, MemberRecords
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.formats.hprof.tags import FIRST_CLASS, PRIMITIVES
from ddms_server.heap.grouping import last_indexes, owners_of, starts_of, sums_of
from ddms_server.heap.namesakes import Namesakes
from ddms_server.model.errors import BadDump

MAX_INHERITANCE = 1000

_DESCRIPTORS = dict(zip("ZCFDBSIJ", PRIMITIVES.values(), strict=True))
_FIRST_NAMES = {tags.UNKNOWN_KIND: "<unknown class>", tags.CLASS_KIND: "<class objects>"} | {
    code: f"{name}[]" for code, name in PRIMITIVES.items()
}


class Members(NamedTuple):
    """The statics or the own fields of all classes. Kind k's are `starts[k]` up to `starts[k + 1]`.

    `names` are indexes into `ClassTable.member_names`, and `codes` are HPROF's types.
    """

    starts: Array
    names: Array
    codes: Array

    def rows(self, kind: int) -> slice:
        return slice(self.starts[kind], self.starts[kind + 1])


class Slots(NamedTuple):
    """Fields of instances: the kind of the instance, the row in `fields`, and the offset."""

    kinds: Array
    rows: Array
    offsets: Array


class ClassTable:
    """Its columns are by kind. `superclasses` has a kind, or -1.

    `static_offsets` says where each static's value is in the file. `name_ids` has the id of each
    string that a class, a field or a static uses. `damage` has a sentence for each sign that a
    string, a load-class or an end record was lost.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._formats = tags.value_formats(records.width)
        self.ids = np.concatenate([np.zeros(FIRST_CLASS, np.int64), records.class_ids])
        written = ClassRecords(records)
        kinds_written = self.kinds_with_ids(written.ids)
        chosen = last_indexes(kinds_written)
        chosen = chosen[kinds_written[chosen] >= 0]  # the record of each dumped kind, in order

        self.is_dumped = np.zeros(len(self.ids), bool)
        self.is_dumped[kinds_written[chosen]] = True
        superclasses = self.kinds_with_ids(written.superclass_ids[chosen])
        self.superclasses = self._by_kind(superclasses, otherwise=-1)
        self.loader_ids = self._by_kind(written.loader_ids[chosen])
        self.stated_sizes = self._by_kind(written.stated_sizes[chosen])

        members_at = np.concatenate([written.statics.type_offsets, written.fields.type_offsets])
        member_ids = _distinct(self._name_ids_at(members_at))
        self.name_ids = _distinct(np.concatenate([records.class_name_ids, member_ids]))
        lost_names = self._read_names(member_ids)
        self.fields, _ = self._members(written.fields, chosen, member_ids)
        self.statics, self.static_offsets = self._members(written.statics, chosen, member_ids)
        self._tell_statics_apart()

        self.damage = list(self._damage(lost_names, kinds_written))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def namesakes(self) -> Namesakes:
        return Namesakes(self.names)

    def kind_named(self, name: str) -> int | None:
        """Return the last dumped class that has this name."""
        kinds = reversed(self.namesakes.named(name))
        return next((kind for kind in kinds if self.is_dumped[kind]), None)

    def has(self, name: str) -> bool:
        """Return whether a class of this name was dumped."""
        return self.kind_named(name) is not None

    def one_of_each_name(self) -> Array:
        """Return one dumped class's row for each name: the one that `kind_named` gives."""
        dumped = np.flatnonzero(self.is_dumped)
        return dumped[last_indexes(self.namesakes.firsts[dumped])]

    def kinds_with_ids(self, ids: Array) -> Array:
        """Return the row in this table of each class id, or -1 where no class has that id."""
        if len(self.ids) == FIRST_CLASS:
            return np.full(len(ids), -1, np.int32)
        in_order = self.ids[FIRST_CLASS:].argsort(kind="stable") + FIRST_CLASS
        found = in_order[self.ids[in_order].searchsorted(ids).clip(max=len(in_order) - 1)]
        return np.where(self.ids[found] == ids, found, -1).astype(np.int32)

    def fields_of(self, kind: int) -> list[tuple[str, int]]:
        """Return the name and the type of each of a class's own fields."""
        rows = self.fields.rows(kind)
        names = [self.member_names[number] for number in self.fields.names[rows].tolist()]
        return list(zip(names, self.fields.codes[rows].tolist(), strict=True))

    def statics_of(self, kind: int | None) -> dict[str, tuple[int, Any]]:
        """Return a class's statics by name, each as its type code and value; {} for None."""
        if kind is None:
            return {}
        rows, data, found = self.statics.rows(kind), self._records.data.data, {}
        columns = self.statics.names[rows], self.statics.codes[rows], self.static_offsets[rows]
        for number, code, offset in zip(*(each.tolist() for each in columns), strict=True):
            [value] = struct.unpack_from(f">{self._formats[code]}", data, offset)
            found[self.member_names[number]] = code, value
        return found

    def static_name_ids(self, kind: int) -> list[int]:
        """Return the ids of the strings that name a class's statics in the file."""
        type_offsets = self.static_offsets[self.statics.rows(kind)] - 1
        return list(self._name_ids_at(type_offsets).tolist())

    def static_references(self) -> tuple[Array, Array, Array]:
        """Return the kind, the name's number and the id of each static that is a reference."""
        rows = np.flatnonzero(self.statics.codes == tags.REFERENCE)
        ids = self._records.numbers(self.static_offsets[rows], self._records.width)
        return owners_of(self.statics.starts)[rows], self.statics.names[rows], ids

    def is_named(self, members: Members, name: str) -> Array:
        """Return a mask of the members that have this name."""
        is_meant = np.array([each == name for each in self.member_names], bool)
        return np.asarray(is_meant[members.names])

    def slots(self, kinds: Array, is_meant: Array) -> Slots:
        """Return where some fields lie in the instances of these kinds, in order.

        `is_meant` is a mask of `fields`. A class's own fields come before those that it inherits.
        """
        _ = self.generations  # so that the climb below has an end
        starts, sizes = self.fields.starts, tags.value_sizes(self._records.width)[self.fields.codes]
        bytes_before = starts_of(sizes)  # by row, as if all fields were of one class
        meant_rows, meant_starts = np.flatnonzero(is_meant), starts_of(is_meant)[starts]

        def climb(heirs: Array) -> Iterator[Array]:
            """Yield the columns for the heirs' own fields, then their superclasses', and so on."""
            levels, offsets = heirs, np.zeros(len(heirs), np.int64)
            while len(levels):
                owners, indexes = spans(meant_starts, levels)
                rows = meant_rows[indexes]
                in_level = bytes_before[rows] - bytes_before[starts[levels[owners]]]
                yield np.array([heirs[owners], rows, offsets[owners] + in_level], np.int32)
                offsets += bytes_before[starts[levels + 1]] - bytes_before[starts[levels]]
                levels = self.superclasses[levels]
                heirs, offsets, levels = (each[levels >= 0] for each in (heirs, offsets, levels))

        pieces = (piece for slab in slabs(len(kinds)) for piece in climb(kinds[slab]))
        columns = np.concatenate([np.zeros((3, 0), np.int32), *pieces], axis=1)
        return Slots(*columns[:, columns[0].argsort(kind="stable")])

    @cached_property
    def generations(self) -> list[Array]:
        """The kinds with no superclass, then their subclasses, and so on. Raises `BadDump`."""
        # Each round doubles the length of a jump. The last entry stands for "no superclass".
        jumps = np.append(self.superclasses, np.int32(-1))
        depths = (jumps >= 0).astype(np.int32)
        for _ in range(MAX_INHERITANCE.bit_length()):
            depths, jumps = depths + depths[jumps], jumps[jumps]
        if len(endless := np.flatnonzero(depths >= MAX_INHERITANCE)):
            raise endless_lineage(self.names[endless[0]])
        in_order = depths[:-1].argsort(kind="stable").astype(np.int32)
        return np.split(in_order, np.bincount(depths[:-1]).cumsum()[:-1])

    def own_bytes(self, members: Members, size_of_type: Array) -> Array:
        """Return for each kind the size of its own fields, or of its statics."""
        return sums_of(size_of_type[members.codes], members.starts)

    def rename_classes(self, names: list[str]) -> None:
        self.names = names
        vars(self).pop("namesakes", None)

    def rename_members(self, kind: int, *, statics: list[str], fields: list[str]) -> None:
        self._rename(self.statics, kind, _unique_names(statics))
        self._rename(self.fields, kind, fields)

    def _read_names(self, member_ids: Array) -> int:
        """Set `names` and `member_names`, and return how many names have no record."""
        texts, is_lost = self._records.names(self.name_ids)
        self.member_names = [texts[place] for place in self.name_ids.searchsorted(member_ids).data]
        places = self.name_ids.searchsorted(self._records.class_name_ids)
        for place in _distinct(places).data:  # so that classes of one name share its text
            texts[place] = source_form(texts[place])
        self.names = [_FIRST_NAMES.get(kind, "") for kind in range(FIRST_CLASS)]
        self.names += map(texts.__getitem__, places.data)
        return int(np.count_nonzero(is_lost & (self.name_ids != 0)))

    def _rename(self, members: Members, kind: int, names: list[str]) -> None:
        members.names[members.rows(kind)] = len(self.member_names) + np.arange(len(names))
        self.member_names += names

    def _by_kind(self, of_dumped: Array, otherwise: int = 0) -> Array:
        column = np.full(len(self.ids), otherwise, of_dumped.dtype)
        column[self.is_dumped] = of_dumped
        return column

    def _name_ids_at(self, type_offsets: Array) -> Array:
        return self._records.numbers(type_offsets - self._records.width, self._records.width)

    def _members(
        self, written: MemberRecords, chosen: Array, member_ids: Array
    ) -> tuple[Members, Array]:
        """Return the members of the chosen records, and where any value of each would be."""
        type_offsets = written.type_offsets[spans(written.starts, chosen)[1]]
        members = Members(
            starts=starts_of(self._by_kind(np.diff(written.starts)[chosen])).astype(np.int32),
            names=member_ids.searchsorted(self._name_ids_at(type_offsets)).astype(np.int32),
            codes=self._records.data[type_offsets].astype(np.int8),
        )
        return members, type_offsets + 1

    def _tell_statics_apart(self) -> None:
        """Rename the statics of each class in which several have one name."""
        name_count, names = max(len(self.member_names), 1), self.statics.names
        keys = owners_of(self.statics.starts) * name_count
        keys += Namesakes(self.member_names).firsts[names]
        keys.sort()
        for kind in _distinct(keys[1:][keys[1:] == keys[:-1]] // name_count).tolist():
            own = [self.member_names[number] for number in names[self.statics.rows(kind)]]
            self._rename(self.statics, kind, _unique_names(own))

    def _damage(self, lost_names: int, kinds_written: Array) -> Iterator[str]:
        if lost_names:
            yield f"Names of classes or fields that have no record: {lost_names:,}."
        if unloaded := np.count_nonzero(kinds_written < 0):
            yield f"Classes that have no load-class record, and so no name: {unloaded:,}."
        top = self.kind_named("java.lang.Object")
        if top and np.count_nonzero(kinds_written == top) > 1:
            yield "Several dumps are counted as one, since the end record between them is lost."


def endless_lineage(class_name: str) -> BadDump:
    return BadDump(f"the dump is corrupt: the superclasses of {class_name} have no end")


def source_form(name: str) -> str:
    """Return `[Ljava/lang/String;` as `java.lang.String[]`. A hidden class keeps its slash."""
    if name.startswith("["):
        element = name.lstrip("[")
        brackets = "[]" * (len(name) - len(element))
        name = (_DESCRIPTORS.get(element) or element.removeprefix("L").removesuffix(";")) + brackets
    name = name.replace("/", ".")
    return name.replace("+0x", "/0x").replace(".0x", "/0x") if "0x" in name else name


def _distinct(numbers: Array) -> Array:
    """Return them in order, each once. For a million this is far quicker than `np.unique`."""
    return numbers[last_indexes(numbers)]


def _unique_names(names: list[str]) -> list[str]:
    """Return the names, where statics that share one are `a`, `a'`, `a'2`, `a'3` and so on."""
    found: dict[str, None] = {}
    repeats = Counter[str]()
    for name in names:
        unique = name
        while unique in found:
            repeats[name] += 1
            unique = f"{name}'{repeats[name] if repeats[name] > 1 else ''}"
        found[unique] = None
    return list(found)
