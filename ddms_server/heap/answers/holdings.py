"""Describing what an object, or a group of objects, holds."""

from dataclasses import replace

import numpy as np

from ddms_server.heap.answers.paths import path_to
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.objects.base import Objects
from ddms_server.heap.results import ClassRow, Held, Sized

MOST_HELD_CLASSES = 3


class Holdings:
    """Objects are given by their places in the dominator tree."""

    def __init__(self, objects: Objects) -> None:
        self.objects, self.graph, self.tree = objects, objects.graph, objects.index.tree
        owners, self._native_sizes = objects.native_sizes()
        self._native_places = self.tree.places[owners]

    def sized(self, place: int) -> Sized:
        objects, node = self.objects, self.tree.nodes[place]
        return Sized(hex(objects.id_of(node)), objects.label(node), int(self.tree.retained[place]))

    def of_one(self, place: int) -> Held:
        return Held(
            **vars(self.sized(place)),
            instances=1,
            native_bytes=self.native_bytes(place),
            path=path_to(self.objects, int(self.tree.nodes[place])),
            holds=self.contents(place, MOST_HELD_CLASSES),
        )

    def of_group(self, places: Array) -> Held:
        """Objects of one class, with the path of the largest."""
        tree, is_member = self.tree, np.zeros(places.max() + 1, bool)
        is_member[places] = True
        places = np.flatnonzero(is_member)  # in order, and for millions far sooner than by a sort
        covered, sizes = np.maximum.accumulate(tree.ends.take(places)), tree.retained.take(places)
        total = int(sizes.sum(where=np.concatenate([[True], places[1:] >= covered[:-1]])))
        largest = self.of_one(places[sizes.argmax()])
        if len(places) > 1:  # the name of one function or class is not that of the others
            largest.class_ = self.objects.class_name(tree.nodes[places[0]])
        return replace(largest, instances=len(places), retained_bytes=total, holds=[])

    def contents(self, place: int, most: int) -> list[ClassRow]:
        """The largest classes among all that it dominates."""
        graph, tree, totals = self.graph, self.tree, self.objects.index.totals
        counts, sizes = totals.between(graph, tree, int(place) + 1, int(tree.ends[place]))
        largest = [kind for kind in largest_first(sizes, most) if sizes[kind]]
        return [ClassRow(graph.kind_names[k], int(counts[k]), int(sizes[k])) for k in largest]

    def native_bytes(self, place: int) -> int:
        inside = (self._native_places >= place) & (self._native_places < self.tree.ends[place])
        return int(self._native_sizes[inside].sum())
