"""Shortest strong paths from the roots."""

import numpy as np

from ddms_server.heap.index.graph import Graph
from ddms_server.heap.jit import Array, kernel, scratch
from ddms_server.heap.results import Step

FOLD_FROM = 3
MOST_STEPS = 40


class Paths:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.holders = np.full(graph.root + 1, -1, np.int32)
        _breadth_first(
            graph.starts, graph.targets, graph.root, self.holders, *scratch(1, graph.root + 1)
        )

    def to(self, node: int) -> list[Step]:
        """Each step is an object and how the one before holds it. Runs of a class are folded."""
        graph, nodes = self._graph, _trace(self.holders, node, self._graph.root)
        kinds = graph.kinds[nodes]
        firsts = np.flatnonzero(np.concatenate([[True], kinds[1:] != kinds[:-1]]))
        runs = np.stack([firsts, np.append(firsts[1:], len(nodes))], axis=1)
        half = MOST_STEPS // 2
        if len(runs) > MOST_STEPS:  # a long chain of several classes
            runs = np.concatenate([runs[:half], [[runs[half, 0], runs[-half, 0]]], runs[-half:]])
        steps = []
        for first, end in runs.tolist():
            steps.append(self._step(nodes[first]))
            if end - first > FOLD_FROM:
                steps.append(self._step(nodes[end - 1], end - first - 1))
            else:
                steps += map(self._step, nodes[first + 1 : end])
        return steps

    def _step(self, node: int, count: int = 1) -> Step:
        graph = self._graph
        via = graph.edge_name(int(self.holders[node]), int(node))
        return Step(via, graph.label(node), hex(graph.id_of(node)), count)


@kernel
def _breadth_first(starts: Array, targets: Array, root: int, holders: Array, queue: Array) -> None:
    holders[root], queue[0], head, tail = root, root, 0, 1
    while head < tail:
        node, head = queue[head], head + 1
        for edge in range(starts[node], starts[node + 1]):
            if holders[targets[edge]] < 0:
                holders[targets[edge]], queue[tail], tail = node, targets[edge], tail + 1


@kernel
def _trace(holders: Array, node: int, root: int) -> Array:
    nodes = []
    while node != root:
        nodes.append(node)
        node = holders[node]
    return np.array(nodes[::-1])
