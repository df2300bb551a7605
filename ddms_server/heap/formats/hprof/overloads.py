"""Giving fields their real names, when ProGuard has given several fields of a class the same one.

With `-overloadaggressively` a name is unique only together with its type. A dump tells the
primitive types apart, but not the declared type of a reference. So each reference field starts with
every candidate of its name, and loses those whose type cannot hold what the field does hold, and
those that another field must be. What stays in doubt is shown as `first|second`.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ddms_server.heap.formats.hprof import scan, search, tags
from ddms_server.heap.formats.hprof.class_table import ClassTable
from ddms_server.heap.formats.hprof.classes import Class, Classes
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.formats.hprof.tags import PRIMITIVES
from ddms_server.heap.formats.mapping import MappedField, Mapping

MOST_INSTANCES = 100_000  # of one class, that are looked at
MOST_VALUES = 16  # of one field

_CODES = {name: code for code, name in PRIMITIVES.items()}
_HOLDS_ANY_ARRAY = ("java.lang.Object", "java.io.Serializable", "java.lang.Cloneable")

# A dump does not say which interfaces a class implements, but these superclasses give it away.
_COLLECTION_BASES = {
    "java.util.List": "java.util.AbstractList",
    "java.util.Set": "java.util.AbstractSet",
    "java.util.Map": "java.util.AbstractMap",
}


@dataclass(eq=False)
class _Member:
    """A static, or an instance field with its index among those of its class."""

    name: str
    code: int
    index: int | None
    candidates: list[MappedField]
    held_ids: set[int] = field(default_factory=set)

    @property
    def is_in_doubt(self) -> bool:
        return self.code == tags.REFERENCE and len(self.candidates) > 1

    @property
    def real_name(self) -> str:
        return "|".join(each.name for each in self.candidates) or self.name


def undo_mapping(records: Records, table: ClassTable, mapping: Mapping) -> None:
    """Give the table's classes, statics and fields their real names."""
    for each, names in _real_field_names(records, Classes(records, table), mapping).items():
        count = len(each.statics)
        table.rename_members(each.kind, statics=names[:count], fields=names[count:])
    special, loaded = table.names[: tags.FIRST_CLASS], table.names[tags.FIRST_CLASS :]
    table.rename_classes([*special, *map(mapping.class_name, loaded)])


def _real_field_names(
    records: Records, classes: Classes, mapping: Mapping
) -> dict[Class, list[str]]:
    """Return for each mapped class the real names of its statics, and then of its own fields.

    The classes must still have the dump's names. Only names in doubt cost passes over the heap.
    """
    members = {
        each: _members(each, classes, mapped)
        for each in classes
        if each.is_dumped and (mapped := mapping.fields_of(each.name))
    }
    doubtful = {
        each: found
        for each, own in members.items()
        if (found := [member for member in own if member.is_in_doubt])
    }
    if doubtful:
        _sample_instances(records, classes, doubtful)
        held_ids = {own for found in doubtful.values() for each in found for own in each.held_ids}
        types, held = _Types(records, classes, mapping), _classes_by_id(records, classes, held_ids)
        for found in doubtful.values():
            for member in found:
                kinds = [held[own] for own in member.held_ids if own in held]
                fitting = [c for c in member.candidates if types.can_hold(c.type, kinds)]
                member.candidates = fitting or member.candidates
            _eliminate(found)
    return {each: [member.real_name for member in own] for each, own in members.items()}


def _members(each: Class, classes: Classes, mapped: dict[str, list[MappedField]]) -> list[_Member]:
    def member(name: str, code: int, index: int | None) -> _Member:
        named = mapped.get(name, [])
        # R8 may change a field's type, so a name with no candidate of its type keeps them all.
        of_type = [c for c in named if _CODES.get(c.type, tags.REFERENCE) == code]
        return _Member(name, code, index, of_type or named)

    found = []
    for name, (code, value) in zip(classes.static_names(each), each.statics.values(), strict=True):
        found.append(static := member(name, code, None))
        if static.is_in_doubt:
            static.held_ids.add(value)
    return found + [member(name, code, index) for index, (name, code) in enumerate(each.fields)]


def _sample_instances(
    records: Records, classes: Classes, doubtful: dict[Class, list[_Member]]
) -> None:
    """Add to each instance field's `held_ids`, from the instances of its class and subclasses."""
    declarers = {each for each, own in doubtful.items() if any(m.index is not None for m in own)}
    heirs = [each for each in classes.by_id.values() if not declarers.isdisjoint(each.lineage())]
    instances = search.instances_of(records, [each.id for each in heirs])
    class_ids = search.classes_of(records, instances)
    order = class_ids.argsort(kind="stable")
    instances, class_ids = instances[order], class_ids[order]
    for heir in heirs:
        own = instances[class_ids.searchsorted(heir.id) : class_ids.searchsorted(heir.id, "right")]
        offsets = defaultdict(list)
        for declarer, _, _, offset in classes.layout(heir):
            offsets[declarer].append(offset)
        for declarer in declarers.intersection(offsets) if len(own) else ():
            for member in doubtful[declarer]:
                if member.index is not None:
                    offset = offsets[declarer][member.index]
                    ids = search.field_values(records, own[:MOST_INSTANCES], offset, records.width)
                    member.held_ids.update(ids[ids != 0][:MOST_VALUES].tolist())


def _classes_by_id(records: Records, classes: Classes, ids: set[int]) -> dict[int, Class]:
    """The class of each of these objects, where the dump tells it."""
    offsets = search.objects_with_ids(records, ids)
    kinds, unused_sizes = np.zeros(len(offsets), np.int32), np.zeros(len(offsets), np.uint32)
    no_sizing = np.ones((len(classes), 3), np.int32)
    scan.measure_objects(
        records.data, offsets, records.width, records.kind_table, no_sizing, kinds, unused_sizes
    )
    found = zip(records.numbers(offsets + 1, records.width).tolist(), kinds.tolist(), strict=True)
    return {own: classes[kind] for own, kind in found if kind > tags.CLASS_KIND}


class _Types:
    """What the dump shows of the declared types, which go by their real names."""

    def __init__(self, records: Records, classes: Classes, mapping: Mapping) -> None:
        self._real = mapping.class_name
        self._no_interfaces = {
            self._real(level.name)
            for kind, each in enumerate(classes)
            if records.objects_by_kind[kind] or each.fields
            for level in each.lineage()
        } | {"java.lang.String"}

    def can_hold(self, declared: str, held: list[Class]) -> bool:
        """False only if it certainly cannot hold an object of one of these classes."""
        return all(self._can_hold(declared, each) for each in held)

    def _can_hold(self, declared: str, held: Class) -> bool:
        name, lineage = self._real(held.name), {self._real(c.name) for c in held.lineage()}
        if declared in lineage or declared in _HOLDS_ANY_ARRAY:
            return True
        if declared.endswith("[]") and name.endswith("[]"):
            return declared[:-2] not in _CODES and name[:-2] not in _CODES
        if declared.endswith("[]") or name.endswith("[]"):
            return False
        if declared in _COLLECTION_BASES and (bases := lineage & {*_COLLECTION_BASES.values()}):
            return _COLLECTION_BASES[declared] in bases
        return declared not in self._no_interfaces


def _eliminate(members: list[_Member]) -> None:
    """A candidate that one field must be is no candidate for another."""
    settled: set[MappedField] = set()
    while newly := {m.candidates[0] for m in members if len(m.candidates) == 1} - settled:
        settled |= newly
        for member in members:
            if member.is_in_doubt:
                left = [each for each in member.candidates if each not in settled]
                member.candidates = left or member.candidates
