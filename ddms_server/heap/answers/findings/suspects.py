"""The few objects, or groups of one class, that explain a heap."""

from collections.abc import Iterator

import numpy as np

from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.arrays import Array, where
from ddms_server.heap.index.graph import DominatorTree, Graph
from ddms_server.heap.results import Held

MOST_SUSPECTS = 5
SUSPECT_SHARE = 0.05


def suspects(holdings: Holdings) -> list[Held]:
    return sorted(_suspects(holdings), key=lambda held: -held.retained_bytes)[:MOST_SUSPECTS]


def _suspects(holdings: Holdings) -> Iterator[Held]:
    """Go down from the roots for as long as a few large parts explain an object."""
    graph, tree = holdings.graph, holdings.tree
    own = _retained_in_own_heap(graph, tree)
    least = int(np.ceil(max(own[0] * SUSPECT_SHARE, 1)))
    large = where(own, lambda size: size >= least)[1:]
    large = large[tree.parents[large].argsort(kind="stable")]
    their_parents = tree.parents[large]
    pending = large[their_parents == 0].tolist()
    while pending:
        place = pending.pop()
        parts = large[slice(*their_parents.searchsorted([place, place + 1]))]
        if own[parts].sum() < own[place] / 2 or _begins_a_chain(graph, tree, place, parts):
            yield holdings.of_one(_whole_of(graph, tree, place))
        else:
            pending += parts.tolist()
    top_level = tree.children(0)
    small = top_level[own[top_level] < least]
    kinds = graph.kinds[tree.nodes[small]]
    for kind in np.flatnonzero(np.bincount(kinds, own[small]) >= 2 * least):
        yield holdings.of_group(small[kinds == kind])


def _retained_in_own_heap(graph: Graph, tree: DominatorTree) -> Array:
    """By place. It leaves out what is shared with other processes."""
    if not graph.is_shared.any():
        return tree.retained
    before = np.concatenate([[0], (graph.sizes * ~graph.is_shared)[tree.nodes].cumsum(dtype=int)])
    return np.asarray(before[tree.ends] - before[:-1])


def _whole_of(graph: Graph, tree: DominatorTree, place: int) -> int:
    """A part with no size of its own, such as the table of a V8 Map, stands for its owner."""
    parent = tree.parents[place]
    is_part = not graph.sizes[tree.nodes[place]]
    is_most = tree.retained[place] > tree.retained[parent] / 2
    return int(parent) if parent and is_part and is_most else place


def _begins_a_chain(graph: Graph, tree: DominatorTree, place: int, parts: Array) -> bool:
    """Whether it is a link of a list, where going further down would say nothing new."""
    if len(parts) != 1 or tree.retained[parts[0]] < 0.9 * tree.retained[place]:
        return False
    above = [place, tree.parents[place], tree.parents[tree.parents[place]]]
    kind = graph.kinds[tree.nodes[parts[0]]]
    is_array = graph.kind_names[kind].endswith(("[]", "(array)"))
    return bool((graph.kinds[tree.nodes[above]] == kind).sum() >= 1 + is_array)
