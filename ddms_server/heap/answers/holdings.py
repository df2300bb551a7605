"""Describing what an object, or a group of objects, retains."""

import numpy as np

from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.identities import identity_of
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import links_to, path_to, short_steps
from ddms_server.heap.holders.places import NO_PLACES, Places
from ddms_server.heap.results import ClassRow, Held, Sized
from ddms_server.model.holder_names import path_words

MOST_HELD_CLASSES = 3


class Holdings:
    """By the dominator tree, in which what is held only softly retains nothing."""

    def __init__(self, owners: Owners) -> None:
        self.owners, self.objects, self.routes = owners, owners.objects, owners.routes
        self.graph, self.tree = self.objects.graph, self.objects.index.tree
        self._totals = self.objects.index.totals
        self._native_places = self.tree.places[self.routes.native_nodes]

    def sized(self, node: int) -> Sized:
        objects = self.objects
        return Sized(
            hex(objects.id_of(node)), objects.label(node), int(self.tree.retained_of(node))
        )

    def of_one(self, node: int, places: Places = NO_PLACES) -> Held:
        """Return the finding for one node, which must have a path."""
        owners, place = self.owners, int(self.tree.places[node])
        links = [link for link, _ in links_to(owners.words, node)]
        holder, steps = owners.name(self.routes.route_of(node)), short_steps(owners.words, links)
        return Held(
            **vars(self.sized(node)),
            instances=1,
            native_bytes=self.native_bytes(place),
            path=path_to(owners.words, node, places),
            holds=self.contents(np.array([node])),
            name=str(holder),
            holder=holder,
            identity=identity_of(holder),
            how=next(filter(None, (link.how for link in links)), None),
            short_path=path_words(steps),
            short_steps=steps,
            place=places.of(node),
            class_place=places.of_instance(node),
            title=self.objects.title_for(self.objects.label(node)),
        )

    def retained_once(self, nodes: Array, their_routes: Array) -> tuple[Array, Array]:
        """Each one's bytes in the heap and outside it; none if another of them retains it."""
        tree, places = self.tree, self.tree.places.take(nodes)
        heap, native = tree.retained.take(places), np.zeros(len(nodes), np.int64)
        heap[places < 0] = 0
        # If they add up to their class's total, none is in another, which is slow to find out.
        add_up = len(nodes) and heap.sum() == self._totals.retained[self.graph.kinds[nodes[0]]]
        is_outermost = places >= 0 if add_up else self._is_outermost(places)
        heap *= is_outermost
        rows = np.flatnonzero((self.routes.native_bytes > 0).take(their_routes) & is_outermost)
        order = self._native_places.argsort()
        before = np.concatenate([[0], self.routes.native_sizes[order].cumsum()])
        first, end = self._native_places[order].searchsorted(
            [places[rows], tree.ends[places[rows]]]
        )
        native[rows] = before[end] - before[first]
        return heap, native

    def contents(self, nodes: Array, most: int = MOST_HELD_CLASSES) -> list[ClassRow]:
        """Return the largest classes among all that the nodes dominate."""
        places = self.tree.places.take(nodes)
        counts, sizes = self._totals.below(
            self.graph, self.tree, places[self._is_outermost(places)]
        )
        largest = [kind for kind in largest_first(sizes, most) if sizes[kind]]
        name_of = self.objects.kind_in_source
        return [ClassRow(name_of(kind), int(counts[kind]), int(sizes[kind])) for kind in largest]

    def native_bytes(self, place: int) -> int:
        if place < 0:
            return 0
        inside = (self._native_places >= place) & (self._native_places < self.tree.ends[place])
        return int(self.routes.native_sizes[inside].sum())

    def _is_outermost(self, places: Array) -> Array:
        if len(places) <= 1:
            return places >= 0
        is_member = np.zeros(places.max() + 2, bool)
        is_member[places] = True
        is_member[-1] = False  # the place of those that have none
        in_order = np.flatnonzero(is_member)  # for millions, far sooner than by a sort
        covered = np.maximum.accumulate(self.tree.ends.take(in_order))
        is_member[in_order[1:][in_order[1:] < covered[:-1]]] = False
        return is_member.take(places)
