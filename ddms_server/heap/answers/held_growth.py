"""What two dumps differ by once their garbage is left out.

A collection between the dumps must not hide a leak. So garbage counts for nothing, and what only
*lingers*, because it is held softly or waits for its finalizer, counts only if there is more of it.
"""

from collections import Counter

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.languages.registry import language_of


def held_bytes_delta(first: Owners, last: Owners) -> int:
    """Return how many more bytes the last dump holds than the first, but for garbage and code."""
    strong = _strong_bytes(last) - _strong_bytes(first)
    return strong + max(_lingering_bytes(last) - _lingering_bytes(first), 0)


def instance_corrections(first: Owners, last: Owners) -> Counter[str]:
    """Return, by class, what to add to its change in instances to leave garbage out of it."""
    (old_garbage, old_lingering), (new_garbage, new_lingering) = map(_loose_objects, (first, last))
    corrections = old_garbage + (old_lingering - new_lingering)  # which drops what is negative
    corrections.subtract(new_garbage)
    return corrections


def _strong_bytes(dump: Owners) -> int:
    objects = dump.objects
    bookkeeping = language_of(objects.runtime).bookkeeping(objects)
    held_bookkeeping = bookkeeping[objects.index.tree.places[bookkeeping] >= 0]
    return int(objects.index.tree.retained[0]) - int(objects.graph.sizes[held_bookkeeping].sum())


def _lingering_bytes(dump: Owners) -> int:
    return dump.routes.bytes_in(Tier.SOFT) + dump.routes.bytes_in(Tier.FINALIZER)


def _loose_objects(dump: Owners) -> tuple[Counter[str], Counter[str]]:
    """Count by class the objects that are garbage, and those that linger."""
    graph = dump.objects.graph

    def by_class(nodes: Array) -> Counter[str]:
        counts, by_kind = Counter[str](), np.bincount(graph.kinds[nodes])
        for kind in np.flatnonzero(by_kind).tolist():
            counts[graph.kind_names[kind]] += int(by_kind[kind])
        return counts

    loose = where(dump.objects.index.tree.places, lambda places: places < 0)
    lingers = dump.routes.holders[loose] >= 0
    return by_class(loose[~lingers]), by_class(loose[lingers])
