"""The graph's strong references, turned round."""

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import Graph, Referrers
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch


def referrers(graph: Graph, room: Workspace) -> Referrers:
    edge_count = int(graph.starts[graph.root])  # the root is no referrer
    starts, sources = room.zeros(graph.root + 1), room.zeros(edge_count)
    _turn_round(graph.starts[:-1], graph.targets[:edge_count], starts, sources)
    return Referrers(starts, sources)


@kernel
def _turn_round(starts: Array, targets: Array, bounds: Array, sources: Array) -> None:
    for edge in range(len(targets)):
        prefetch(bounds, targets[min(edge + 2 * AHEAD, len(targets) - 1)])
        bounds[targets[edge]] += 1
    for node in range(1, len(bounds)):
        bounds[node] += bounds[node - 1]
    for source in range(len(starts) - 2, -1, -1):
        for edge in range(starts[source], starts[source + 1]):
            prefetch(bounds, targets[max(edge - 4 * AHEAD, 0)])
            prefetch(sources, bounds[targets[max(edge - 2 * AHEAD, 0)]] - 1)
            bounds[targets[edge]] -= 1
            sources[bounds[targets[edge]]] = source
