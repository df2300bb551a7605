"""Choosing the objects that grow on a finding's path, and the variables that refer to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ddms_server.heap.holders.collection_classes import is_collection_class
from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.holders.mechanisms import first_entries, holds_strongly
from ddms_server.heap.holders.owners import MANY
from ddms_server.heap.holders.root_names import LOCAL_IN, THREAD, THREAD_LOCAL
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.class_names import simple_name
from ddms_server.heap.languages.java.lines import known_calls
from ddms_server.heap.languages.java.lines.code.program import FieldName, Program
from ddms_server.heap.languages.java.lines.known_calls import HOLDERS, THREADS, KnownHolder
from ddms_server.heap.languages.java.lines.piles import Pile, pile_of
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.languages.java.references import MOST_REFERRERS
from ddms_server.heap.objects.interface import Ref
from ddms_server.heap.objects.origins import Origin

MOST_TARGETS = 3  # collections inside each other; the findings' names go no deeper

_CAPTURED = re.compile(r"arg\$(\d{1,3})")  # a field of a lambda
_WEAK_MAP = "java.util.WeakHashMap"
_BUFFERS = ("java.lang.AbstractStringBuilder", "java.io.ByteArrayOutputStream")


class Level(NamedTuple):
    """An object on the path. `via` is how the one before it holds it."""

    via: str
    classes: list[str]  # its own, and then its superclasses
    is_collection: bool
    node: int | None = None


class Capture(NamedTuple):
    """A lambda's captured variable: the one at `position`, of `total`, in the class `host`."""

    host: str
    position: int
    total: int


@dataclass(kw_only=True)
class Target:
    """An object that grows, which is the last of the `levels`, and how code gets hold of it.

    `fields` have one of the levels, whose index is given. The first level may instead be a local
    of the method `local_in`, or be `captured`. In a chain, `fields` are also its links.
    """

    levels: list[Level]
    pile: Pile
    fields: dict[FieldName, int] = field(default_factory=dict)
    local_in: str | None = None
    captured: Capture | None = None
    known: KnownHolder | None = None
    is_chain: bool = False


