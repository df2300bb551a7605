"""Memory that may not be needed: copies, collections with little in them, and large bitmaps."""

import numpy as np

from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.results import Bitmap, Duplicate, SparseCollections
from ddms_server.model.text import cut_to

MOST_LISTED = 20  # about a screenful
MOST_SPARSE = 10  # each group needs a holder's name, which reads the dump
LONGEST_TEXT = 160  # characters; enough to recognise a copy by


def duplicates(owners: Owners) -> list[Duplicate] | None:
    """Return the most wasteful copies, or None for a redacted dump, where all look alike."""
    if owners.objects.is_redacted:
        return None
    objects, routes, found = owners.objects, owners.routes, []
    nodes, counts = objects.index.copies.samples.tolist(), objects.index.copies.counts.tolist()
    texts = [objects.text_in(node, int(routes.holders[node]), LONGEST_TEXT + 1) for node in nodes]
    for node, count, text in zip(nodes, counts, texts, strict=True):
        holder = int(routes.holders[node])
        if text is None or text.strip("\0"):
            wasted = (count - 1) * int(objects.graph.sizes[node])
            owner = holder if language_of(objects.runtime).hides_data_arrays else node
            found.append(
                Duplicate(
                    class_=objects.label(owner),
                    text=cut_to(LONGEST_TEXT, text),
                    copies=count,
                    wasted_bytes=wasted,
                    holder=owners.nearest_variable(routes.route_of(node)),
                    id=hex(objects.id_of(node)),
                )
            )
        if len(found) == MOST_LISTED:
            break
    return found


def sparse_collections(owners: Owners) -> list[SparseCollections]:
    """Return the empty and the oversized collections that waste the most, grouped by holder."""
    if owners.objects.is_partial:  # a slot whose object is missing would count as empty
        return []
    find_unused = language_of(owners.objects.runtime).unused_capacity
    unused = find_unused(owners.objects) if find_unused else {}
    found = [group for state in unused for group in _by_route(owners, state, *unused[state])]
    by_words: dict[object, SparseCollections] = {}  # a library's object may have several
    for each in found:
        if (first := by_words.setdefault((each.class_, each.holder, each.state), each)) is not each:
            first.instances += each.instances
            first.wasted_bytes += each.wasted_bytes
    return sorted(by_words.values(), key=lambda each: -each.wasted_bytes)[:MOST_SPARSE]


def _by_route(owners: Owners, state: str, nodes: Array, sizes: Array) -> list[SparseCollections]:
    routes = owners.routes.routes_of(nodes)
    counts, totals = np.bincount(routes), np.bincount(routes, sizes)
    objects = owners.objects

    def described(route: int) -> SparseCollections:
        example = int(nodes[(routes == route).argmax()])
        return SparseCollections(
            class_=objects.class_name(example),
            holder=owners.nearest_variable(route),
            state=state,
            instances=int(counts[route]),
            wasted_bytes=int(totals[route]),
            id=hex(objects.id_of(example)),
        )

    return [described(r) for r in largest_first(totals, MOST_SPARSE).tolist() if totals[r]]


def bitmaps(holdings: Holdings) -> list[Bitmap]:
    """Return the largest pictures that are still held."""
    language = language_of(holdings.objects.runtime)
    found = [
        Bitmap(
            **vars(holdings.sized(node)),
            width=width or None,  # earlier releases redacted them
            height=height or None,
            native_bytes=holdings.native_bytes(place),
        )
        for node, width, height in language.bitmaps(holdings.objects)
        if (place := holdings.tree.places[node]) > 0
    ]
    return sorted(found, key=lambda each: -each.retained_bytes - each.native_bytes)[:MOST_LISTED]
