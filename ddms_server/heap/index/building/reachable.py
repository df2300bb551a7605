"""What the roots hold strongly. The dominator tree tells that too, but much later."""

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.jit import AHEAD, lean, prefetch


def reachable(graph: Graph, room: Workspace) -> Array:
    """A boolean for each node."""
    is_reached = room.zeros(graph.root + 1, bool)
    _mark(graph.starts, graph.targets, graph.root, is_reached, room.zeros(graph.root + 1))
    return is_reached


@lean
def _mark(starts: Array, targets: Array, root: int, is_reached: Array, queue: Array) -> None:
    is_reached[root], queue[0], head, tail = True, root, 0, 1
    while head < tail:
        node, head = queue[head], head + 1
        if head + 2 * AHEAD < tail:
            prefetch(starts, queue[head + 2 * AHEAD])
            prefetch(targets, starts[queue[head + AHEAD]])
        for edge in range(starts[node], starts[node + 1]):
            if not is_reached[targets[edge]]:
                is_reached[targets[edge]], queue[tail], tail = True, targets[edge], tail + 1
