"""What keeps an object, or the objects of a class, alive."""

import numpy as np

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.objects.base import Objects
from ddms_server.heap.results import Held

MOST_GROUPS = 5
OWN_GROUP_SHARE = 0.05


def why(objects: Objects, what: str | int) -> list[Held]:
    graph, index, holdings = objects.graph, objects.index, Holdings(objects)
    places = index.tree.places
    if isinstance(what, int) or lookup.is_id(what):
        node = lookup.one_object(objects, what)
        return [holdings.of_one(places[node])] if places[node] > 0 else []
    nodes = lookup.objects_or_namesakes(objects, what)
    nodes = nodes[places[nodes] > 0]
    # A holder of many is a group by itself; the others are grouped by their class.
    holders = index.paths.holders[nodes]
    _, which, held = np.unique(holders, return_inverse=True, return_counts=True)
    holds_many = held[which] >= OWN_GROUP_SHARE * len(nodes) + 1
    groups = np.where(holds_many, holders, ~graph.kinds[holders].astype(np.int32))
    keys, counts = np.unique(groups, return_counts=True)
    commonest = keys[(-counts).argsort(kind="stable")[:MOST_GROUPS]]
    return [holdings.of_group(places[nodes[groups == key]]) for key in commonest]
