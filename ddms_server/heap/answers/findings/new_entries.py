"""How many things the programmer has added to a holder."""

from itertools import dropwhile

import numpy as np

from ddms_server.heap.answers.findings.naming import Naming
from ddms_server.heap.answers.findings.series import RouteSeries
from ddms_server.heap.holders.owners import Owners

MOST_COUNTED = 2000  # collections, whose lengths are read one by one
# A map that gained so few keys, and so many times more under them, is only a way to the lists.
FEW, MANY_MORE = 3, 30


def new_entries(series: RouteSeries, naming: Naming) -> int | None:
    """Return how many entries a holder has gained, as in "+10,000 entries"; or None.

    They are counted in the named collection, or else in the outermost one inside it that grew. If
    no collection grew, the objects that make up most of the holder are counted instead. There is no
    count if the dump hides some of the entries.
    """
    contents, words = naming.contents, series.last.words
    if words.is_block(int(series.last.routes.largest[naming.route])):
        return None
    if words.census(naming.route):
        return max(int(series.new_members[naming.route]), 0) or None
    line = list(dropwhile(lambda route: route != naming.route, contents.line)) or contents.line
    gains = [_gained_entries(series, route) for route in line]
    for at, (route, gain) in enumerate(zip(line, gains, strict=True)):
        if _may_have_hidden_gain(series, route, gain):
            return None
        if gain > FEW or (gain > 0 and gain * MANY_MORE > max(gains[at:])):
            return gain
    if _is_one_string(series.last, contents.main):
        return None
    earlier = series.matches[contents.main, 0]
    before = series.dumps[0].routes.counts[earlier] if earlier >= 0 else 0
    return max(int(series.last.routes.counts[contents.main] - before), 0) or None


def _gained_entries(series: RouteSeries, route: int) -> int:
    """Return how many more entries the route's members have, or 0 if that is unknown."""
    routes = series.last.routes
    is_collection = series.last.words.is_collection(int(routes.largest[route]))
    if series.new_members[route] and not is_collection:
        return 0  # the fields of new records are no entries
    if (now := _entry_count(series.last, route)) is None:
        return 0
    chains = np.flatnonzero((routes.parents == route) & (routes.repeats > 0))
    is_bare_array = series.last.objects.is_bare_array(int(routes.largest[route]))
    if is_bare_array and routes.counts[chains].sum() > now:
        return int(series.new_members[chains].sum())  # a hash table's slots are not its entries
    earlier = int(series.matches[route, 0])
    before = _entry_count(series.dumps[0], earlier) if earlier >= 0 else 0
    return 0 if before is None else now - before


def _may_have_hidden_gain(series: RouteSeries, route: int, counted_gain: int) -> bool:
    """Return whether the route's collections have grown, by entries that cannot all be counted."""
    has_grown = counted_gain > 0 or series.has_only_swollen(route)
    largest = int(series.last.routes.largest[route])
    return has_grown and series.last.objects.may_hide_entries(largest)


def _is_one_string(dump: Owners, route: int) -> bool:
    """Return whether the route has one text, in however many pieces the runtime keeps it."""
    return dump.words.is_string(int(dump.routes.largest[route])) and not dump.has_many(route)


def _entry_count(dump: Owners, route: int) -> int | None:
    """Return the sum of the members' entries, if they are a few collections of known lengths."""
    if dump.routes.counts[route] > MOST_COUNTED:
        return None
    total = 0
    for node in dump.routes.members(route).tolist():
        if (count := dump.objects.entry_count(node)) is None:
            return None
        total += count
    return total
