"""What the heap says of a holder: the steps to what piles up in it, and the names on the way."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from ddms_server.heap.formats.v8.edges import CONTEXT, PROPERTY
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.holders.words import Link
from ddms_server.heap.languages.javascript.lines.habits import (
    INHERITED_FIELDS,
    REACTIONS,
    Habit,
    habit_marked,
)
from ddms_server.heap.languages.javascript.objects import GLOBAL_OBJECT, JavaScriptObjects
from ddms_server.heap.languages.javascript.scripts import CONTEXT_CELL, is_context
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.objects.snapshot.nodes import WEAK_MAP_VALUE, is_plain_object

PLENTY = 50  # members make a pile, however many objects each of them has
LEAST_SHARE = 4  # fewer make one too, if they are a quarter of the most on any route below
MOST_STEPS = 6  # above a pile, which is enough to get out of a library's classes
MOST_REFERRERS = 24  # of one object, that are asked for their names of it
HANDLE_DEPTH = 3  # Node's native object, its handle, and the object that the program has
HABIT_REACH = 6  # links from the mark of a platform's holder down to its pile

_TABLE_ID = re.compile(r"\(table @(\d+)\)$")  # ends the name of the edge from a key to its value

# A step is the name of a property, `ENTRY`, or the inside of one of the platform's holders.
ENTRY = "[*]"
Step = str | Habit
Steps = tuple[Step, ...]


class Name(NamedTuple):
    """A variable, an export or a property by which `holder` refers to an object."""

    kind: Literal["variable", "export", "property", "global"]
    text: str
    holder: int


class Stop(NamedTuple):
    """An object on the way to the pile, and the `steps` that lead from it to the pile."""

    node: int
    steps: Steps


class Trail(NamedTuple):
    """The way by which a holder keeps the objects that pile up in it. `stops` begins at those.

    `pile` has one of the objects that pile up, and then what that holds. If they are inside the
    platform, `habit` says how they get there, and `event` is the one that they listen for.
    `above` has the objects from the pile's holder up to the root.
    """

    stops: list[Stop]
    pile: list[int]
    above: list[int]
    habit: Habit | None
    event: str | None


def trail_of(lead: Lead, way: list[int], objects: JavaScriptObjects) -> Trail:
    """Return the trail along one of a lead's ways."""
    links = list(map(lead.owners.link, way))
    pile_at = _pile_on(lead, way)
    to_holder = _by_weak_map(lead, links[:pile_at], objects)
    links, pile_at = [*to_holder, *links[pile_at:]], len(to_holder)
    nodes = [each.node for each in links]
    pile, above = nodes[pile_at:], nodes[:pile_at][::-1]
    if found := _habit_above(lead, links, pile_at, objects):
        habit_at, habit = found
        event = _event_in(links[habit_at + 1 :]) if habit.has_events else None
        return Trail(_stops_along(objects, links[:habit_at], (habit,)), pile, above, habit, event)
    if not pile:  # one thing grows, such as a string, a buffer or an array of numbers
        while len(links) > 1 and not any(names_of(objects, links[-1].node)):
            links.pop()
        steps = (ENTRY,) if _is_container(objects, links[-1].node) else ()
        stops = _stops_along(objects, links, steps)
    elif above and _is_entry(objects, above[0], links[pile_at]):
        stops = _stops_along(objects, links[:pile_at], (ENTRY,))
    else:  # the pile is a chain, whose head may be replaced with each new link
        stops = _stops_along(objects, links[: pile_at + 1], ())
    return Trail(stops, pile, above, _habit_of_pile(objects, pile, is_rooted=not above), None)


def names_of(objects: JavaScriptObjects, node: int) -> Iterator[Name]:
    """Yield the variables and properties that have an object, beginning with that on its path."""
    referrers = objects.index.referrers.of(node)[:MOST_REFERRERS].tolist()
    for referrer in dict.fromkeys([int(objects.index.routes.holders[node]), *referrers]):
        if 0 <= referrer < objects.graph.root:
            yield from islice(_names_in(objects, referrer, node), MOST_STEPS)


def chain_link_of(objects: JavaScriptObjects, node: int) -> Name | None:
    """Return the property by which an object leads to the next of its own route, as `next` does."""
    routes, (types, names, targets) = objects.index.routes, objects.nodes.edges(node)
    is_link = (types == PROPERTY) & (routes.of_node[targets] == routes.of_node[node])
    links = (Name("property", objects.nodes.string(each), node) for each in names[is_link].tolist())
    return next(links, None)


def _by_weak_map(lead: Lead, links: list[Link], objects: JavaScriptObjects) -> list[Link]:
    """Return the links as code follows them: to a WeakMap's value by the map, not the key."""
    for at in range(1, len(links))[::-1]:
        if links[at].via != WEAK_MAP_VALUE:
            continue
        if (weak_map := _weak_map_of(objects, links[at].node)) is not None:
            routes = lead.owners.routes
            way = routes.lineage(routes.route_of(weak_map))
            entry = Link(links[at].node, ENTRY)
            return [*map(lead.owners.link, way), entry, *links[at + 1 :]]
    return links


