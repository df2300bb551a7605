"""The top of the dominator tree, small enough to draw."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import link_to
from ddms_server.heap.jit import kernel
from ddms_server.heap.results import Branch

MOST_BRANCHES = 1500
MOST_CHILDREN = 16
DEEPEST = 24
ALONE_FROM = 0.05  # of its parent; smaller objects are grouped by class
SMALLEST = 0.0002  # of the heap


def branches(owners: Owners) -> Branch:
    """The largest are opened first. What a branch's children leave over is its own, or small."""
    objects = owners.objects
    graph, tree = objects.graph, objects.index.tree
    retained = tree.retained

    def branch(places: Array, size: int) -> Branch:
        node = int(tree.nodes[places[retained[places].argmax()]])
        via = link_to(owners.words, node).via
        name = objects.label(node) if len(places) == 1 else graph.kind_names[graph.kinds[node]]
        return Branch(hex(objects.id_of(node)), name, size, via, len(places), [])

    def parts(places: Array, total: int) -> Iterator[tuple[Array, int]]:
        children = _children(places, tree.ends)
        sizes = retained[children]
        alone = (sizes >= total * ALONE_FROM) & (len(places) == 1)
        for place in children[alone]:
            yield np.array([place], np.int32), int(retained[place])
        kinds = np.where(alone, len(graph.kind_names), graph.kinds[tree.nodes[children]])
        by_kind = np.bincount(kinds, sizes, len(graph.kind_names) + 1)[:-1]
        for kind in (-by_kind).argsort(kind="stable")[:MOST_CHILDREN]:
            if by_kind[kind] >= least:
                yield children[kinds == kind], int(by_kind[kind])

    top = Branch("0x0", "all", int(retained[0]), "", 1, [])
    least, order = max(top.retained_bytes * SMALLEST, 1), itertools.count()
    pending = [(0, next(order), 0, top, np.zeros(1, np.int32))]
    count = 0
    while pending and count < MOST_BRANCHES:
        _, _, depth, parent, places = heapq.heappop(pending)
        for part, size in sorted(parts(places, parent.retained_bytes), key=lambda p: -p[1]):
            parent.children.append(child := branch(part, size))
            count += 1
            if depth < DEEPEST:
                heapq.heappush(pending, (-size, next(order), depth + 1, child, part))
    return top


@kernel
def _children(places: Array, ends: Array) -> Array:
    found = np.empty(0, np.int32)
    for filling in (False, True):
        count = 0
        for place in places:
            child = place + 1
            while child < ends[place]:
                if filling:
                    found[count] = child
                count, child = count + 1, ends[child]
        if not filling:
            found = np.empty(count, np.int32)
    return found