class Way:
    """A finding's path. A position on it is an index into the lead's `way`."""

    def __init__(self, lead: Lead, objects: JavaObjects, program: Program) -> None:
        self._lead, self._objects, self._program = lead, objects, program
        self._owners, self._links = lead.owners, lead.links
        gains = lead.new_members
        has_gains = gains is not None and bool((gains[lead.way] > 1).any())
        self._amounts = gains if gains is not None and has_gains else lead.owners.routes.counts

    @property
    def fields(self) -> set[FieldName]:
        """The fields that the path leads through."""
        return set(filter(None, map(self._field_at, range(len(self._links)))))

    def targets(self) -> list[Target]:
        """Return the objects on the path that grow, the likeliest to be the leak first."""
        return [self._target(position) for position in self._piling_up()[:MOST_TARGETS]]

    def from_owner(self, target: Target) -> Target | None:
        """Return the target as reached from the blamed variable; None unless that is above it."""
        top = self._position(self._lead.owner)
        nodes = [link.node for link in self._links]
        last = target.levels[-1].node
        if last not in nodes[top:]:
            return None
        levels = list(map(self._level, range(top, nodes.index(last, top) + 1)))
        above = Target(levels=levels, pile=target.pile)
        self._find_start(above, top)
        has_other_field = not above.fields.keys() <= target.fields.keys()
        has_other_local = above.local_in not in (None, target.local_in)
        return above if has_other_field or has_other_local else None

    def fields_from_value_to_key(self, target: Target) -> list[FieldName]:
        """Return the fields by which a value of a weak map holds its own key, if it does."""
        objects, weak_map = self._objects, target.levels[-1]
        if weak_map.node is None or _WEAK_MAP not in weak_map.classes:
            return []
        holders = self._owners.routes.holders
        for key, value in first_entries(objects, Ref(weak_map.node)):
            if key is not None and holds_strongly(objects, value=value, key=key):
                node, found = int(key), []
                while node != value:
                    holder = int(holders[node])
                    found.append(self._field_of(holder, objects.edge_name(holder, node)))
                    node = holder
                return list(filter(None, found))
        return []

    def _piling_up(self) -> list[int]:
        """Return the positions with many more objects than the one before, the likeliest first.

        One may lie past the path's end, where a buffer grows and has no objects in it.
        """
        amounts = [1, *np.maximum(self._amounts[self._lead.way], 1).tolist()]
        rising = [at for at in range(len(self._links)) if amounts[at + 1] >= MANY * amounts[at]]
        named, main = self._position(self._lead.named), self._position(self._lead.main)
        outer = [at for at in reversed(rising) if at <= named]
        inner = [at for at in rising if named < at <= max(main, named + 1)]
        if not inner and (not outer or self._level(named).is_collection):
            inner = [named + 1]
        return outer + inner if main < named else inner + outer

    def _target(self, position: int) -> Target:
        way, owners = self._lead.way, self._owners
        if position < len(way) and owners.is_chain(way[position]) and self._variable_at(position):
            return self._chain(position)
        if position == 0:
            return self._roots()
        container = top = position - 1
        while top > 0 and not self._is_start(top):
            top -= 1
        entries = np.flatnonzero(owners.routes.parents == way[container]).tolist()
        levels = list(map(self._level, range(top, container + 1)))
        target = Target(levels=levels, pile=self._pile(entries))
        self._find_variables(target, top)
        classes = (name for level in reversed(target.levels) for name in level.classes)
        target.known = next(filter(None, map(HOLDERS.get, classes)), None)
        return target

    def _roots(self) -> Target:
        """Return the target for roots that pile up: threads, or the values of a thread-local."""
        route, first = self._lead.way[0], self._level(0)
        target = Target(levels=[], pile=self._pile([route]))
        if first.via.startswith(THREAD_LOCAL):
            self._find_variables(target, 0)
            target.known = HOLDERS[known_calls.THREAD_LOCAL]
        elif first.via == THREAD:
            census = self._owners.words.census(route)
            names = [(census and census.pool_class) or "", *first.classes]
            target.known = next(filter(None, map(THREADS.get, names)), None)
        target.levels = target.levels or [first]
        return target

    def _chain(self, position: int) -> Target:
        objects, routes = self._objects, self._owners.routes
        route, first = self._lead.way[position], self._links[position].node
        names = [self._field_at(position)]
        for slot in objects.classes.slots(int(objects.graph.kinds[first])):
            value = objects.field(Ref(first), f"{slot.declarer}#{slot.name}")
            if type(value) is Ref and routes.route_of(value) == route:
                names.append(FieldName(slot.declarer, slot.name))
        fields = dict.fromkeys(filter(None, names), 0)
        levels, pile = [self._level(position)], self._pile([route])
        return Target(levels=levels, pile=pile, fields=fields, is_chain=True)

    def _find_variables(self, target: Target, top: int) -> None:
        """Give the target the variable at which it starts, and the fields that hold its levels."""
        self._find_start(target, top)
        for index, level in enumerate(target.levels):
            if level.node is not None and not self._objects.is_class(level.node):
                target.fields |= dict.fromkeys(self._fields_with(level.node), index)
        for declarer, _ in target.fields:
            self._program.class_path.note_if_missing(declarer)

    def _find_start(self, target: Target, top: int) -> None:
        """Give the target the thread-local, local or field that has the object at `top`."""
        via = self._links[top].via
        if via.startswith(THREAD_LOCAL):
            target.levels.insert(0, Level("", [known_calls.THREAD_LOCAL], is_collection=False))
            declarer, _, name = via.removeprefix(THREAD_LOCAL).rpartition(".")
            target.fields[FieldName(declarer, name)] = 0
        elif via.startswith(LOCAL_IN):
            target.local_in = via.removeprefix(LOCAL_IN)
        elif own_field := self._field_at(top):
            target.fields[own_field] = 0
            target.captured = self._capture_at(top)

    def _fields_with(self, node: int) -> Iterator[FieldName]:
        objects = self._objects
        for holder in objects.index.referrers.of(node)[:MOST_REFERRERS].tolist():
            if holder != objects.graph.root and not objects.is_object_array(holder):
                name = self._field_of(holder, objects.edge_name(holder, node))
                if not name or self._is_inside_platform(name):
                    continue
                if not self._is_librarys_collection(name.declarer):  # whose public calls say more
                    yield name

    def _is_start(self, position: int) -> bool:
        """Return whether the object at a position is in a variable outside the JDK's code."""
        is_local = self._links[position].via.startswith(LOCAL_IN)
        if is_local:
            method = self._links[position].via.removeprefix(LOCAL_IN)
            return origins.of_java_class(method) != Origin.PLATFORM
        return bool(self._capture_at(position) or self._variable_at(position))

    def _variable_at(self, position: int) -> FieldName | None:
        name = self._field_at(position)
        if not name or self._is_inside_platform(name):
            return None
        is_blamable = self._owners.blamable(self._lead.way[position])
        return name if is_blamable or self._program.is_own(name.declarer) else None

    def _is_inside_platform(self, name: FieldName) -> bool:
        """Return whether a field is the JDK's or a language's, which only their own code uses."""
        is_groovys = name.declarer.startswith("groovy.")
        return origins.of_java_class(name.declarer) == Origin.PLATFORM and not is_groovys

    def _is_librarys_collection(self, class_name: str) -> bool:
        name, package = simple_name(class_name), class_name.rpartition(".")[0]
        is_collection = is_collection_class(name, package=package, is_platforms=False)
        return is_collection and not self._program.is_own(class_name)

    def _capture_at(self, position: int) -> Capture | None:
        found, name = _CAPTURED.fullmatch(self._links[position].via), self._field_at(position)
        if not (found and name and "$$Lambda" in name.declarer) or self._is_inside_platform(name):
            return None
        count = len(self._objects.fields(self._links[position - 1].node))
        return Capture(name.declarer.partition("$$Lambda")[0], int(found[1]) - 1, count)

    def _field_at(self, position: int) -> FieldName | None:
        links = self._links
        return self._field_of(links[position - 1].node, links[position].via) if position else None

    def _field_of(self, holder: int, name: str) -> FieldName | None:
        objects = self._objects
        if objects.is_class(holder):
            kind = objects.class_at(holder)
            is_static = name in objects.classes.declared(kind).statics
            return FieldName(objects.classes.names[kind], name) if is_static else None
        slot = objects.classes.slots_by_name(int(objects.graph.kinds[holder])).get(name)
        return slot and FieldName(slot.declarer, slot.name)

    def _level(self, position: int) -> Level:
        objects, link = self._objects, self._links[position]
        if objects.is_class(link.node):
            name = objects.classes.names[objects.class_at(link.node)]
            return Level(link.via, [name], is_collection=False, node=link.node)
        classes = self._program.superclasses(objects.class_name(link.node))
        is_buffer = any(name in _BUFFERS for name in classes)
        is_listable = self._owners.words.is_collection(link.node)
        is_collection = is_buffer or is_listable or self._is_librarys_collection(classes[0])
        return Level(link.via, classes, is_collection=is_collection, node=link.node)

    def _pile(self, routes: list[int]) -> Pile:
        return pile_of(self._owners, self._program, routes, self._amounts)

    def _position(self, route: int) -> int:
        return self._lead.way.index(route) if route in self._lead.way else 0
