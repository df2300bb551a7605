"""Whether one holder's sizes on one host show growth, and between which steps."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from ddms_server.model.courses import Course, course_of
from ddms_server.service.trends.steps import Size

# Dumps of two builds differ by this much for no reason: they saw other traffic.
LEAST_FACTOR, LEAST_GAIN = 1.25, 64 << 10
STEADY_RISES = 4  # in a row count however small the factor; chance gives that once in 120 times
WOBBLE = 1.5  # times the largest fall; what falls by chance also rises by chance, and a bit more
MENDED = 0.5  # a size that falls to this part and stays there was mended, and did not wobble
ONE_JUMP = 0.75  # of the growth, for one step to be blamed alone


class Rise(NamedTuple):
    """Growth from the step with index `start` to that with index `end`."""

    start: int
    end: int
    course: Course


def rise_of(sizes_by_step: Mapping[int, Size]) -> Rise | None:
    """Return the growth that has lasted to the last step, or None if there is only noise."""
    steps = _telling_steps(sizes_by_step)
    sizes = [sizes_by_step[step].bytes for step in steps]
    if len(steps) < 2 or sizes_by_step[steps[-1]].is_bound:
        return None
    since = _last_mending(sizes)
    steps, sizes = steps[since:], sizes[since:]
    gains = [after - before for before, after in pairwise(sizes)]
    sampling_error = max(sizes_by_step[step].error for step in steps)
    noise = max(LEAST_GAIN, sampling_error, int(-WOBBLE * min(gains)))
    course = course_of(sizes, noise=noise)
    is_steady = len(gains) >= STEADY_RISES and min(gains[-STEADY_RISES:]) >= noise
    if course == "flat" or not (is_steady or sizes[-1] >= LEAST_FACTOR * sizes[0]):
        return None
    jump = gains.index(max(gains))
    if gains[jump] >= ONE_JUMP * (sizes[-1] - sizes[0]):
        return Rise(start=steps[jump], end=steps[jump + 1], course=course)
    return Rise(start=steps[0], end=steps[-1], course=course)


def _telling_steps(sizes_by_step: Mapping[int, Size]) -> list[int]:
    """Return the steps to judge, leaving out those where an unknown size would mislead.

    Where a report omits a holder, only an upper bound is known, and that moves with the whole heap.
    Such a step is kept if it proves a fall or comes first, and of several in a row, only the
    latest. The last step is always kept.
    """
    *earlier, last = sorted(sizes_by_step)
    kept: list[int] = []
    for step in earlier:
        size, before = sizes_by_step[step], sizes_by_step[kept[-1]] if kept else None
        if not (before and size.is_bound):
            kept.append(step)
        elif before.is_bound:
            kept[-1] = step
        elif size.bytes < before.bytes:
            kept.append(step)
    return [*kept, last]


def _last_mending(sizes: list[int]) -> int:
    """Return the index at which a leak was last fixed, or 0: the size fell far, and stayed low."""
    inner = range(1, len(sizes) - 1)
    mendings = (at for at in inner if max(sizes[at : at + 2]) <= MENDED * sizes[at - 1])
    return max(mendings, default=0)
