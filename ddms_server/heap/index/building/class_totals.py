"""Sums over the dominator tree, by class."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import ClassTotals, DominatorTree, Graph
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch
from ddms_server.heap.namesakes import Namesakes

LEAST_STEP = 1 << 15
STEP_PER_KIND = 32  # so that the running totals take half a byte for each object at most


def class_totals(graph: Graph, tree: DominatorTree) -> ClassTotals:
    kind_count = len(graph.kind_names)
    namesakes = Namesakes(graph.kind_names).firsts
    step = max(LEAST_STEP, STEP_PER_KIND * kind_count)
    running = np.zeros((len(tree.nodes) // step + 2, 2, kind_count), np.int64)
    retained, covered_until = np.zeros((2, kind_count), np.int64)
    _add_up(
        tree.nodes[:], tree.ends[:], tree.retained[:], graph.kinds, graph.sizes[:],
        namesakes, step, running, retained, covered_until,
    )  # fmt: skip
    return ClassTotals(retained[namesakes], running.cumsum(axis=0), step)


@kernel
def _add_up(
    nodes: Array, ends: Array, retained: Array, kinds: Array, sizes: Array,
    namesakes: Array, step: int, sums: Array, totals: Array, covered_until: Array,
) -> None:  # fmt: skip
    for row in range(1, len(sums)):
        for place in range(max((row - 1) * step, 1), min(row * step, len(nodes))):
            soon = nodes[min(place + 2 * AHEAD, len(nodes) - 1)]
            prefetch(kinds, soon)
            prefetch(sizes, soon)
            kind = kinds[nodes[place]]
            sums[row, 0, kind] += 1
            sums[row, 1, kind] += sizes[nodes[place]]
            if place >= covered_until[namesakes[kind]]:
                totals[namesakes[kind]] += retained[place]
                covered_until[namesakes[kind]] = ends[place]
