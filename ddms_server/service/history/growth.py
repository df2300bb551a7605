"""Whether a process's samples show memory that it keeps, and not garbage or a spike."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ddms_server.service.history.history import History

FEWEST_SLICES = 8  # two for each quarter
LEAST_GROWTH, LEAST_GROWTH_SHARE = 1 << 20, 0.05  # less is within what a healthy program drifts
# Of the heap's size. G1 lets new objects fill 60% before it collects, and Serial a third.
MOST_UNCOLLECTED = 2 / 3
# Of so many samples that follow collections, the lowest may still have a whole step's garbage,
# since a steady program's collections keep time with our samples. Of more, it has less.
FEW_TROUGHS = 4
# Most collections take only young objects, and leave about as much again in older spaces.
STEPS_OF_GARBAGE = 2


class Growth(NamedTuple):
    since: int
    bytes: int


def growth_of(history: History) -> Growth | None:
    """Return its growth in all of its life; or else in the last half, quarter and so on."""
    lows = history.outline.lows
    if not lows or lows[-1] - min(lows) < LEAST_GROWTH:  # as for most, which this makes quick
        return None
    count = len(lows)
    while count >= FEWEST_SLICES:
        if growth := _growth_in_last(count, history):
            return growth
        count = count // 2 if count == FEWEST_SLICES else max(count // 2, FEWEST_SLICES)
    return None


def _growth_in_last(count: int, history: History) -> Growth | None:
    """Return the growth of the lowest sample from each quarter of these slices to the next.

    What it gains in the first quarter does not count, since every program grows as it starts.
    """
    lows = history.outline.lows
    start = len(lows) - count
    edges = [start + count * quarter // 4 for quarter in range(5)]
    floors = [min(lows[first:end]) for first, end in pairwise(edges)]
    gain = floors[-1] - floors[1]
    least_step = max(gain / 10, 1)
    if any(later - earlier < least_step for earlier, later in pairwise(floors)):
        return None
    least_gain = max(LEAST_GROWTH, LEAST_GROWTH_SHARE * floors[1])
    if gain < least_gain:
        return None
    if floors[-1] <= max(lows[:start], default=0):
        return None  # it has been as high before, so this may be one tooth of a saw
    since, now = history.outline.time_of_slice(start), history.last
    if not now:
        return None
    if not history.counts_garbage:
        return Growth(since, now.allocated - lows[start])

    troughs = {at: lows[at] for at in history.outline.slices_after_collections() if at > edges[1]}
    if troughs:
        recent = [low for at, low in troughs.items() if at >= edges[3]]
        survived = min(recent, default=troughs[max(troughs)])
        step = max(_largest_rise(history.recent), _largest_rise(lows[edges[1] :]))
        garbage = STEPS_OF_GARBAGE * step * FEW_TROUGHS / max(len(recent), FEW_TROUGHS)
        if survived - floors[1] >= max(least_gain, garbage):
            return Growth(since, survived - floors[0])
    uncollected = now.allocated - (troughs[max(troughs)] if troughs else floors[0])
    if uncollected > max(MOST_UNCOLLECTED * now.size, LEAST_GROWTH_SHARE * (history.limit or 0)):
        return Growth(since, now.allocated - lows[start])
    return None


def _largest_rise(sizes: Sequence[int]) -> int:
    """Return the largest gain from one size to the next, or 0 if there is none."""
    return max([0, *(later - earlier for earlier, later in pairwise(sizes))])
