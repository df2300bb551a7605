import random
from types import SimpleNamespace

import numpy as np
import pytest

from ddms_server.heap.index.building import class_totals
from ddms_server.heap.index.building.dominators import depth_first, dominator_tree
from ddms_server.heap.index.workspace import Workspace


def tree_of(edges, weights):
    starts = np.cumsum([0, *map(len, edges)]).astype(np.uint32)
    targets = np.array([target for each in edges for target in each], np.int32)
    return dominator_tree(depth_first(starts, targets, 0, Workspace()), weights, Workspace())


def reachable(edges, without=None):
    found, pending = {0}, [0]
    while pending:
        fresh = set(edges[pending.pop()]) - found - {without}
        found |= fresh
        pending += fresh
    return found


@pytest.mark.parametrize("seed", range(10))
def test_against_the_definition(seed, monkeypatch):
    monkeypatch.setattr(class_totals, "LEAST_STEP", 4)
    monkeypatch.setattr(class_totals, "STEP_PER_KIND", 1)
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
        weights = np.array([chance.randint(0, 99) for _ in edges], np.uint32)
        tree, alive = tree_of(edges, weights), reachable(edges)
        kinds = np.arange(count, dtype=np.uint16) % 3
        graph = SimpleNamespace(kinds=kinds, sizes=weights, kind_names=["a", "b", "c"])
        totals = class_totals.class_totals(graph, tree)
        assert set(tree.nodes) == alive
        freed = {node: alive - reachable(edges, without=node) for node in alive - {0}}
        for node, dominated in freed.items():
            place = tree.places[node]
            assert set(tree.nodes[place : tree.ends[place]]) == dominated
            assert tree.retained[place] == weights[list(dominated)].sum()
            parts = tree.children(place)
            counts, sizes = totals.below(graph, tree, parts)
            below_parts = dominated - {node, *tree.nodes[parts]}
            own = [each for each in below_parts if kinds[each] == 1]
            assert (counts[1], sizes[1]) == (len(own), weights[own].sum())
        for group in range(3):
            members = set().union(*(each for node, each in freed.items() if node % 3 == group))
            assert totals.retained[group] == weights[list(members)].sum()


def test_a_long_list_whose_leaves_the_root_holds_too():
    """Deep enough to defeat recursion, and quadratic for plain climbing."""
    links = 500_000
    leaves = list(range(links + 1, 2 * links + 1))
    chain = [[node + 1] for node in range(1, links)]
    edges = [[1, *leaves], *chain, leaves, *[[]] * links]
    tree = tree_of(edges, np.ones(len(edges), np.uint32))
    assert tree.ends[tree.places[1]] - tree.places[1] == links
    assert (tree.parents[tree.places[leaves]] == 0).all()
