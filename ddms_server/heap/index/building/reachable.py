"""Shortest strong paths from the roots."""

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import Graph, Paths
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.jit import lean


def shortest_paths(graph: Graph, room: Workspace) -> Paths:
    holders = room.full(graph.root + 1, -1)
    _breadth_first(graph.starts, graph.targets, graph.root, holders, room.zeros(graph.root + 1))
    return Paths(holders)


@lean
def _breadth_first(starts: Array, targets: Array, root: int, holders: Array, queue: Array) -> None:
    holders[root], queue[0], head, tail = root, root, 0, 1
    while head < tail:
        node, head = queue[head], head + 1
        for edge in range(starts[node], starts[node + 1]):
            if holders[targets[edge]] < 0:
                holders[targets[edge]], queue[tail], tail = node, targets[edge], tail + 1
