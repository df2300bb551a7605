"""The mechanism by which a share piles up, where the dump proves one of its language's table."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.mechanisms import MANY, Stop, holding_member
from ddms_server.heap.index.routes import Routes
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.objects.interface import Objects, Ref
from ddms_server.model.mechanism import Mechanism

LEAST_EXPLAINED = 1 / 3  # of a share must lie below a stop, or its mechanism is beside the point
LEAST_FOLLOWED = 0.02  # of a share; low, since a collection's entries may be of many classes
LEAST_SPREAD = 4  # times the largest member's bytes; with less, that one is the cause, not the many


def mechanism_of(
    objects: Objects, share: Share, weights: Array, *, new_members: Array | None = None
) -> Mechanism | None:
    """Return the known way of leaking that the dump proves for a share, or None.

    The share's heaviest path is tried from the root down, and the first match wins. `weights` has
    each route's bytes, or their growth. With growth, `new_members` has how many objects each route
    has gained, so that those which only became larger do not count as piling up.
    """
    table, routes = language_of(objects.runtime).mechanisms, objects.index.routes
    if not table:
        return None
    weights, total = share.own_part(weights, routes), share.total(weights)
    line = heaviest_line(routes, share.owners[0], weights, least=total * LEAST_FOLLOWED)
    above_owner = routes.lineage(share.owners[0])
    for stop in _stops(objects, line, new_members):
        if stop.route not in above_owner and weights[stop.route] < total * LEAST_EXPLAINED:
            break
        classes = table.classes_of(objects, stop.node)
        for rule in table.rules:
            if _is_any_meant(classes, patterns=rule.at) and rule.proof(objects, stop):
                return rule.mechanism
    return None


def heaviest_line(routes: Routes, owner: int, weights: Array, *, least: float) -> list[int]:
    """Return the routes from a root to the owner, and on down through each heaviest child.

    The line ends where no child weighs at least `least`.
    """
    line, heavy = routes.lineage(owner), np.flatnonzero(weights >= max(least, 1))
    parents = routes.parents[heavy]
    while len(children := heavy[parents == line[-1]]):
        line.append(int(children[weights[children].argmax()]))
    return line


def _stops(objects: Objects, line: list[int], new_members: Array | None) -> list[Stop]:
    """Return a stop for each route of a line, from the root down."""
    routes, stops = objects.index.routes, list[Stop]()
    for route in reversed(line):
        below, node = stops[-1] if stops else None, int(routes.largest[route])
        if below and not routes.repeats[route]:  # in a chain, the largest is the first link
            holder, _ = holding_member(objects, int(routes.largest[below.route]))
            node = holder if routes.of_node[holder] == route else node
        has_risen = new_members is None or new_members[route] > 0
        piles_up = bool(has_risen) and _has_many(routes, route)
        stops.append(Stop(objects, route, Ref(node), piles_up=piles_up, below=below))
    return stops[::-1]


def _has_many(routes: Routes, route: int) -> bool:
    """Return whether a route has many members, of which no few hold nearly all."""
    if routes.repeats[route] >= MANY:  # a chain, whose first link holds all the others
        return True
    is_spread = routes.heap_bytes[route] >= LEAST_SPREAD * routes.largest_bytes[route]
    return bool(routes.counts[route] >= MANY and is_spread)


def _is_any_meant(classes: Sequence[str], *, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in classes for pattern in patterns)
