"""Compiles the kernels that every format shares, by building the index of one object."""

import gc

import numpy as np

from ddms_server.heap.index.building.class_totals import class_totals
from ddms_server.heap.index.building.dominators import depth_first, dominator_tree
from ddms_server.heap.index.building.referrers import referrers
from ddms_server.heap.index.building.routes import find_routes
from ddms_server.heap.index.graph import DominatorTree, Graph
from ddms_server.heap.index.part_file import as_if_read
from ddms_server.heap.index.routes import Plan
from ddms_server.heap.index.workspace import Workspace


def warm_up() -> None:
    """A kernel is compiled for the types of its arrays, so these are typed as a real dump's are."""
    graph, room = Graph(**as_if_read(_one_object())), Workspace()
    search = depth_first(graph.starts, graph.targets, graph.root, room)
    referrers(graph, room)
    tree = dominator_tree(search, graph.sizes, room)
    find_routes(graph, _plan_for_it(), room)
    class_totals(graph, DominatorTree(**as_if_read(tree)))


def _one_object() -> Graph:
    return Graph(
        kind_names=["Object"],
        ids=np.ones(1, np.int64),
        kinds=np.zeros(2, np.uint16),
        sizes=np.zeros(2, np.uint32),
        is_shared=np.zeros(2, bool),
        starts=np.array([0, 0, 1], np.uint32),
        targets=np.zeros(1, np.int32),
        field_hashes=np.zeros(1, np.uint16),
        loose_sources=np.zeros(0, np.int32),
        loose_targets=np.zeros(0, np.int32),
    )


def _plan_for_it() -> Plan:
    none = np.zeros(0, np.int32)
    return Plan(
        roles=np.zeros(1, np.uint8),
        identities=np.zeros(2, np.int32),
        late_sources=none,
        late_targets=none,
        late_tiers=none,
        late_labels=none,
        names=[],
        reserved=none,
        closed_edges=none,
        native_nodes=none,
        native_sizes=none,
    )


if __name__ == "__main__":
    gc.disable()
    warm_up()
