"""What V8's ids say of the order of two snapshots, and of whether they can be matched."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8.ids import IDS_PER_THREAD
from ddms_server.heap.index.graph import Graph

LEAST_AGREEMENT = 0.99  # not all, since a new object may take over the id of one that died there


def last_v8_id(graph: Graph) -> int:
    """Return the highest id of the main thread's objects, which V8 numbers in order."""
    return int(_v8_ids(graph).max(initial=0))


def share_v8_ids(one: Graph, other: Graph) -> bool:
    """Return whether an id means the same object in both snapshots.

    V8 numbers afresh in each process, and after each snapshot for a debugger that has left. A fresh
    numbering has no gaps, whereas objects always die between two snapshots. Numberings that are
    unrelated also disagree on which objects are functions.
    """
    earlier, later = sorted((one, other), key=last_v8_id)
    has_gaps = len(_v8_ids(later)) <= last_v8_id(later) // 2
    if last_v8_id(earlier) < last_v8_id(later) and not has_gaps:
        return False
    twins = later.find_ids(earlier.ids[earlier.nodes_of_class("Function")])
    twins = twins[twins >= 0]
    agreeing = np.isin(twins, later.nodes_of_class("Function")).sum()
    return bool(agreeing >= LEAST_AGREEMENT * len(twins))


def _v8_ids(graph: Graph) -> Array:
    """Return the ids of the main thread's objects, which are odd. Even ones are the embedder's."""
    ids = np.asarray(graph.ids)
    return np.asarray(ids[(ids % 2 == 1) & (ids < IDS_PER_THREAD)])
