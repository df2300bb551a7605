"""The variables that hold more in later dumps, and whether that goes on.

All the growth is first divided among variables, so that a cache that has filled is charged to
itself and hides no leak beside it. Each share is then judged by its own series of sizes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ddms_server.heap.answers.findings.causes import causes_first
from ddms_server.heap.answers.findings.choosing import MOST_ROUTES, Share, shares
from ddms_server.heap.answers.findings.filling import bound_of, is_harmless
from ddms_server.heap.answers.findings.judging import NOISE, course_of_share, least_gain
from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.answers.findings.mechanism import mechanism_of
from ddms_server.heap.answers.findings.naming import Naming
from ddms_server.heap.answers.findings.new_entries import new_entries
from ddms_server.heap.answers.findings.series import RouteSeries
from ddms_server.heap.answers.findings.sharing import other_holders, with_others
from ddms_server.heap.answers.listed_growth import LISTED_COURSES, ListedGrowth, listed_growth
from ddms_server.heap.arrays import Array, largest_first
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.paths import path_to
from ddms_server.heap.index.routes import Tier
from ddms_server.heap.results import HolderGrowth
from ddms_server.model.bound import Bound
from ddms_server.model.courses import Course, course_of
from ddms_server.model.holder_names import path_words

# Of a gain. The rest may be a soft cache's keys; more is a leak whose entries have soft parts.
MOSTLY_SOFT = 0.9


class _Rising(NamedTuple):
    share: Share
    course: Course
    gain: int
    bound: Bound | None = None
    is_soft: bool = False


def rising_holders(
    dumps: Sequence[Owners], repeats: int | None, code: CodeFiles, *, probes: bool
) -> ListedGrowth:
    """Return the holders that gained. In each course the largest gain, or its cause, is first."""
    series = RouteSeries(dumps, repeats)
    gains = series.used[:, -1] - series.used[:, 0]
    soft_gains = _soft_gains(series, gains)
    judged = (
        _with_limit(series, each, gains, soft_gains) for each in _rising_shares(series, gains)
    )
    found = sorted(judged, key=lambda each: -each.gain)
    by_course = dict[Course, list[_Rising]]()
    for course in LISTED_COURSES:
        alike = [each for each in found if each.course == course]
        order = causes_first(series, [each.share for each in alike], gains)
        by_course[course] = [alike[at] for at in order]
    finder = LineFinder(series.last, code)
    return listed_growth(
        by_course, lambda each, _: _holder(series, each, gains, finder, probes=probes)
    )


def _soft_gains(series: RouteSeries, gains: Array) -> Array:
    """Return for each route the gain that the collector will clear when the heap runs short.

    What owns much outside the heap does not count, since the heap may never run short.
    """
    routes = series.last.routes
    clearable = gains * (routes.native_bytes <= routes.heap_bytes)
    return routes.part_in([Tier.SOFT], clearable)


def _with_limit(series: RouteSeries, rising: _Rising, gains: Array, soft_gains: Array) -> _Rising:
    """Return the share with what limits it. One that merely fills counts as levelled."""
    if rising.course not in ("growing", "unsettled"):
        return rising
    if rising.share.total(soft_gains) >= MOSTLY_SOFT * rising.gain:
        return rising._replace(course="levelled", is_soft=True)
    bound = bound_of(series, rising.share, gains)
    return rising._replace(bound=bound, course="levelled" if is_harmless(bound) else rising.course)


def _rising_shares(series: RouteSeries, gains: Array) -> Iterator[_Rising]:
    """Yield each variable's share. One that has a growing part, and is not growing, is split."""

    def judged(share: Share) -> _Rising:
        return _Rising(share, course_of_share(series, share), share.total(gains))

    least = least_gain(series)
    risen = np.flatnonzero(gains[1:] >= least) + 1  # the root is no holder
    risen = risen[largest_first(gains[risen], MOST_ROUTES)].tolist()
    growing = [route for route in risen if judged(Share([route], [])).course == "growing"]
    for share in shares(series.last, gains, least):
        whole = judged(share)
        if whole.course != "growing" and (rest := _beside_growth(series, share, risen, growing)):
            part = judged(Share(share.owners, share.others + rest))
            if part.course == "growing":
                yield part
        yield whole


def _beside_growth(
    series: RouteSeries, share: Share, risen: list[int], growing: list[int]
) -> list[int]:
    """Return the share's outermost routes that rose, and lie off every way to a growing one."""
    routes = series.last.routes
    ways = set[int]()
    for route in growing:
        lineage = routes.lineage(route)
        if share.covers(lineage):
            ways.update(lineage[max(map(lineage.index, {*share.owners} & {*lineage})) :])
    forks = ways.difference(growing)
    beside = (route for route in risen if routes.parents[route] in forks and route not in ways)
    return [route for route in beside if route not in share.others]


def _holder(
    series: RouteSeries, rising: _Rising, gains: Array, finder: LineFinder, *, probes: bool
) -> HolderGrowth:
    last, share = series.last, rising.share
    weights = share.own_part(gains, last.routes)
    naming = Naming(last, share, weights, series.new_members)
    name = with_others(naming.name, share.owners[0], other_holders(last, naming, weights))
    node = int(last.routes.largest[naming.route])
    sizes, used = share.series(series.sizes), share.series(series.used)
    noise = min(NOISE, least_gain(series) // (len(sizes) - 1))
    is_uneven = course_of(sizes, noise=noise) != "growing"
    is_filling = used[-1] - used[0] > 2 * (sizes[-1] - sizes[0])  # as a large block of a pool does
    is_in_steps = rising.course == "growing" and (is_uneven or is_filling)
    mechanism = mechanism_of(last.objects, share, gains, new_members=series.new_members)
    lead = finder.lead(naming, share, mechanism=mechanism, new_members=series.new_members)
    lines = finder.lines(lead) if rising.course != "levelled" else []
    return HolderGrowth(
        name=str(name),
        holder=name,
        identity=naming.identity(),
        id=hex(last.objects.id_of(node)),
        path=path_to(last.words, node),
        short_path=path_words(naming.short_steps()),
        bytes=sizes,
        used_bytes=used if is_in_steps and used != sizes else None,
        course=rising.course,
        bound=rising.bound,
        is_soft=rising.is_soft,
        mechanism=mechanism,
        lines=lines,
        probe=finder.probe_of(lead, lines) if probes and rising.course == "growing" else None,
        bytes_delta=sizes[-1] - sizes[0],
        entries_delta=new_entries(series, naming),
        retained_bytes=sizes[-1],
        earlier_id=_largest_on(series.dumps[0], int(series.matches[naming.route, 0])),
    )


def _largest_on(dump: Owners, route: int) -> str | None:
    """Return the id of the route's largest object; None for the root, or for no route."""
    return hex(dump.objects.id_of(int(dump.routes.largest[route]))) if route > 0 else None
