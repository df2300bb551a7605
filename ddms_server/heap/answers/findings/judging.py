"""The course of a share: whether what it has gained is a leak, or warm-up, churn or chance."""

from itertools import pairwise
from math import sqrt

import numpy as np

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.answers.findings.mechanism import heaviest_line
from ddms_server.heap.answers.findings.series import RouteSeries
from ddms_server.heap.index.routes import ROOT_ROUTE
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.courses import EVEN, Course, course_of, course_of_capacity

NOISE = 1 << 10  # bytes; a few objects, by which any two dumps differ
# What only the runtime holds, or is held softly, fills up by this much as code warms up.
CACHE_NOISE = 64 << 10
# A full cache's size drifts as its entries are replaced: their keys get longer, and chance sways
# the sum of n sizes by about 1/sqrt(n) of it. Where there are no more objects, only more is a rise.
LEAST_DRIFT, MOST_DRIFT = 0.05, 0.25
# A gain that has not been repeated is work in flight, or something set up late, unless it is this
# large. Then it may be one step of a pool.
LARGE_STEP = 256 << 10
# The fewest bytes that one run of the work can leak: a compressed pointer.
LEAST_FOR_REPEAT = 4
ROOM_FOR_CHURN = 64  # bytes for each entry, which a table may gain as its entries are replaced
SUDDEN = 3  # times all the earlier gain; a table that doubles gains twice that at most


def least_gain(series: RouteSeries) -> int:
    """Return the fewest bytes that a share must gain in all, to be worth judging."""
    if series.repeats is None:
        return NOISE
    return min(NOISE, LEAST_FOR_REPEAT * series.repeats * (len(series.dumps) - 1))


def course_of_share(series: RouteSeries, share: Share) -> Course:
    """Return the course of the bytes that the share uses."""
    used, members = share.series(series.used), share.series(series.members)
    gain = used[-1] - used[0]
    is_mostly_cached = _is_mostly_cached(series, share, gain=gain)
    if series.repeats and not is_mostly_cached and _keeps_pace(members, series.repeats):
        return "growing" if len(used) > 2 else "unsettled"
    if not is_mostly_cached and _is_room_for_hidden_entries(series, share, gain=gain):
        return course_of_capacity(used, noise=least_gain(series) // (len(used) - 1))
    noise = CACHE_NOISE if is_mostly_cached else NOISE
    noise = max(noise, LEAST_FOR_REPEAT * (series.repeats or 0))
    course = course_of(used, noise=noise)
    if course == "growing" and not _gains_more_than_churn(series, share, members, noise):
        drift = min(max(2 / sqrt(max(members[-1], 1)), LEAST_DRIFT), MOST_DRIFT)
        course = course_of(used, noise=max(noise, int(drift * used[0])))
    if course == "growing" and _may_await_a_collection(series, used):
        course = "unsettled"
    if course == "unsettled" and len(used) > 2 and not _is_worth_a_doubt(series, used):
        return "flat" if used[-1] - used[0] < LARGE_STEP else "levelled"
    if course == "levelled" and _may_be_between_steps(used, members):
        return "unsettled"
    return course


def _is_mostly_cached(series: RouteSeries, share: Share, *, gain: int) -> bool:
    """Return whether the gain is in the runtime's caches, and not of the program's classes."""
    cached = share.series(series.cached)
    if 2 * (cached[-1] - cached[0]) <= gain:
        return False
    routes, words = series.last.routes, series.last.words
    gains = series.used[:, -1] - series.used[:, 0]
    line = heaviest_line(routes, share.owners[0], gains, least=gain / 2)
    multiplied = (int(routes.largest[route]) for route in line if series.new_members[route] > 0)
    return not any(
        words.origin(node) == Origin.OWN and not words.is_function(node) for node in multiplied
    )


def _is_room_for_hidden_entries(series: RouteSeries, share: Share, *, gain: int) -> bool:
    """Return whether the gain is the room of a collection whose entries the dump does not show."""
    routes = series.last.routes
    gains = share.own_part(series.used[:, -1] - series.used[:, 0], routes)
    route = heaviest_line(routes, share.owners[0], gains, least=gain / 2)[-1]
    if 2 * gains[route] < gain or not series.has_only_swollen(route):
        return False
    objects, node = series.last.objects, int(routes.largest[route])
    if not objects.may_hide_entries(node):
        return False
    recorded = (objects.entry_count(node) or 0) * routes.counts[route]
    return bool(gain > ROOM_FOR_CHURN * recorded)


def _keeps_pace(members: list[int], repeats: int) -> bool:
    """Return whether each run of the work left at least one object, with no sign of slowing.

    `members` counts the objects in each dump. The work ran `repeats` times between two dumps.
    """
    gains = [after - before for before, after in pairwise(members)]
    return min(gains) >= repeats and gains[-1] >= EVEN * max(gains[-2:])


def _gains_more_than_churn(
    series: RouteSeries, share: Share, members: list[int], noise: int
) -> bool:
    """Return whether there are ever more objects, or one of them gets ever larger."""
    if course_of(members, noise=1) == "growing":
        return True
    return any(_has_growing_object(series, route, noise) for route in share.owners)


def _has_growing_object(series: RouteSeries, top: int, noise: int) -> bool:
    """Return whether the gain below this route is that of one object, such as a text."""
    last, route = series.last, top
    while True:
        below = np.flatnonzero(last.routes.parents[1:] == route) + 1
        own = series.used[route] - series.used[below].sum(axis=0)
        if course_of(own.tolist(), noise=noise) == "growing":
            largest = series.largest_bytes(route)
            is_alone = last.routes.counts[route] == 1
            return bool(is_alone or 2 * (largest[-1] - largest[0]) >= own[-1] - own[0])
        if not len(below):
            return False
        route = int(below[(series.used[below, -1] - series.used[below, 0]).argmax()])


def _may_await_a_collection(series: RouteSeries, used: list[int]) -> bool:
    """Return whether nearly all of a gain came in the last step, together with more garbage.

    A Python is dumped without a collection, so what its finalizers would remove is still there.
    """
    before, last = (each.objects.index.dump.histogram for each in series.dumps[-2:])
    new_garbage = last.omitted_garbage_bytes - before.omitted_garbage_bytes
    earlier_gain, last_gain = used[-2] - used[0], used[-1] - used[-2]
    return new_garbage >= last_gain >= SUDDEN * earlier_gain > 0


def _is_worth_a_doubt(series: RouteSeries, used: list[int]) -> bool:
    """Return whether a gain in the later dumps is reason enough to ask for another dump.

    It must be large, and the whole heap must have grown too: else it only moved between holders.
    """
    heap, since = series.used[ROOT_ROUTE], (len(used) - 1) // 2
    gain = used[-1] - used[since]
    return bool(gain >= LARGE_STEP and 2 * (heap[-1] - heap[since]) >= gain)


def _may_be_between_steps(used: list[int], members: list[int]) -> bool:
    """Return whether a share that seems to have stopped may be a pool using up its newest block.

    The sign is a gain of a few large objects in the last interval but one.
    """
    gain, new_members = used[-2] - used[-3], members[-2] - members[-3]
    return gain >= LARGE_STEP * max(new_members, 1)
