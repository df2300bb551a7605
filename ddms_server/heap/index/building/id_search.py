"""Finding an id among millions of sorted ones, in one or two steps if they are evenly spread."""

from typing import NamedTuple

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import kernel

IDS_PER_BUCKET = 2  # at least, on average


class IdSearch(NamedTuple):
    """Ids that are equal after `shift` are a bucket, and `buckets` has where each begins."""

    ids: Array
    buckets: Array
    shift: int


def id_search(ids: Array, room: Workspace) -> IdSearch:
    lowest, highest = int(ids[0]), int(ids[-1])
    shift = min(max(((highest - lowest) * IDS_PER_BUCKET // len(ids)).bit_length(), 1), 63)
    search = IdSearch(ids, room.zeros((highest >> shift) - (lowest >> shift) + 2), shift)
    _fill_buckets(search)
    return search


@kernel
def _fill_buckets(search: IdSearch) -> None:
    ids, buckets, shift = search
    for own in ids:
        buckets[(own >> shift) - (ids[0] >> shift) + 1] += 1
    for bucket in range(1, len(buckets)):
        buckets[bucket] += buckets[bucket - 1]


@kernel
def first_at_least(search: IdSearch, wanted: int) -> int:
    """For an id that is neither below the first nor above the last."""
    ids, buckets, shift = search
    bucket = (wanted >> shift) - (ids[0] >> shift)
    low, high = buckets[bucket], buckets[bucket + 1]
    while low < high:
        middle = (low + high) >> 1
        if ids[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return int(low)


@kernel
def node_of(search: IdSearch, wanted: int) -> int:
    """-1 for null, and for an id that is not there."""
    node = -1
    if wanted and search.ids[0] <= wanted <= search.ids[-1]:
        found = first_at_least(search, wanted)
        if search.ids[found] == wanted:
            node = found
    return node
