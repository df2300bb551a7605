"""The arrays of the index that are the same for every format.

A *node* is an object's number, from 0. One more node, `root`, stands for all that the runtime holds
by itself. A *kind* is a class's number; classes of one name from several loaders have one each. A
*place* is a reachable node's position in the dominator tree.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import SLAB, Array, runs, spans, where
from ddms_server.heap.index.packed import Packable


def kind_type(count: int) -> type[np.integer]:
    """The type for `kinds`. A narrow one is quicker to scan."""
    return np.uint16 if count < 2**16 else np.int32


def nodes_with_ids(sorted_ids: Packable, wanted: Array) -> Array:
    """For HPROF, whose nodes are in the order of their ids. -1 for null, or an unknown id."""
    found = sorted_ids.searchsorted(wanted).clip(max=len(sorted_ids) - 1)
    return np.where((sorted_ids[found] == wanted) & (wanted != 0), found, -1)


@dataclass(frozen=True)
class Graph:
    """Node n's strong references are `targets[starts[n]:starts[n + 1]]`.

    For each of those, `field_hashes` has a hash of its field's name, or 0 for an element.
    References that keep nothing alive, such as weak ones, are the pairs of `loose_sources` and
    `loose_targets`. `ids` is the only column with no entry for `root`.
    """

    kind_names: list[str]
    ids: Packable
    kinds: Array
    sizes: Packable
    is_shared: Array  # with other processes, as Android's zygote and image are
    starts: Packable
    targets: Array
    field_hashes: Array
    loose_sources: Array
    loose_targets: Array

    @property
    def root(self) -> int:
        return len(self.ids)

    def successors(self, node: int) -> Array:
        return self.targets[self.starts[node] : self.starts[node + 1]]

    def edges_from(self, nodes: Array) -> tuple[Array, Array]:
        """The source and the index of each of their strong references."""
        rows, edges = spans(self.starts, nodes)
        return nodes[rows], edges

    def find_ids(self, ids: Array) -> Array:
        """Return the node with each of these ids, or -1. It sorts all of the graph's ids."""
        own = np.asarray(self.ids)
        order = own.argsort(kind="stable")
        found = order[own[order].searchsorted(ids).clip(max=self.root - 1)]
        return np.where(own[found] == ids, found, -1)

    def nodes_of_class(self, name: str) -> Array:
        return self.nodes_of([kind for kind, own in enumerate(self.kind_names) if own == name])

    def nodes_of(self, kinds: list[int]) -> Array:
        """In order. It scans one column."""
        if not kinds:
            return np.zeros(0, np.int64)
        if len(kinds) == 1:
            return where(self.kinds[:-1], lambda kind: kind == kinds[0])
        is_meant = np.zeros(len(self.kind_names), bool)
        is_meant[kinds] = True
        return where(self.kinds[:-1], is_meant.take)


@dataclass(frozen=True)
class Referrers:
    """Those that refer to node n strongly are `sources[starts[n]:starts[n + 1]]`, in order."""

    starts: Packable
    sources: Packable

    def of(self, node: int) -> Array:
        """One that refers to it twice is there twice."""
        return self.sources[self.starts[node] : self.starts[node + 1]]


@dataclass(frozen=True)
class DominatorTree:
    """The reachable nodes in preorder, so that what the one at place p dominates is a range.

    A node dominates those that every path from the root reaches through it. `nodes[p]` is the node,
    `parents[p]` the place of its dominator, `ends[p]` the place after its range, and `retained[p]`
    the bytes of the range. The root is at place 0. `places[node]` is -1 for an unreachable node.
    """

    nodes: Packable
    parents: Packable
    ends: Packable
    places: Packable
    retained: Packable

    @cached_property
    def plain_ends(self) -> Array:
        """Return `ends` unpacked, as a kernel needs them."""
        return np.asarray(self.ends)

    def children(self, place: int) -> Array:
        parent = np.int32(place)  # a wider number would widen the whole column
        return where(self.parents, lambda up: up == parent, place + 1, int(self.ends[place]))

    def retained_of(self, nodes: Array | int) -> Array:
        """0 for an unreachable node."""
        places = self.places.take(nodes)
        return np.where(places > 0, self.retained.take(places), 0)


@dataclass(frozen=True)
class ClassTotals:
    """Sums over the dominator tree, by class.

    `retained[kind]` leaves out what another object of the same class name dominates. `running[i]`
    has the count and the bytes of each kind before place `i * step`.
    """

    retained: Array
    running: Array
    step: int

    def below(self, graph: Graph, tree: DominatorTree, places: Array) -> Array:
        """Return the counts and the bytes of each kind in what these places dominate.

        None of them may dominate another. Whole steps are taken from the running totals.
        """
        firsts, ends = places.astype(np.int64) + 1, tree.ends[places].astype(np.int64)
        lows, highs = -(-firsts // self.step), ends // self.step
        has_steps = lows < highs
        lows, highs = lows[has_steps], highs[has_steps]
        totals: Array = (self.running[highs] - self.running[lows]).sum(axis=0, dtype=np.int64)

        firsts = np.concatenate([firsts[~has_steps], firsts[has_steps], highs * self.step])
        ends = np.concatenate([ends[~has_steps], lows * self.step, ends[has_steps]])
        counts = ends - firsts
        slab_starts = np.flatnonzero(np.diff(counts.cumsum() // SLAB)) + 1
        for slab in np.split(np.arange(len(counts)), slab_starts):
            nodes = tree.nodes[runs(firsts[slab], counts[slab])]
            kinds, width = graph.kinds[nodes], len(graph.kind_names)
            totals[0] += np.bincount(kinds, minlength=width)
            totals[1] += np.bincount(kinds, graph.sizes[nodes], width).astype(np.int64)
        return totals


@dataclass(frozen=True)
class Copies:
    """The most wasteful sets of equal plain data: one node of each, and how many there are."""

    samples: Array
    counts: Array
