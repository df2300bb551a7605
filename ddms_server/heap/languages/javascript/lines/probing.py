"""Describing a holder so that it can be found again in the running program.

V8 forgets its objects' ids after each snapshot. So a collection is known by its class, its size
and what its entries are like, and the objects in it by their sizes.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from ddms_server.heap.arrays import where
from ddms_server.heap.formats.v8.edges import PROPERTY
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.index.routes import ROOT_ROUTE, Routes
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.lines import Line
from ddms_server.model.probes import Collection, NodeProbe

LEAST_GAIN = 2  # members, for a route to be what piles up; one may be a variable that was set late
MOST_FIELDS = 8  # tell one kind of entry from another
COMPARED_ENTRIES = 16  # whose common fields are taken
MOST_SIZES = 256  # strings have many
SHARE_OF_BYTES = 0.9  # the sizes that hold the rest are those of small parts, which any object has

_COLLECTIONS = ("Map", "Set", "Array")
_TYPES = {"object": "object", "closure": "function", "string": "string"}
_TYPES |= dict.fromkeys(("concatenated string", "sliced string"), "string")


def probe_of(
    objects: JavaScriptObjects, lead: Lead, lines: list[Line], *, noticeable: str
) -> NodeProbe | None:
    """Return what is needed to watch a holder that gains objects; None for any other."""
    if (gains := lead.new_members) is None:
        return None
    piles = [route for route in lead.way_from_owner if gains[route] >= LEAST_GAIN]
    if not piles:
        return None
    routes = lead.owners.routes
    return NodeProbe(
        lines=lines,
        thread=_thread_of(objects, routes, piles[0]),
        collection=_timers_among(objects, routes, piles)
        or _event_target_above(objects, routes, piles[0])
        or _collection_above(objects, routes, piles[0]),
        sizes=_sizes_below(objects, routes, piles[0]),
        noticeable=noticeable,
    )


def _thread_of(objects: JavaScriptObjects, routes: Routes, route: int) -> int:
    """Return the thread whose heap has a route's largest member."""
    return int(objects.graph.ids[routes.largest[route]]) // IDS_PER_THREAD


def _count_in_thread(objects: JavaScriptObjects, routes: Routes, route: int) -> int:
    """Return how many members share the largest one's heap. Threads of one script share routes."""
    threads = objects.graph.ids[routes.members(route)] // IDS_PER_THREAD
    return int((threads == _thread_of(objects, routes, route)).sum())


def _timers_among(
    objects: JavaScriptObjects, routes: Routes, piles: list[int]
) -> Collection | None:
    """Return the first pile that is one of timers, if there is any."""
    nodes = objects.nodes
    for pile in piles:
        timer = int(routes.largest[pile])
        if nodes.name(timer) == "Timeout" and (callback := nodes.property(timer, "_onTimeout")):
            return Collection("Timeout", int(routes.counts[pile]), callback=nodes.name(callback))
    return None


def _event_target_above(objects: JavaScriptObjects, routes: Routes, pile: int) -> Collection | None:
    """Return the `EventTarget` whose listeners a pile is. Node links them into a list."""
    nodes = objects.nodes
    if nodes.name(int(routes.largest[pile])) != "Listener":
        return None
    for route in reversed(routes.lineage(pile)):
        if nodes.property(int(routes.largest[route]), "<symbol kEvents>"):
            siblings = _count_in_thread(objects, routes, route)
            listeners = _count_in_thread(objects, routes, pile) // siblings
            return Collection("EventTarget", entries=listeners, siblings=siblings)
    return None


def _collection_above(objects: JavaScriptObjects, routes: Routes, pile: int) -> Collection | None:
    """Return the collection that has a pile's members, if it is of a class that can be watched."""
    if (above := int(routes.parents[pile])) == ROOT_ROUTE:
        return None
    node = int(routes.largest[above])
    kind = next((each for each in objects.nodes.constructors(node) if each in _COLLECTIONS), None)
    contents = objects.contents(node)
    if not kind or not contents or not contents.length:
        return None
    values = [value for _, value in islice(contents.entries(0), COMPARED_ENTRIES)]
    entry_type, entry_fields = _what_they_share(objects, values)
    return Collection(
        kind,
        entries=contents.length,
        siblings=_count_in_thread(objects, routes, above),
        entry_type=entry_type,
        entry_fields=entry_fields,
    )


def _what_they_share(objects: JavaScriptObjects, values: Sequence[object]) -> tuple[str, list[str]]:
    """Return the values' common `typeof`, or "" if they differ, and their common fields."""
    nodes = objects.nodes
    known = [value for value in values if isinstance(value, Ref)]
    types = {_TYPES.get(nodes.type_name(each), "") for each in known}
    if len(known) < len(values) or len(types) != 1:
        return "", []
    if types != {"object"}:
        return types.pop(), []
    fields = set.intersection(*(_fields_of(objects, each) for each in known))
    return "object", sorted(fields)[:MOST_FIELDS]


def _fields_of(objects: JavaScriptObjects, node: int) -> set[str]:
    """Return an object's own fields that have plain names, unlike symbols and private ones."""
    edges = objects.nodes.edges(node)
    first = edges.names[edges.types == PROPERTY][: MOST_FIELDS * 2].tolist()
    names = map(objects.nodes.string, first)
    return {name for name in names if name.isidentifier() and name != "__proto__"}


def _sizes_below(objects: JavaScriptObjects, routes: Routes, pile: int) -> list[int]:
    """Return the sizes of the objects that make up most of a pile, with all that it holds."""
    is_meant = routes.is_at_or_below(pile)
    held = where(routes.of_node, lambda each: is_meant.take(np.maximum(each, ~each)))
    sizes, counts = np.unique(objects.tables.own_sizes[held], return_counts=True)
    totals = sizes.astype(np.int64) * counts
    order = (-totals).argsort(kind="stable")
    enough = totals[order].cumsum().searchsorted(SHARE_OF_BYTES * totals.sum()) + 1
    return list(sizes[order[: min(enough, MOST_SIZES)]].tolist())
