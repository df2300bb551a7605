"""Whether a series of sizes goes on rising. Holders, parts of a process and trends all ask here."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import sqrt
from typing import Literal, NamedTuple

# `growing` has risen again and again. `unsettled` has risen, and more sizes are needed to say
# whether that goes on. `levelled` has risen and stopped, as a cache that fills does.
Course = Literal["growing", "unsettled", "levelled", "flat"]

EVEN = 0.75  # of the rise before; a leak's steps differ by this much, since tables double
SLOW = 1 / 3  # of a recent rise; uneven traffic seldom explains less
STOPPED = 1 / 20  # of the rise before; what a full cache still gains as its entries are replaced
RECENT_RISES = 3  # an earlier one may be warm-up, which must not hide a small leak after it
STANDARD_ERRORS = 3  # of hundreds of sampled stacks, some are off by two


class _Rise(NamedTuple):
    at: int  # the index of the size that shows it
    gain: int


def course_of(sizes: Sequence[int], *, noise: int) -> Course:
    """Return the course of some sizes, earliest first. A gain of less than `noise` is no rise."""
    rises = _rises(sizes, max(noise, 1))
    if not rises:
        return "flat"
    moments = [0, *(rise.at for rise in rises)]
    longest_wait = max(after - before for before, after in pairwise(moments))
    steps_since = len(sizes) - 1 - moments[-1]
    if steps_since >= longest_wait:  # the next rise is overdue
        return "levelled"
    if len(rises) == 1:
        return "unsettled"
    recent = [rise.gain for rise in rises[-RECENT_RISES:]]
    before, last = recent[-2:]
    if last < STOPPED * before:
        return "levelled"
    is_slowing = last < EVEN * before and last < SLOW * max(recent)
    return "unsettled" if is_slowing else "growing"


def course_of_capacity(sizes: Sequence[int], *, noise: int) -> Course:
    """Return the course of a table that doubles when it is full, and whose fill is unknown.

    Each wait for a rise is as long as all the time before it, so only a longer one is overdue.
    """
    course, rises = course_of(sizes, noise=noise), _rises(sizes, max(noise, 1))
    if course != "levelled":
        return course
    steps_since = len(sizes) - 1 - rises[-1].at
    return "levelled" if steps_since > rises[-1].at else "unsettled"


def sampling_noise(size: int, *, interval: int) -> int:
    """Return the margin of error of a size estimated from one sample per `interval` bytes."""
    return int(STANDARD_ERRORS * sqrt(size * interval)) if interval > 1 else 0


def _rises(sizes: Sequence[int], noise: int) -> list[_Rise]:
    """Return the gains that were never given back. Small ones add up until they are a rise."""
    kept = list(accumulate(reversed(sizes), min))[::-1]
    rises, level = [], sizes[0]
    for at, size in enumerate(kept):
        if size - level >= noise:
            rises.append(_Rise(at, size - level))
            level = size
    return rises
