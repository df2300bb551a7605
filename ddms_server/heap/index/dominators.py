"""Dominators by the Semi-NCA algorithm, with no recursion. This knows nothing of heaps.

A node dominates those that every path from the root reaches through it.
"""

import numpy as np

from ddms_server.heap.jit import Array, kernel, scratch


class DominatorTree:
    """The reachable nodes in preorder, so that what the one at place p dominates is a range.

    `nodes[p]` is the node, `parents[p]` the place of its dominator, and `ends[p]` the place after
    its range. The root is at place 0. `places[node]` is -1 for an unreachable node.
    """

    def __init__(self, starts: Array, targets: Array, root: int) -> None:
        count = len(starts) - 1
        numbers, (visited, parents) = np.full(count, -1, np.int32), scratch(2, count)
        count = _depth_first(starts, targets, root, numbers, visited, parents)
        visited, parents = visited[:count], parents[:count]
        semi, bounds, [later] = (
            parents.copy(),
            np.zeros(count + 1, np.int32),
            scratch(1, len(targets)),
        )
        _other_predecessors(starts, targets, numbers, semi, bounds, later)
        del numbers
        _dominators(parents, semi, bounds, later, *scratch(3, count))
        del semi, bounds, later
        self.nodes, self.parents, self.ends = scratch(3, count)
        _preorder(visited, parents, np.ones(count, np.int32), self.nodes, self.parents, self.ends)
        del visited, parents
        self.places = np.full(len(starts) - 1, -1, np.int32)
        self.places[self.nodes] = np.arange(len(self.nodes), dtype=np.int32)

    def retained(self, weights: Array) -> Array:
        """By place: the weight of each node together with all that it dominates."""
        return _accumulate(self.nodes, self.parents, weights, np.zeros(len(self.nodes), np.int64))

    def retained_by_group(self, groups: Array, retained: Array, count: int) -> Array:
        """The sum over each group's members, leaving out those that another member dominates."""
        return _by_group(self.nodes, self.ends, groups, retained, count)


@kernel
def _depth_first(
    starts: Array, targets: Array, root: int, numbers: Array, visited: Array, parents: Array
) -> int:
    resume = np.empty(len(numbers), np.uint32)  # by depth
    numbers[root], visited[0], parents[0] = 0, root, 0
    count, current, depth, edge = 1, 0, 0, np.int64(starts[root])
    while True:
        if edge < starts[visited[current] + 1]:
            target = targets[edge]
            edge += 1
            if numbers[target] < 0:
                numbers[target], visited[count], parents[count] = count, target, current
                resume[depth], edge = edge, np.int64(starts[target])
                current, count, depth = count, count + 1, depth + 1
        elif depth:
            current, depth = parents[current], depth - 1
            edge = np.int64(resume[depth])
        else:
            return count


@kernel
def _other_predecessors(
    starts: Array, targets: Array, numbers: Array, semi: Array, bounds: Array, later: Array
) -> None:
    """Those with lower numbers are folded into `semi` at once; only the later ones are kept."""
    for filling in (False, True):
        for node in range(len(numbers)):
            source = numbers[node]
            for edge in range(starts[node], starts[node + 1] if source >= 0 else 0):
                target = numbers[targets[edge]]
                if source <= target:
                    if not filling:
                        semi[target] = min(semi[target], source)
                elif filling:
                    bounds[target] -= 1
                    later[bounds[target]] = source
                else:
                    bounds[target] += 1
        if not filling:
            for number in range(1, len(bounds)):
                bounds[number] += bounds[number - 1]


@kernel
def _dominators(
    parents: Array,
    semi: Array,
    bounds: Array,
    later: Array,
    ancestors: Array,
    best: Array,
    path: Array,
) -> None:
    """Turns `parents` into immediate dominators."""
    for node in range(len(parents) - 1, 0, -1):
        for edge in range(bounds[node], bounds[node + 1]):
            climber, length = later[edge], 0
            while ancestors[climber] > node:
                path[length], length, climber = climber, length + 1, ancestors[climber]
            for step in range(length - 1, -1, -1):
                below = path[step]
                best[below] = min(best[below], best[ancestors[below]])
                ancestors[below] = ancestors[ancestors[below]]
            semi[node] = min(semi[node], best[later[edge]])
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
    visited: Array, dominators: Array, spans: Array, nodes: Array, parents: Array, ends: Array
) -> None:
    for number in range(len(visited) - 1, 0, -1):
        spans[dominators[number]] += spans[number]
    nodes[0], parents[0], ends[0] = visited[0], 0, spans[0]
    # From here a finished entry of `visited` is its place, and of `spans` its next free place.
    visited[0], spans[0] = 0, 1
    for number in range(1, len(visited)):
        up = dominators[number]
        place = spans[up]
        nodes[place], parents[place], ends[place] = (
            visited[number],
            visited[up],
            place + spans[number],
        )
        spans[up] += spans[number]
        visited[number], spans[number] = place, place + 1


@kernel
def _accumulate(nodes: Array, parents: Array, weights: Array, retained: Array) -> Array:
    for place in range(len(nodes) - 1, -1, -1):
        retained[place] += weights[nodes[place]]
        if place:
            retained[parents[place]] += retained[place]
    return retained


@kernel
def _by_group(nodes: Array, ends: Array, groups: Array, retained: Array, count: int) -> Array:
    totals, covered_until = np.zeros(count, np.int64), np.zeros(count, np.int32)
    for place in range(1, len(nodes)):
        group = groups[nodes[place]]
        if place >= covered_until[group]:
            totals[group] += retained[place]
            covered_until[group] = ends[place]
    return totals
