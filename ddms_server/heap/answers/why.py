"""What keeps an object, or the objects of a class, alive."""

from dataclasses import replace

import numpy as np

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.places import Places
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.results import Held, Page

MOST_GROUPS = 30
MOST_LOOKED_INTO = 100_000  # members of a group; more would take longer than the rest of the answer


def why(owners: Owners, places: Places, what: str | int) -> Page[Held]:
    """Groups of one class and one route, largest first. A last one may stand for all the others."""
    objects, routes, holdings = owners.objects, owners.routes, Holdings(owners)
    if isinstance(what, int) or lookup.is_id(what):
        [node] = lookup.objects_meant(objects, what)
        alone = [holdings.of_one(node, places)] if routes.holders[node] >= 0 else []
        return Page(alone, len(alone))
    nodes = lookup.objects_or_namesakes(objects, what)
    their_routes = routes.routes_of(nodes)
    if garbage := len(nodes) - np.count_nonzero(their_routes):
        nodes, their_routes = nodes[their_routes > 0], their_routes[their_routes > 0]
    heap, native = _bytes_of_each(holdings, nodes, their_routes)
    has_native, groups = native.any(), _groups(objects.graph, nodes, their_routes)
    sizes = heap + native if has_native else heap
    groups = groups.astype(np.intp, copy=False)  # which each count would do again
    counts = np.bincount(groups)
    totals = np.where(counts, np.bincount(groups, sizes) + counts / (len(nodes) + 1), -1)

    def described(is_member: Array) -> Held:
        members, their_sizes = nodes[is_member], sizes[is_member]
        largest = holdings.of_one(int(members[their_sizes.argmax()]), places)
        outside = int(native[is_member].sum()) if has_native else 0
        if len(members) > 1:  # the name of one function or class is not that of the others
            largest.class_ = objects.class_in_source(members[0])
            largest.title = objects.title_for(largest.class_)
            largest.holds = holdings.contents(members) if len(members) <= MOST_LOOKED_INTO else []
        in_heap = int(their_sizes.sum()) - outside
        return replace(
            largest, instances=len(members), retained_bytes=in_heap, native_bytes=outside
        )

    largest = [group for group in largest_first(totals, MOST_GROUPS) if counts[group]]
    found = [described(groups == group) for group in largest]
    if others := np.count_nonzero(counts) - len(largest):
        rest = described(~np.isin(groups, largest))
        name, how = f"{others:,} other paths", "the path is that of the largest"
        found.append(replace(rest, name=name, how=how, holder=None, identity=None))
    notes = [f"{garbage:,} more are garbage."] if garbage and found else []
    return Page(found, len(found), notes)


def _groups(graph: Graph, nodes: Array, their_routes: Array) -> Array:
    """A small number for each node, the same for those of one route and one class's name."""
    kinds = graph.kinds.take(nodes)
    if not len(kinds) or (kinds == kinds[0]).all():
        return their_routes
    numbers: dict[str, int] = {}
    names = np.array([numbers.setdefault(name, len(numbers)) for name in graph.kind_names])
    return np.unique(names[kinds] + len(names) * their_routes.astype(int), return_inverse=True)[1]


def _bytes_of_each(holdings: Holdings, nodes: Array, their_routes: Array) -> tuple[Array, Array]:
    """Those that are not held strongly retain nothing, and so divide the bytes of their routes."""
    routes, (heap, native) = holdings.routes, holdings.retained_once(nodes, their_routes)
    soft = np.flatnonzero((routes.tiers >= Tier.SOFT).take(their_routes))
    is_member, own = routes.of_node[nodes[soft]] >= 0, their_routes[soft]
    heap[soft] = holdings.graph.sizes[nodes[soft]]
    for sizes, by_route in ((heap, routes.heap_bytes), (native, routes.native_bytes)):
        sizes[soft[is_member]] = (by_route[own] // routes.counts[own])[is_member]
    return heap, native
