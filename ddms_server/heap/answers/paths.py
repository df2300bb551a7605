"""The path from a root to an object, short enough to read."""

import numpy as np

from ddms_server.heap.objects.base import Objects
from ddms_server.heap.results import Step

FOLD_FROM = 3
MOST_STEPS = 40


def path_to(objects: Objects, node: int) -> list[Step]:
    """Each step is an object and how the one before holds it. Runs of a class are folded."""
    graph, holders, upwards = objects.graph, objects.index.paths.holders.data, []
    root = graph.root
    while node != root:
        upwards.append(node)
        node = holders[node]
    nodes = np.array(upwards)[::-1]

    def step(node: int, count: int = 1) -> Step:
        via = objects.edge_name(holders[node], int(node))
        return Step(via, objects.label(node), hex(objects.id_of(node)), count)

    kinds = graph.kinds[nodes]
    firsts = np.flatnonzero(np.concatenate([[True], kinds[1:] != kinds[:-1]]))
    runs = np.stack([firsts, np.append(firsts[1:], len(nodes))], axis=1)
    half = MOST_STEPS // 2
    if len(runs) > MOST_STEPS:  # a long chain of several classes
        runs = np.concatenate([runs[:half], [[runs[half, 0], runs[-half, 0]]], runs[-half:]])
    steps = []
    for first, end in runs.tolist():
        steps.append(step(nodes[first]))
        if end - first > FOLD_FROM:
            steps.append(step(nodes[end - 1], end - first - 1))
        else:
            steps += map(step, nodes[first + 1 : end])
    return steps
