"""Dominators by the Semi-NCA algorithm, with no recursion. This knows nothing of heaps.

A depth-first search numbers the nodes, and every array but `numbers` is by that number. A node's
*semidominator* is the lowest number from which a path of higher numbers leads to it. Its dominator
is then the nearest ancestor in the dominator tree so far that is no higher than that. The time is
nearly linear, and the memory six numbers for each node and three for each edge that points back.

Most nodes have a single referrer, which is their semidominator. An edge back from such a node tells
no more than one from its *anchor*, its nearest ancestor with several referrers. So the edges from
all the objects below one anchor to one target, such as to their class, are listed only once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import DominatorTree
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch

_NO_REFERRER, _SEVERAL_REFERRERS = -1, -3  # in `numbers`, until a node gets its number
RECENT_EDGES = 1024  # that are remembered, to be listed only once; a power of two


class Search(NamedTuple):
    """What the rest of the algorithm needs, so that the graph can leave memory before it.

    `visited` and `parents` are the two rows of `pair`, which can later hold wide numbers. The first
    `listed` of `back_edges` each lead from a node, or its anchor, to one with a lower number.
    """

    reached: int
    numbers: Array
    pair: Array
    semi: Array
    listed: int
    back_edges: Array
    stack: Array


def depth_first(
    starts: Array,
    targets: Array,
    root: int,
    room: Workspace,
    on_reached: Callable[[Array], object] = lambda is_reached: None,
) -> Search:
    """`on_reached` is told for each node whether the root reaches it, as soon as that is known."""
    total = len(starts) - 1
    numbers, semi = room.full(total, _NO_REFERRER), room.zeros(total)
    visited, parents = pair = room.zeros(2 * total, in_order=True).reshape(2, -1)
    stack, anchors = room.mostly_unused(total), room.mostly_unused(total)
    back_edges = room.mostly_unused(2 * len(targets) + 2).reshape(-1, 2)
    _count_referrers(targets, numbers)
    count, used = _search(
        starts, targets, root, numbers, visited, parents, semi, back_edges,
        stack, anchors, np.zeros((RECENT_EDGES, 2), np.int32),
    )  # fmt: skip
    on_reached(numbers >= 0)
    return Search(count, numbers, pair, semi, used, back_edges, stack)


def dominator_tree(search: Search, weights: Array, room: Workspace) -> DominatorTree:
    """The search is used up."""
    count, numbers, pair, semi, listed, back_edges, stack = search
    visited, parents = pair[:, :count]
    bounds, later = room.zeros(count + 1, in_order=True), room.zeros(listed)
    _group_by_target(back_edges[:listed], bounds, later)
    # The arrays that have done their work are used again, since fresh memory is slow.
    best = back_edges.reshape(-1)[:count]
    _find_dominators(parents, semi, bounds, later, numbers, best, stack)
    places, nodes, parents_by_place, spans = numbers, semi[:count], bounds[:count], best
    places.fill(-1)
    spans.fill(1)
    _preorder(visited, parents, spans, nodes, parents_by_place, places)
    ends, retained = spans, pair.reshape(-1).view(np.int64)[:count]
    ends.fill(0)
    retained.fill(0)
    _accumulate(nodes, parents_by_place, weights, ends, retained)
    return DominatorTree(nodes, parents_by_place, ends, places, retained)


@kernel
def _count_referrers(targets: Array, numbers: Array) -> None:
    for edge in range(len(targets)):
        prefetch(numbers, targets[min(edge + 2 * AHEAD, len(targets) - 1)])
        if numbers[targets[edge]] != _SEVERAL_REFERRERS:
            numbers[targets[edge]] -= 1


@kernel
def _search(
    starts: Array, targets: Array, root: int, numbers: Array, visited: Array, parents: Array,
    semi: Array, back_edges: Array, resume: Array, anchors: Array, recent: Array,
) -> tuple[int, int]:  # fmt: skip
    """Number the nodes that the root reaches. Returns how many there are, and of `back_edges`.

    A predecessor with a lower number is folded into `semi` at once, and the others are listed as
    (source, target). `resume` and `anchors` have the next edge and the anchor at each depth, and
    `recent` the last edges listed, by the low bits of their targets.
    """
    numbers[root], visited[0] = 0, root
    count, used, current, depth, fetched = 1, 0, 0, 0, 0
    edge, end = starts[root], starts[root + 1]
    while True:
        if edge < end:
            target = targets[edge]
            edge += 1
            if edge + AHEAD < end:
                prefetch(numbers, targets[edge + AHEAD])
                prefetch(starts, targets[edge + AHEAD])
                prefetch(targets, starts[targets[edge + AHEAD // 2]])
            number = numbers[target]
            if number < 0:
                numbers[target], visited[count] = count, target
                parents[count] = semi[count] = current
                if starts[target] < starts[target + 1]:
                    resume[depth], current, depth = edge, count, depth + 1
                    anchors[depth] = count if number == _SEVERAL_REFERRERS else anchors[depth - 1]
                    edge, end = starts[target], starts[target + 1]
                    fetched = _prefetch_from(edge, fetched, targets, numbers)
                count += 1
            elif current <= number:
                semi[number] = min(semi[number], current)
            else:
                source = anchors[depth] if anchors[depth] > number else current
                slot = number & (RECENT_EDGES - 1)
                if recent[slot, 0] != source or recent[slot, 1] != number:
                    recent[slot, 0], recent[slot, 1] = source, number
                    back_edges[used, 0], back_edges[used, 1] = source, number
                    used += 1
        elif depth:
            current, depth = parents[current], depth - 1
            edge, end = resume[depth], starts[visited[current] + 1]
        else:
            return count, used


@kernel
def _prefetch_from(edge: int, fetched: int, targets: Array, numbers: Array) -> int:
    """Begin to load what the next edges lead to, and return the edge up to which that is done.

    It runs on into the next nodes' edges, since an object's children mostly lie just after it.
    """
    if not edge <= fetched <= edge + 4 * AHEAD:
        fetched = edge
    while fetched < min(edge + 2 * AHEAD, len(targets)):
        prefetch(numbers, targets[fetched])
        fetched += 1
    return fetched


@kernel
def _group_by_target(edges: Array, bounds: Array, sources: Array) -> None:
    """Those of target t become `sources[bounds[t]:bounds[t + 1]]`."""
    last = len(edges) - 1
    for edge in range(len(edges)):
        prefetch(bounds, edges[min(edge + AHEAD, last), 1])
        bounds[edges[edge, 1]] += 1
    for target in range(1, len(bounds)):
        bounds[target] += bounds[target - 1]
    for edge in range(len(edges)):
        prefetch(bounds, edges[min(edge + 2 * AHEAD, last), 1])
        prefetch(sources, bounds[edges[min(edge + AHEAD, last), 1]] - 1)
        bounds[edges[edge, 1]] -= 1
        sources[bounds[edges[edge, 1]]] = edges[edge, 0]


@kernel
def _find_dominators(
    parents: Array, semi: Array, bounds: Array, later: Array,
    ancestors: Array, best: Array, path: Array,
) -> None:  # fmt: skip
    """Turns `parents` into immediate dominators.

    `later[bounds[n]:bounds[n + 1]]` are the sources of the back edges to n.
    The first loop finds semidominators, from the highest number down. The nodes that it has done
    are a forest, in which `ancestors` leads upwards and `best` is the lowest semidominator on the
    way; each climb shortens the path that it took. The second loop then builds the dominator tree
    from the lowest number up.
    """
    for node in range(len(parents) - 1, 0, -1):
        for edge in range(bounds[node + 1] - 1, bounds[node] - 1, -1):
            predecessor = later[edge]
            distant = later[max(edge - 2 * AHEAD, 0)]
            above_nearer = ancestors[later[max(edge - AHEAD, 0)]]
            prefetch(ancestors, distant)
            prefetch(best, distant)
            prefetch(ancestors, above_nearer)
            prefetch(best, above_nearer)
            climber, length = predecessor, 0
            while ancestors[climber] > node:
                path[length], length, climber = climber, length + 1, ancestors[climber]
            for step in range(length - 1, -1, -1):
                below = path[step]
                best[below] = min(best[below], best[ancestors[below]])
                ancestors[below] = ancestors[ancestors[below]]
            semi[node] = min(semi[node], best[predecessor])
        best[node], ancestors[node] = semi[node], parents[node]
    # Plain climbing is quadratic on a long list that an array also indexes, so it takes jumps.
    jumps, depths = ancestors, best
    jumps[0], depths[0] = 0, 0
    for node in range(1, len(parents)):
        up = parents[node]
        while up > semi[node]:
            up = jumps[up] if jumps[up] > semi[node] else parents[up]
        parents[node], depths[node], far = up, depths[up] + 1, jumps[up]
        jumps[node] = (
            jumps[far] if depths[up] - depths[far] == depths[far] - depths[jumps[far]] else up
        )


@kernel
def _preorder(
    visited: Array, dominators: Array, spans: Array, nodes: Array, parents: Array, places: Array
) -> None:
    """Lay the tree out as `DominatorTree` has it. `spans` starts as ones.

    A dominator's number is lower than those of its subtree. So one pass down the numbers gives each
    subtree's size, and one pass up hands each child the next free range within its parent's.
    """
    for number in range(len(visited) - 1, 0, -1):
        spans[dominators[number]] += spans[number]
    nodes[0], parents[0], places[visited[0]] = visited[0], 0, 0
    # From here a finished entry of `visited` is its place, and of `spans` its next free place.
    visited[0], spans[0] = 0, 1
    for number in range(1, len(visited)):
        prefetch(places, visited[min(number + 2 * AHEAD, len(visited) - 1)])
        up, node = dominators[number], visited[number]
        place = spans[up]
        nodes[place], parents[place] = node, visited[up]
        spans[up] += spans[number]
        places[node], visited[number], spans[number] = place, place, place + 1


@kernel
def _accumulate(nodes: Array, parents: Array, weights: Array, ends: Array, retained: Array) -> None:
    """Fill in each subtree's end and its bytes, which both start as zeros."""
    for place in range(len(nodes) - 1, -1, -1):
        prefetch(weights, nodes[max(place - 2 * AHEAD, 0)])
        retained[place] += weights[nodes[place]]
        ends[place] = max(ends[place], place + 1)
        if place:
            up = parents[place]
            ends[up] = max(ends[up], ends[place])
            retained[up] += retained[place]
