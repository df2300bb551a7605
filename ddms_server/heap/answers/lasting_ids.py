"""Matching the objects of two dumps by their ids, where those last."""

from collections import Counter

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import Graph


def new_objects(old: Graph, new: Graph) -> Counter[str]:
    """Return how many objects of each class the new graph has, and the old one has not.

    In Python it is a lower bound: a new object may have the address and class of one that died.
    """
    numbers = {name: number for number, name in enumerate({*old.kind_names, *new.kind_names})}

    def class_of_each_node(graph: Graph) -> Array:
        by_kind = np.array([numbers[name] for name in graph.kind_names])
        return np.asarray(by_kind[graph.kinds[:-1]])

    old_names, new_names = class_of_each_node(old), class_of_each_node(new)
    twins = old.find_ids(new.ids[:])
    is_new = (twins < 0) | (old_names[twins] != new_names)
    return Counter(dict(zip(numbers, np.bincount(new_names[is_new]).tolist(), strict=False)))
