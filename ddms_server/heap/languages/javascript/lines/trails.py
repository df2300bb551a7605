"""What the heap says of a holder: the steps to what piles up in it, and the names on the way."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from ddms_server.heap.formats.v8.edges import CONTEXT, PROPERTY
from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.holders.words import Link
from ddms_server.heap.languages.javascript.lines.habits import HABITS, REACTIONS, Habit
from ddms_server.heap.languages.javascript.objects import GLOBAL_OBJECT, JavaScriptObjects
from ddms_server.heap.languages.javascript.scripts import CONTEXT_CELL, is_context
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.objects.snapshot.nodes import is_plain_object

PLENTY = 50  # members make a pile, however many objects each of them has
LEAST_SHARE = 4  # fewer make one too, if they are a quarter of the most on any route below
MOST_STEPS = 4  # above a pile; code seldom reaches through more at once
MOST_REFERRERS = 24  # of one object, that are asked for their names of it
HABIT_REACH = 6  # links from the mark of a platform's holder down to its pile

# A step is the name of a property, `ENTRY`, or the inside of one of the platform's holders.
ENTRY = "[*]"
Step = str | Habit


class Name(NamedTuple):
    """How `holder` refers to an object: by a variable of a scope or a module, or by a property."""

    kind: Literal["variable", "export", "property", "global"]
    text: str
    holder: int


class Stop(NamedTuple):
    """An object on the way to the pile, and the `steps` that lead from it to the pile."""

    node: int
    steps: tuple[Step, ...]


class Trail(NamedTuple):
    """The `stops` are in order from the pile outwards.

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
    nodes, pile_at = [each.node for each in links], _pile_on(lead, way)
    habit_at, habit = _habit_above(lead, links, pile_at, objects)
    steps: tuple[Step, ...]
    if habit:
        last, steps = habit_at - 1, (habit,)
    elif pile_at == len(way):
        last, steps = pile_at - 1, (ENTRY,) if _is_container(objects, nodes[-1]) else ()
    elif pile_at and _is_entry(objects, nodes[pile_at - 1], links[pile_at]):
        last, steps = pile_at - 1, (ENTRY,)
    else:  # the pile is a chain, whose head is replaced with each new link
        last, steps = pile_at, ()
    stops = []
    for at in range(last, max(last - MOST_STEPS, -1), -1):
        stops.append(Stop(nodes[at], steps))
        if not at or not (step := _step(objects, nodes[at - 1], links[at])):
            break
        steps = (step, *steps)
    if not habit and pile_at < len(way) and _is_chain_of_promises(objects, nodes[pile_at]):
        habit = REACTIONS
    has_event = habit and habit.has_events
    event = _event_in(links[habit_at + 1 :]) if has_event else None
    return Trail(stops, nodes[pile_at:], nodes[:pile_at][::-1], habit, event)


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
) -> tuple[int, Habit | None]:
    """Return the platform's holder that has the pile, with the index of the link into it."""
    origin_of, found = lead.owners.words.origin, None
    for at in range(min(pile_at, len(links) - 1), max(pile_at - HABIT_REACH, -1), -1):
        link = links[at]
        holder_class = objects.class_name(links[at - 1].node) if at else ""
        is_variable = is_context(holder_class)
        is_programs = link.holder is not None and link.holder.origin != Origin.PLATFORM
        marks = {f"{holder_class}.{link.via}"}
        if origin_of(link.node) == Origin.PLATFORM:
            marks.add(objects.class_name(link.node))
        elif at < pile_at:
            break
        # A stream or an emitter may be of the program's class, yet has the platform's fields.
        if not is_programs or (not is_variable and link.via != "_cache"):
            marks.add(link.via)
        if habit := next((each for each in HABITS if each.marks & marks), None):
            found = at, habit
            break
        if is_programs and is_variable:
            break
    return found or (pile_at, None)


def _event_in(links: list[Link]) -> str | None:
    """Return the name of the event by which these links leave a table of listeners."""
    name = links[0].via.removeprefix('["').removesuffix('"]') if links else ""
    return name if name and name[0] not in "[<" else None


def _is_container(objects: JavaScriptObjects, node: int) -> bool:
    return is_plain_object(objects.class_name(node)) or objects.contents(node) is not None


def _is_entry(objects: JavaScriptObjects, holder: int, link: Link) -> bool:
    """Return whether the link's object is one of its holder's many, and not in a named field."""
    if link.via.startswith(("[", "<key", "<WeakMap")):
        return True
    return not _is_in_chain(objects, link.node) and not is_context(objects.class_name(holder))


def _is_in_chain(objects: JavaScriptObjects, node: int) -> bool:
    """Return whether most objects of the node's route are held by another of them."""
    routes = objects.index.routes
    route = routes.route_of(node)
    return bool(routes.repeats[route] * 2 > routes.counts[route])


def _is_chain_of_promises(objects: JavaScriptObjects, node: int) -> bool:
    return objects.class_name(node) == "Promise" and _is_in_chain(objects, node)


def _step(objects: JavaScriptObjects, holder: int, link: Link) -> Step | None:
    """Return the step by which code gets from the holder to the link's object, if it can."""
    if objects.nodes.property(holder, link.via) == link.node:
        return link.via
    return ENTRY if link.via.startswith("[") and _is_container(objects, holder) else None
