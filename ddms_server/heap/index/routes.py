"""Who holds each object: one path to it, and the sums over all paths that are alike.

The shortest path is often not the one that a programmer would blame. So some references are
*late*: each has a tier, and is followed only when the lower tiers lead to nothing new. A `Plan`
lists them. The search gives every object that it reaches one *holder*, the node before it.

A *route* is all the objects whose paths are alike: they go through the same fields to objects of
the same identity, whichever entries of a collection they take. Those objects are its *members*. A
*part*, such as the table of a map or the bytes of a string, is no member, and counts with the route
of its holder. A path that repeats itself, as in a linked list, returns to the route that it had.
So the routes are a small tree, in which every byte counts once.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.index.packed import Packable

UNREACHED = -1
ROOT_ROUTE = 0
FIRST_NAMED_LABEL = 1 << 16  # the labels below it are the graph's `field_hashes`


class Role(IntEnum):
    """How the objects of a class figure in a path. From `COLLECTION` on, fields are not told."""

    PLAIN = 0
    RECORD = 1  # its class says nothing, as with JavaScript's plain objects
    COLLECTION = 2
    WRAPPER = 3  # a collection made of other objects; it is a part if another wrapper holds it
    ARRAY = 4  # it is a part if a wrapper holds it
    PART = 5
    BRANCH = 6  # a part whose arrays are parts too, as an inner node of a hash trie is


class Tier(IntEnum):
    """The order of blame: an object with several holders is charged to the lowest tier."""

    STATIC = 0
    THREAD_LOCAL = 1
    THREAD = 2
    OWN_LOCAL_OBJECT = 3  # of the program's own class, so that its fields come before other locals
    OWN_LOCAL = 4
    THREAD_FIELD = 5
    LIBRARY_LOCAL = 6
    OTHER_ROOT = 7
    INTERNAL = 8
    CODE = 9  # and types, which every program of the runtime has
    KNOWN_LEAK = 10
    PASSING = 11  # it ends by itself, as a local of Android's main thread does
    SOFT = 12
    FINALIZER = 13


def name_hash(name: str) -> int:
    """31 bits, the same in every dump."""
    return zlib.crc32(name.encode(errors="replace")) >> 1


def field_hash(name: str) -> int:
    """For `Graph.field_hashes`."""
    return name_hash(name) % (FIRST_NAMED_LABEL - 1) + 1


@dataclass(frozen=True)
class Plan:
    """`roles` is by kind, and `identities` by node: a hash of its class's name, or of its own.

    The late references are in the order of their sources. Each has a label as an edge has, or else
    `FIRST_NAMED_LABEL` plus an index into `names`. Only a late reference leads to a `reserved`
    node, or along one of the `closed_edges`. The root has no references but its late ones.
    """

    roles: Array
    identities: Array
    late_sources: Array
    late_targets: Array
    late_tiers: Array
    late_labels: Array
    names: list[str]
    reserved: Array
    closed_edges: Array
    native_nodes: Array
    native_sizes: Array


@dataclass(frozen=True)
class Routes:
    """`holders` and `of_node` are by node. The latter is a part's complement, and garbage's 0.

    The columns from `parents` to `tiers` are by route, and a route comes after its parent. `steps`
    is a hash of its last field and identity, and `signatures` of all of them. Of its `counts`
    members, `repeats` are held through another. `heap_bytes` and `native_bytes` cover the routes
    below it too. `largest` is the member through which the most bytes are held: `largest_bytes`.

    The sorted `named_nodes` were reached by a late reference with the name `names[named_as]`.
    """

    holders: Packable
    of_node: Array
    parents: Array
    steps: Array
    signatures: Array
    counts: Array
    repeats: Array
    heap_bytes: Array
    native_bytes: Array
    largest: Array
    largest_bytes: Array
    tiers: Array
    named_nodes: Array
    named_as: Array
    names: list[str]
    native_nodes: Array
    native_sizes: Array

    def route_of(self, node: int) -> int:
        """For a node that was reached, be it a member or a part."""
        route = int(self.of_node[node])
        return max(route, ~route)

    def routes_of(self, nodes: Array) -> Array:
        routes = self.of_node.take(nodes)
        return np.asarray(np.maximum(routes, ~routes, dtype=np.int32))

    def members(self, route: int) -> Array:
        """It scans one column, unless there is only one."""
        if self.counts[route] == 1:
            return self.largest[route : route + 1]
        return where(self.of_node, lambda routes: routes == route)

    def sample_of(self, route: int, most: int) -> list[int]:
        """Up to `most` of its members, evenly spread."""
        members = self.members(route)
        return list(members[:: -(-len(members) // most)].tolist())

    def lineage(self, route: int) -> list[int]:
        """From a child of the root down to itself."""
        found = []
        while route != ROOT_ROUTE:
            found.append(route)
            route = int(self.parents[route])
        return found[::-1]

    def is_at_or_below(self, top: int) -> Array:
        """Return for each route whether it is `top`, or leads on from that."""
        is_below = np.arange(len(self.parents)) == top
        later, parents = is_below[top + 1 :], self.parents[top + 1 :]  # a route follows its parent
        while (next_level := is_below[parents] & ~later).any():
            later |= next_level
        return np.asarray(is_below)

    def sum_of(self, nodes: Array, amounts: Array) -> Array:
        """Return for each route the amounts of those of the nodes that are on it, or below it."""
        is_reached = self.holders[nodes] >= 0
        own = np.zeros(len(self.parents), np.int64)
        np.add.at(own, self.routes_of(nodes[is_reached]), amounts[is_reached].astype(np.int64))
        return self.with_those_below(own)

    def with_those_below(self, own: Array) -> Array:
        """Return for each route its own figure plus those of all the routes below it."""
        totals, rising = own.astype(np.int64), own.astype(np.int64)
        while len(routes := np.flatnonzero(rising[1:]) + 1):  # each pass lifts them by one level
            lifted = np.zeros_like(totals)
            np.add.at(lifted, self.parents[routes], rising[routes])
            totals += lifted
            rising = lifted
        return totals

    def part_in(self, tiers: Sequence[Tier], totals: Array) -> Array:
        """Return how much of each route's total lies in these tiers. A total covers those below."""
        is_inside = np.isin(self.tiers, tiers)
        is_outermost = is_inside & ~is_inside[self.parents]
        return np.where(is_inside, totals, self.with_those_below(totals * is_outermost))

    def name_of_reference_to(self, node: int) -> str | None:
        at = self.named_nodes.searchsorted(np.int32(node))
        is_named = at < len(self.named_nodes) and self.named_nodes[at] == node
        return self.names[self.named_as[at]] if is_named else None

    def nodes_in(self, tier: Tier) -> Array:
        """Return the nodes whose routes are of this tier. It scans one column, if there are any."""
        is_meant = self.tiers == tier
        if not is_meant.any():
            return np.zeros(0, np.int64)
        return where(self.of_node, lambda routes: is_meant.take(np.maximum(routes, ~routes)))

    def bytes_in(self, tier: Tier) -> int:
        """What is reached first by the references of this tier."""

        def from_tier(least: int) -> int:
            is_late = self.tiers >= least
            return int(self.heap_bytes[is_late & ~is_late[self.parents]].sum())

        return from_tier(tier) - from_tier(tier + 1)
