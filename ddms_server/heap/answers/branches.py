"""The dominator tree in pieces that are small enough to draw.

A *branch* is one object, or a group of objects of one class. Its *parts* are the branches just
below it: an object that has much of its dominator's bytes stands alone, and the others are grouped
by class. So a group is known by any of its objects, and by how many `levels` it lies below the
nearest object that stands alone.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.items import item
from ddms_server.heap.answers.paging import page_end
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import link_to
from ddms_server.heap.kernels.jit import NumberList, kernel
from ddms_server.heap.results import Branch, OpenedBranch
from ddms_server.model.errors import NotFound

MOST_GROUPS_DRAWN = 16  # below one branch
MOST_ANCESTORS = 12
ALONE_FROM = 0.05  # of its dominator
SMALLEST = 0.0002  # of the branch that is drawn


class _Extent(NamedTuple):
    """How much of a tree to draw. `objects` bounds the time: it counts those that are opened."""

    branches: int
    depth: int
    objects: float


_FOR_A_REPORT = _Extent(branches=1500, depth=25, objects=math.inf)
_FOR_A_PAGE = _Extent(branches=500, depth=5, objects=600_000)


class _Group(NamedTuple):
    """A branch, by the places of its objects in the dominator tree."""

    places: Array
    size: int
    levels: int


def branches(owners: Owners) -> Branch:
    """The top of the tree."""
    root = _alone(owners, 0)
    return _drawn(owners, root, _Parts(owners, root), _FOR_A_REPORT)


def opened_branch(
    owners: Owners, what: str | int | None, levels: int, *, skip: int, top: int | None
) -> OpenedBranch:
    """The branch of an object, or with None the root."""
    objects, tree = owners.objects, owners.objects.index.tree
    place = 0 if what is None else int(tree.places[lookup.objects_meant(objects, what)[0]])
    if place < 0:
        raise NotFound(f"{what} is not held strongly, and so is not in the dominator tree")
    *above, group = _way_down_to(owners, place, levels)
    parts = _Parts(owners, group)
    members = group.places if len(group.places) > 1 else group.places[:0]
    largest = largest_first(tree.retained.take(members), page_end(len(members), skip, top))[skip:]
    return OpenedBranch(
        trail=[_described(owners, each) for each in above[-MOST_ANCESTORS:]],
        branch=_drawn(owners, group, parts, _FOR_A_PAGE),
        parts=[_described(owners, p) for p in parts.page(skip, page_end(parts.count, skip, top))],
        part_count=parts.count,
        members=[item(objects, node) for node in tree.nodes[members[largest]].tolist()],
    )


class _Parts:
    """The parts of one branch. A group's objects are picked out only when it is asked for."""

    def __init__(self, owners: Owners, parent: _Group) -> None:
        graph, tree = owners.objects.graph, owners.objects.index.tree
        self._levels = parent.levels + 1
        self._places = _children(parent.places, tree.plain_ends)
        sizes = tree.retained.take(self._places)
        self._kinds = graph.kinds.take(tree.nodes.take(self._places)).astype(np.intp)
        least = max(parent.size * ALONE_FROM, 1) if len(parent.places) == 1 else math.inf
        alone = np.flatnonzero(sizes >= least)
        self.alone = [_Group(self._places[at : at + 1], int(sizes[at]), 0) for at in alone]
        self._kinds[alone] = self._kind_of_alone = len(graph.kind_names)
        self._size_of_kind = np.bincount(self._kinds, sizes).astype(np.int64)
        present = np.flatnonzero(np.bincount(self._kinds)[: self._kind_of_alone])
        self._kinds_by_size = present[(-self._size_of_kind[present]).argsort(kind="stable")]
        self.count = len(self.alone) + len(present)

    def page(self, start: int, end: int) -> list[_Group]:
        """Largest first."""
        sized: list[tuple[int, _Group | int]] = [(each.size, each) for each in self.alone]
        sized += [(self._size_of_kind[kind], kind) for kind in self._kinds_by_size[:end].tolist()]
        sized.sort(key=lambda pair: -pair[0])
        return [p if isinstance(p, _Group) else self._of_kind(p) for _, p in sized[start:end]]

    def largest_groups(self, most: int, least_size: float) -> Iterator[_Group]:
        for kind in self._kinds_by_size[:most].tolist():
            if self._size_of_kind[kind] >= least_size:
                yield self._of_kind(kind)

    def containing(self, place: int) -> _Group:
        kind = int(self._kinds[(self._places == place).argmax()])
        if kind == self._kind_of_alone:
            return next(each for each in self.alone if each.places[0] == place)
        return self._of_kind(kind)

    def _of_kind(self, kind: int) -> _Group:
        places = self._places[self._kinds == kind]
        return _Group(places, int(self._size_of_kind[kind]), self._levels if len(places) > 1 else 0)


def _alone(owners: Owners, place: int) -> _Group:
    return _Group(np.array([place], np.int32), int(owners.objects.index.tree.retained[place]), 0)


def _way_down_to(owners: Owners, place: int, levels: int) -> list[_Group]:
    """The last is the branch that is meant. A long way lacks its start."""
    parents, upwards = owners.objects.index.tree.parents, [place]
    while upwards[-1] and len(upwards) <= levels + MOST_ANCESTORS:
        upwards.append(int(parents[upwards[-1]]))
    levels = min(levels, len(upwards) - 1)
    way = [_alone(owners, each) for each in reversed(upwards[levels:])]
    for member in reversed(upwards[:levels]):
        way.append(_Parts(owners, way[-1]).containing(member))
    return way


def _drawn(owners: Owners, group: _Group, its_parts: _Parts, extent: _Extent) -> Branch:
    """The largest are opened first. What a branch's children leave over is its own, or small."""
    top, least, order = _described(owners, group), max(group.size * SMALLEST, 1), itertools.count()
    pending = [(0, next(order), 1, top, group)]
    branches_left, objects_left = extent.branches, extent.objects
    while pending and branches_left > 0:
        _, _, depth, parent, group = heapq.heappop(pending)
        if parent is not top:
            if len(group.places) > objects_left:
                continue
            objects_left -= len(group.places)
        parts = its_parts if parent is top else _Parts(owners, group)
        drawn = [*parts.alone, *parts.largest_groups(MOST_GROUPS_DRAWN, least)]
        for part in sorted(drawn, key=lambda each: -each.size):
            parent.children.append(child := _described(owners, part))
            branches_left -= 1
            if depth < extent.depth:
                heapq.heappush(pending, (-part.size, next(order), depth + 1, child, part))
    return top


def _described(owners: Owners, group: _Group) -> Branch:
    objects, places = owners.objects, group.places
    graph, tree = objects.graph, objects.index.tree
    if places[0] == 0:
        return Branch("0x0", "all", group.size, "", 1, [])
    node = int(tree.nodes[places[tree.retained.take(places).argmax()]])
    name = objects.label(node) if len(places) == 1 else graph.kind_names[graph.kinds[node]]
    via = link_to(owners.words, node).via
    return Branch(hex(objects.id_of(node)), name, group.size, via, len(places), [], group.levels)


def _children(places: Array, ends: Array) -> Array:
    """Return the places of the children of each of these places, in the dominator tree."""
    children = NumberList()
    _list_children(places, ends, children)
    return children.array().astype(np.int32)


@kernel
def _list_children(places: Array, ends: Array, children: NumberList) -> None:
    for place in places:
        child = place + 1
        while child < ends[place]:
            children.append(child)
            child = ends[child]
