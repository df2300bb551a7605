"""Matching the objects of two dumps by their ids, where those last."""

from collections import Counter

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.index.graph import Graph

# Elsewhere an id is an address that the collector changes, or a place in the file.
LASTING_IDS = ("python", "v8", "hermes", "ark")
LEAST_AGREEMENT = 0.99


def new_objects(old: Graph, new: Graph) -> Counter[str]:
    """In Python a lower bound: a new object may have the address and the class of one that died."""
    numbers = {name: number for number, name in enumerate({*old.kind_names, *new.kind_names})}
    old_names, new_names = (
        np.array([numbers[n] for n in g.kind_names])[g.kinds[:-1]] for g in (old, new)
    )
    twins = _nodes_with_ids(old, new.ids)
    is_new = (twins < 0) | (old_names[twins] != new_names)
    return Counter(dict(zip(numbers, np.bincount(new_names[is_new]).tolist(), strict=False)))


def last_v8_id(graph: Graph) -> int:
    """Return the highest id of the main thread's objects, which V8 numbers in order."""
    return int(_v8_ids(graph).max(initial=0))


def share_v8_ids(one: Graph, other: Graph) -> bool:
    """V8 numbers afresh in each process, and after each snapshot for a debugger that has left.

    A fresh numbering has no gaps, whereas objects always die between two snapshots. Numberings that
    are unrelated also disagree on which objects are functions.
    """
    earlier, later = sorted((one, other), key=last_v8_id)
    has_gaps = len(_v8_ids(later)) <= last_v8_id(later) // 2
    if last_v8_id(earlier) < last_v8_id(later) and not has_gaps:
        return False
    twins = _nodes_with_ids(later, earlier.ids[earlier.nodes_of_class("Function")])
    twins = twins[twins >= 0]
    agreeing = np.isin(twins, later.nodes_of_class("Function")).sum()
    return bool(agreeing >= LEAST_AGREEMENT * len(twins))


def _v8_ids(graph: Graph) -> Array:
    """Return the odd ones of the main thread. The even ones are the embedder's."""
    return np.asarray(graph.ids[(graph.ids % 2 == 1) & (graph.ids < IDS_PER_THREAD)])


def _nodes_with_ids(graph: Graph, ids: Array) -> Array:
    """-1 for an id that it lacks."""
    order = graph.ids.argsort(kind="stable")
    found = order[graph.ids[order].searchsorted(ids).clip(max=graph.root - 1)]
    return np.where(graph.ids[found] == ids, found, -1)
