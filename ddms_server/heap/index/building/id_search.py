"""Finding an id among millions of sorted ones, in one or two steps if they are evenly spread."""

from typing import NamedTuple

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch

IDS_PER_BUCKET = 2  # at least, on average
_FEW = 16  # ids that four halvings tell apart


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
    """Return the first node with no lower id. `wanted` must lie within the range of the ids."""
    ids, buckets, shift = search
    bucket = (wanted >> shift) - (ids[0] >> shift)
    low, high = buckets[bucket], buckets[bucket + 1]
    while high - low >= _FEW:
        middle = (low + high) >> 1
        if ids[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    # The processor cannot guess which way these steps go, so they are the same for any bucket.
    last = len(ids) - 1
    low += 8 * (ids[min(low + 7, last)] < wanted)
    low += 4 * (ids[min(low + 3, last)] < wanted)
    low += 2 * (ids[min(low + 1, last)] < wanted)
    return int(low + (ids[low] < wanted))


@kernel
def find_nodes(search: IdSearch, wanted: Array, nodes: Array) -> None:
    """Fill in the node with each wanted id, or -1 for an id that is not there."""
    ids, buckets, shift = search
    lowest, highest, last = ids[0], ids[-1], len(wanted) - 1
    for index in range(len(wanted)):
        # The ids lead anywhere, so first a bucket and then its ids are loaded ahead of their use.
        later = wanted[min(index + 2 * AHEAD, last)]
        prefetch(buckets, (later >> shift) - (lowest >> shift))
        sooner = min(max(wanted[min(index + AHEAD, last)], lowest), highest)
        first = buckets[(sooner >> shift) - (lowest >> shift)]
        prefetch(ids, first)
        prefetch(ids, first + 8)
        own = wanted[index]
        node = first_at_least(search, min(max(own, lowest), highest))
        nodes[index] = node if ids[node] == own else -1
