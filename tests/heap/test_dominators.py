import random

import numpy as np
import pytest

from ddms_server.heap.index.dominators import DominatorTree


def tree_of(edges):
    starts = np.cumsum([0, *map(len, edges)]).astype(np.uint32)
    return DominatorTree(starts, np.array([t for each in edges for t in each], np.int32), 0)


def reachable(edges, without=None):
    found, pending = {0}, [0]
    while pending:
        fresh = set(edges[pending.pop()]) - found - {without}
        found |= fresh
        pending += fresh
    return found


@pytest.mark.parametrize("seed", range(10))
def test_against_the_definition(seed):
    chance = random.Random(seed)
    for _ in range(40):
        count, reach = chance.randint(1, 60), chance.choice([3, 8, 60])
        edges = [
            [
                (node + chance.randint(-reach, reach)) % count
                for _ in range(chance.choice([1, 1, 2, 4]))
            ]
            for node in range(count)
        ]
        tree, alive = tree_of(edges), reachable(edges)
        weights = np.array([chance.randint(0, 99) for _ in edges], np.uint32)
        retained = tree.retained(weights)
        assert set(tree.nodes) == alive
        freed = {node: alive - reachable(edges, without=node) for node in alive - {0}}
        for node, dominated in freed.items():
            place = tree.places[node]
            assert set(tree.nodes[place : tree.ends[place]]) == dominated
            assert retained[place] == weights[list(dominated)].sum()
        by_group = tree.retained_by_group(np.arange(count, dtype=np.int32) % 3, retained, 3)
        for group in range(3):
            members = set().union(*(each for node, each in freed.items() if node % 3 == group))
            assert by_group[group] == weights[list(members)].sum()


def test_a_long_list_whose_leaves_the_root_holds_too():
    """Deep enough to defeat recursion, and quadratic for plain climbing."""
    links = 500_000
    leaves = list(range(links + 1, 2 * links + 1))
    chain = [[node + 1] for node in range(1, links)]
    tree = tree_of([[1, *leaves], *chain, leaves, *[[]] * links])
    assert tree.ends[tree.places[1]] - tree.places[1] == links
    assert (tree.parents[tree.places[leaves]] == 0).all()
