"""Dividing a heap's bytes among the variables that are to blame for them."""

from dataclasses import dataclass

import numpy as np

from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import ROOT_ROUTE, Routes

MOST_ROUTES = 3000  # of the heaviest are looked at, since naming each one reads the dump


@dataclass
class Share:
    """What some owners are blamed for: all below them, but for `others`, which have a share."""

    owners: list[int]
    others: list[int]

    def total(self, by_route: Array) -> int:
        """Return the share's part of a column, whose figure for a route covers those below it."""
        return int(by_route[self.owners].sum() - by_route[self.others].sum())

    def series(self, table: Array) -> list[int]:
        """Return the share's part of each of a table's columns."""
        return [self.total(column) for column in table.T]

    def own_part(self, by_route: Array, routes: Routes) -> Array:
        """Return a copy of a column, in which no route's figure covers the `others`."""
        own = by_route.copy()
        for other in self.others:
            own[routes.lineage(other)] -= by_route[other]
        return own

    def covers(self, lineage: list[int]) -> bool:
        """Return whether the route with this lineage is in the share."""
        bounds = [route for route in lineage if route in self.owners or route in self.others]
        return bool(bounds) and bounds[-1] in self.owners

    def join(self, other: "Share") -> None:
        nested = {*self.owners, *other.owners} & {*self.others, *other.others}
        self.owners = [route for route in self.owners + other.owners if route not in nested]
        self.others = [route for route in self.others + other.others if route not in nested]


def shares(owners: Owners, weights: Array, least: int) -> list[Share]:
    """Return the shares of at least this weight, largest first.

    A route's weight covers the routes below it. What is too little for a share of its own goes to
    the owner above.
    """
    routes, heavy = owners.routes, np.flatnonzero(weights >= max(least, 1))
    heavy = heavy[largest_first(weights[heavy], MOST_ROUTES)].tolist()
    found, outermost = dict[object, Share](), list[int]()
    for owner in sorted({owners.owner(route) for route in heavy} - {ROOT_ROUTE}, reverse=True):
        share = Share([owner], [each for each in outermost if owner in routes.lineage(each)])
        if share.total(weights) >= least:
            outermost = [owner, *(each for each in outermost if each not in share.others)]
            if (same := found.setdefault(_likeness(owners, owner), share)) is not share:
                same.join(share)
    for share in found.values():
        share.owners.sort(key=lambda route: -weights[route])
    return sorted(found.values(), key=lambda share: -share.total(weights))


def _likeness(owners: Owners, owner: int) -> object:
    """Return a key that one variable has in every loader, and a linked list at both its ends."""
    link = owners.link(owner)
    if owners.is_chain(owner):
        return int(owners.routes.parents[owner]), owners.words.noun(link.node)
    name = owners.name(owner)
    return name.variable, name.container, link.written, link.how
