"""Whether a share gains only because a cache or a queue is filling towards its declared bound."""

import numpy as np

from ddms_server.heap.answers.findings.choosing import Share
from ddms_server.heap.answers.findings.judging import NOISE, least_gain
from ddms_server.heap.answers.findings.mechanism import heaviest_line
from ddms_server.heap.answers.findings.series import RouteSeries, at_or_below
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.bounds import Fill
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.bound import Bound
from ddms_server.model.courses import course_of

HARMLESS_BYTES = 256 << 20  # a small container may well be killed before a larger cache is full
MOST_CACHES = 64  # enough for the shards of one cache; a route with more is given no bound
UNEVENNESS = 0.25  # of a gain may come from new entries being larger than old ones, by chance


def bound_of(series: RouteSeries, share: Share, gains: Array) -> Bound | None:
    """Return the bound that limits all of a share's growth, if the dumps show one."""
    routes = series.last.routes
    weights = share.own_part(gains, routes)
    for route in heaviest_line(routes, share.owners[0], weights, least=least_gain(series)):
        fills = _fills(series, route)
        if fills and (bound := _bound_by(series, share, fills)):
            return bound
    return None


def is_harmless(bound: Bound | None) -> bool:
    """Return whether there is a bound, and the full cache would be too small to do harm."""
    return bound is not None and bound.most_bytes <= HARMLESS_BYTES


def _fills(series: RouteSeries, route: int) -> list[Fill]:
    """Return how full a route's caches are in each dump.

    The list is empty if the limit changes, or a dump shows none.
    """
    fills: list[Fill] = []
    for dump, own in zip(series.dumps[::-1], series.matches[route, ::-1].tolist(), strict=True):
        fill = _joint_fill(dump, own) if own >= 0 else None
        if not fill or (fills and fill.limit != fills[0].limit):
            return []
        fills.insert(0, fill)
    return fills


def _joint_fill(dump: Owners, route: int) -> Fill | None:
    """Return the sum of the members' fills, if each member has a limit and keeps to it."""
    fill_of = language_of(dump.objects.runtime).fill_of
    if dump.routes.counts[route] > MOST_CACHES:
        return None
    fills = []
    for node in dump.routes.members(route).tolist():
        fill = fill_of(dump.objects, Ref(node))
        if not fill or fill.limit <= 0 or fill.load > fill.limit:
            return None
        fills.append(fill)
    return Fill(
        entries=sum(each.entries for each in fills),
        load=sum(each.load for each in fills),
        limit=sum(each.limit for each in fills),
        stores=[store for each in fills for store in each.stores],
    )


def _bound_by(series: RouteSeries, share: Share, fills: list[Fill]) -> Bound | None:
    """Return where a cache stops growing, or None unless its new entries explain the share's gain.

    Only the later half of the dumps is judged, since the earlier may include warm-up.
    """
    routes, since = series.last.routes, (len(fills) - 1) // 2
    earlier, last = fills[since], fills[-1]
    if not 0 < earlier.load < last.load or fills[-2].load >= last.load:
        return None
    stores = {routes.route_of(store) for store in last.stores}
    is_cached = np.any([at_or_below(routes, store) for store in stores], axis=0)
    cache = Share(np.flatnonzero(is_cached & ~is_cached[routes.parents]).tolist(), others=[])
    if _rises_elsewhere(series, share, cache, is_cached):
        return None

    gains = series.used[:, -1] - series.used[:, since]
    expected = series.used[:, since] * (last.load / earlier.load - 1)
    outruns_entries = gains - expected > np.maximum(gains * UNEVENNESS, NOISE)
    if (is_cached & outruns_entries).any():
        return None
    risen = np.flatnonzero(is_cached & (gains >= least_gain(series))).tolist()
    if any(_has_swelling_member(series, route, stores) for route in risen if route not in stores):
        return None

    bytes_now = max(each.series(series.sizes)[-1] for each in (share, cache))
    bytes_each = max(cache.total(gains), 0) / (last.load - earlier.load)
    return Bound(
        entries=last.entries,
        most_entries=last.entries * last.limit // last.load,
        most_bytes=bytes_now + round(bytes_each * (last.limit - last.load)),
    )


def _rises_elsewhere(series: RouteSeries, share: Share, cache: Share, is_cached: Array) -> bool:
    """Return whether the part of the share that lies outside the cache may go on growing."""
    routes = series.last.routes
    owners = [route for route in share.owners if not is_cached[route]]
    others = [route for route in share.others if not is_cached[route]]
    covered = [each for each in cache.owners if Share(owners, others).covers(routes.lineage(each))]
    rest = Share(owners, others + covered)
    return course_of(rest.series(series.used), noise=NOISE) in ("growing", "unsettled")


def _has_swelling_member(series: RouteSeries, route: int, stores: set[int]) -> bool:
    """Return whether one object in the cache gets ever larger, as a list in an entry may."""
    routes = series.last.routes
    if routes.repeats[route] and routes.parents[route] in stores:  # the entries' own chain
        return False
    course = course_of(series.largest_bytes(route), noise=NOISE)
    return course == "growing" or (course == "unsettled" and series.new_members[route] <= 0)