def _weak_map_of(objects: JavaScriptObjects, value: int) -> int | None:
    """Return the WeakMap that has a value, unless nothing keeps that map."""
    ids, holders = objects.graph.ids, objects.index.routes.holders
    edges = objects.nodes.edges(int(holders[value]))
    names = map(objects.nodes.string, edges.names[edges.targets == value].tolist())
    if not (table_id := next(filter(None, map(_TABLE_ID.search, names)), None)):
        return None
    first_of_thread = int(ids[value]) // IDS_PER_THREAD * IDS_PER_THREAD
    tables = np.flatnonzero(ids == first_of_thread + int(table_id[1]))
    return next((each for each in holders[tables].tolist() if 0 <= each < objects.graph.root), None)


def _stops_along(objects: JavaScriptObjects, links: list[Link], steps: Steps) -> list[Stop]:
    """Return the stops from the last link upwards, for as far as code can step between them."""
    stops = []
    for at in range(len(links))[::-1][:MOST_STEPS]:
        stops.append(Stop(links[at].node, steps))
        if not at or not (step := _step(objects, links[at - 1].node, links[at])):
            break
        steps = (step, *steps)
    return stops


def _names_in(objects: JavaScriptObjects, holder: int, node: int) -> Iterator[Name]:
    nodes = objects.nodes
    if export := objects.exports.get(holder):
        yield Name("export", export.name, export.module)
    elif nodes.name(holder) == CONTEXT_CELL:
        yield from names_of(objects, holder)
    types, names, targets = nodes.edges(holder)
    is_global = bool(GLOBAL_OBJECT.match(objects.class_name(holder)))
    for edge in np.flatnonzero((targets == node) & np.isin(types, (CONTEXT, PROPERTY))).tolist():
        text = nodes.string(int(names[edge]))
        if types[edge] == CONTEXT and text != "this":
            yield Name("variable", text, holder)
        elif types[edge] == PROPERTY and text not in ("__proto__", "constructor"):
            yield Name("global" if is_global else "property", text, holder)


def _pile_on(lead: Lead, way: list[int]) -> int:
    """Return the index of the first route whose members pile up; the way's length if none do."""
    routes = lead.owners.routes
    first = way.index(lead.named) if lead.named in way else _first_with_many(lead, way)
    amounts = (routes.counts if lead.new_members is None else lead.new_members)[way].tolist()
    least = max(min(PLENTY, max(amounts[first:], default=0) / LEAST_SHARE), 2)
    while 0 < first < len(way) and amounts[first - 1] >= max(least, amounts[first] / LEAST_SHARE):
        first -= 1
    return next((at for at in range(first, len(way)) if amounts[at] >= least), len(way))


def _first_with_many(lead: Lead, way: list[int]) -> int:
    owner = lead.owners.owner(way[-1])
    return way.index(owner) if owner in way else 0


def _habit_above(
    lead: Lead, links: list[Link], pile_at: int, objects: JavaScriptObjects
) -> tuple[int, Habit] | None:
    """Return where the links enter a holder inside the platform, and that holder's habit."""
    for at in range(len(links))[: pile_at + 1][::-1][:HABIT_REACH]:
        link = links[at]
        holder_class = objects.class_name(links[at - 1].node) if at else ""
        marks = {f"{holder_class}.{link.via}"}
        if lead.owners.words.origin(link.node) == Origin.PLATFORM:
            marks.add(objects.class_name(link.node))
        elif at < pile_at:
            return None
        # A field may be the platform's though the class is the program's, as a stream's is.
        is_programs = link.holder is not None and link.holder.origin != Origin.PLATFORM
        is_programs_variable = is_programs and is_context(holder_class)
        if not is_programs or link.via in INHERITED_FIELDS:
            marks.add(link.via)
        if habit := habit_marked(marks):
            return at, habit
        if is_programs_variable:
            return None
    return None


def _habit_of_pile(objects: JavaScriptObjects, pile: list[int], *, is_rooted: bool) -> Habit | None:
    """Return the habit of objects that keep themselves alive, as open sockets do."""
    if pile and objects.class_name(pile[0]) == "Promise" and is_in_chain(objects, pile[0]):
        return REACTIONS
    return habit_marked(set(map(objects.class_name, pile[:HANDLE_DEPTH]))) if is_rooted else None


def _event_in(links: list[Link]) -> str | None:
    """Return the event's name, given the links that lead out of a table of listeners."""
    name = links[0].via.removeprefix('["').removesuffix('"]') if links else ""
    return name if name and name[0] not in "[<" else None


def _is_container(objects: JavaScriptObjects, node: int) -> bool:
    return is_plain_object(objects.class_name(node)) or objects.contents(node) is not None


def _is_entry(objects: JavaScriptObjects, holder: int, link: Link) -> bool:
    """Return whether the link's object is one of its holder's many, and not in a named field."""
    if link.via.startswith(("[", "<key", "<WeakMap")):
        return True
    return not is_in_chain(objects, link.node) and not is_context(objects.class_name(holder))


def is_in_chain(objects: JavaScriptObjects, node: int) -> bool:
    """Return whether most objects of the node's route are held by another of them."""
    routes = objects.index.routes
    route = routes.route_of(node)
    return bool(routes.repeats[route] * 2 > routes.counts[route])


def _step(objects: JavaScriptObjects, holder: int, link: Link) -> Step | None:
    """Return the step by which code gets from the holder to the link's object, if it can."""
    if objects.nodes.property(holder, link.via) == link.node:
        return link.via
    return ENTRY if link.via.startswith("[") and _is_container(objects, holder) else None
