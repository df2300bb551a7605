"""Dividing a heap's bytes among the variables that are to blame for them."""

from dataclasses import dataclass, field

import numpy as np

from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import MANY_REPEATS, Owners
from ddms_server.heap.index.routes import ROOT_ROUTE

MOST_ROUTES = 3000  # that are looked at


@dataclass
class Share:
    """What some owners are blamed for: all below them, but for the `others`, which have a share.

    `other_holders` are variables that hold the same objects.
    """

    owners: list[int]
    others: list[int]
    other_holders: list[str] = field(default_factory=list)

    def total(self, by_route: Array) -> int:
        """Of a column whose figure for a route covers the routes below it."""
        return int(by_route[self.owners].sum() - by_route[self.others].sum())

    def join(self, other: "Share") -> None:
        nested = {*self.owners, *other.owners} & {*self.others, *other.others}
        self.owners = [route for route in self.owners + other.owners if route not in nested]
        self.others = [route for route in self.others + other.others if route not in nested]


def shares(owners: Owners, weights: Array, least: int) -> list[Share]:
    """Those of at least this weight, largest first. `weights` covers the routes below each.

    What is too little for a share of its own goes to the owner above.
    """
    routes, heavy = owners.routes, np.flatnonzero(weights >= max(least, 1))
    heavy = heavy[largest_first(weights[heavy], MOST_ROUTES)].tolist()
    found, outermost = dict[object, Share](), list[int]()
    for owner in sorted({owners.owner(route) for route in heavy} - {ROOT_ROUTE}, reverse=True):
        share = Share([owner], [each for each in outermost if owner in routes.lineage(each)])
        if share.total(weights) >= least:
            outermost = [owner, *(each for each in outermost if each not in share.others)]
            if (same := found.setdefault(_identity(owners, owner), share)) is not share:
                same.join(share)
    for share in found.values():
        share.owners.sort(key=lambda route: -weights[route])
    return sorted(found.values(), key=lambda share: -share.total(weights))


def _identity(owners: Owners, owner: int) -> object:
    """The same for one variable in several loaders, and for the two ends of a linked list."""
    routes = owners.routes
    if routes.repeats[owner] >= MANY_REPEATS:
        return int(routes.parents[owner]), owners.words.noun(int(routes.largest[owner]))
    link = owners.link(owner)
    return owners.name(owner), link.written, link.how
