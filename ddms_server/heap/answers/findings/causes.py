"""Putting a cause before its effects, when one leak makes several holders grow.

A weak table's entry lasts as long as its key does. So however large the table has become, the
holder to mend is the one that keeps the keys.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.answers.findings.contents import FindingContents
from ddms_server.heap.answers.findings.piles import SURELY_NEW
from ddms_server.heap.answers.findings.series import RouteSeries
from ddms_server.heap.arrays import Array, where
from ddms_server.heap.holders.owners import Owners

MOST_EFFECTS = 5  # only this many of the largest holders are checked: each check scans all nodes
SAMPLE = 24  # entries are checked for weak references; each costs a read of the dump
LEAST_VOTES = 0.25  # of a sample must agree; low, since it also has old entries and other objects


def causes_first(series: RouteSeries, shares: list[Share], gains: Array) -> list[int]:
    """Return the shares' indexes, with the holder of a weak table's keys moved before the table."""
    order = list(range(len(shares)))
    for effect in order[:MOST_EFFECTS] if len(shares) > 1 else []:
        cause = _keeper(series, shares[effect], shares, gains)
        if cause is not None and order.index(cause) > order.index(effect):
            order.remove(cause)
            order.insert(order.index(effect), cause)
    return order


def _keeper(series: RouteSeries, share: Share, shares: list[Share], gains: Array) -> int | None:
    """Return the index of the share whose new objects this one's entries refer to weakly."""
    routes = series.last.routes
    for entries, new_entries in _entry_routes(series, share, gains):
        nodes = _sample_with_parts(series.last, entries)
        votes = Counter(route for node in nodes for route in _weakly_held(series.last, node))
        for kept, count in votes.most_common(1):
            if count >= LEAST_VOTES * len(nodes) and 2 * series.new_members[kept] >= new_entries:
                lineage = routes.lineage(kept)
                return next((at for at, each in enumerate(shares) if each.covers(lineage)), None)
    return None


def _entry_routes(series: RouteSeries, share: Share, gains: Array) -> Iterator[tuple[int, int]]:
    """Yield each route that may hold the entries of the share's growing collection.

    First comes the collection's own route, which its entry objects may count with, and then those
    of its keys and values. With each comes the number of entries gained.
    """
    routes, has_risen = series.last.routes, series.new_members >= SURELY_NEW
    line = FindingContents(series.last, share, share.own_part(gains, routes)).line
    if (pile := next((route for route in line if has_risen[route]), None)) is None:
        return
    collection, gained = int(routes.parents[pile]), int(series.new_members[pile])
    if collection in line:
        yield collection, gained
        beside = np.flatnonzero(has_risen & (routes.parents == collection)).tolist()
        yield from ((route, gained) for route in beside[:MOST_EFFECTS])


def _sample_with_parts(owners: Owners, route: int) -> list[int]:
    """Return an even sample of a route's objects, including insides such as a map's entries."""
    nodes = where(owners.routes.of_node, lambda routes: (routes == route) | (routes == ~route))
    return list(nodes[:: max(len(nodes) // SAMPLE, 1)].tolist())


def _weakly_held(owners: Owners, node: int) -> set[int]:
    """Return the routes of the live objects that the node refers to weakly."""
    routes = owners.routes
    if owners.words.is_collection(node):
        return set()
    alive = (each for each in owners.objects.weak_targets(node) if routes.holders[each] >= 0)
    return set(map(routes.route_of, alive))
