"""What keeps an object, or the objects of a class, alive."""

import numpy as np

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.objects.base import Objects
from ddms_server.heap.results import Held, Page

MOST_GROUPS = 5
OWN_GROUP_SHARE = 0.05
SAMPLE = 20_000


def why(objects: Objects, what: str | int) -> list[Held]:
    graph, index, holdings = objects.graph, objects.index, Holdings(objects)
    places = index.tree.places
    if isinstance(what, int) or lookup.is_id(what):
        [node] = lookup.objects_meant(objects, what)
        return [holdings.of_one(places[node])] if places[node] > 0 else []
    nodes = lookup.objects_or_namesakes(objects, what)
    nodes = nodes[places.take(nodes) > 0]
    holders = index.paths.holders.take(nodes)
    # A holder of many is a group by itself; the others are grouped by their class.
    groups = graph.kinds.take(holders).astype(np.int32)
    for number, holder in enumerate(_frequent(holders), len(graph.kind_names)):
        groups[holders == holder] = number
    counts = np.bincount(groups)
    commonest = [group for group in largest_first(counts, MOST_GROUPS) if counts[group]]
    found = [holdings.of_group(places.take(nodes[groups == group])) for group in commonest]
    rest, total = len(nodes) - counts[commonest].sum(), np.count_nonzero(counts)
    note = f"{rest:,} more, in {total - len(found):,} smaller groups, are left out; see `ddms sql`."
    return Page(found, int(total), [note] if rest else [])


def _frequent(holders: Array) -> list[int]:
    """A sample, spread by the golden ratio, gives the few that are worth counting."""
    picks = np.arange(SAMPLE) * 0.6180339887 % 1 * len(holders)
    sample = holders[picks.astype(int)] if len(holders) > SAMPLE else holders
    candidates, counts = np.unique(sample, return_counts=True)
    likely = candidates[counts >= OWN_GROUP_SHARE / 2 * len(sample)]
    least = OWN_GROUP_SHARE * len(holders) + 1
    return [each for each in likely if np.count_nonzero(holders == each) >= least]
