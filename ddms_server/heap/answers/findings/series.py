"""The figures of each route in several dumps of a program."""

from collections.abc import Sequence

import numpy as np

from ddms_server.heap.answers.findings.own_bytes import bytes_without_bookkeeping
from ddms_server.heap.answers.findings.piles import SURELY_NEW
from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import ROOT_ROUTE, Routes, Tier
from ddms_server.heap.languages.registry import language_of

_CACHE_TIERS = (Tier.INTERNAL, Tier.CODE, Tier.SOFT)
_MIXER = 1_000_003  # a prime, so that two steps in the other order have another hash


class RouteSeries:
    """The sizes of the last dump's routes, traced back through the earlier dumps.

    These tables have a row for each route and a column for each dump. All but `matches` include the
    routes below.

    - `matches`: the route's number in that dump, or -1.
    - `sizes`: its bytes in and outside the heap, without compiled code.
    - `used`: `sizes` less the room that arrays and pools keep for later.
    - `cached`: the used bytes that are held only softly, or by the runtime's own insides.
    - `members`: the number of objects.

    `new_members` has the objects that each route itself has gained since the first dump. `repeats`
    is how often the same work ran between two dumps, if that is known.

    A thread-local that grows only because there are more threads counts with those threads.
    """

    def __init__(self, dumps: Sequence[Owners], repeats: int | None = None) -> None:
        self.dumps, self.last, self.repeats = dumps, dumps[-1], repeats
        matches = [_matching(self.last.routes, each.routes) for each in dumps]
        figures = [
            np.where(match >= 0, _figures(dump)[:, match], 0)
            for dump, match in zip(dumps, matches, strict=True)
        ]
        self.matches = np.stack(matches, axis=-1)
        self.sizes, self.used, self.cached, self.members = np.stack(figures, axis=-1)
        earlier_counts = np.where(matches[0] >= 0, dumps[0].routes.counts[matches[0]], 0)
        self.new_members = self.last.routes.counts - earlier_counts
        self.last = Owners(self.last.words, piles=self._piles())
        self._charge_locals_to_new_threads()

    def _piles(self) -> set[int]:
        """Return the routes that grew by gaining objects, not by their largest one swelling."""
        first, last, earlier = self.dumps[0].routes, self.last.routes, self.matches[:, 0]
        largest_before = np.where(earlier >= 0, first.largest_bytes[earlier], 0)
        gains = self.used[:, -1] - self.used[:, 0]
        is_by_others = 2 * (last.largest_bytes - largest_before) < gains
        return set(np.flatnonzero(is_by_others & (self.new_members >= SURELY_NEW)).tolist())

    def largest_bytes(self, route: int) -> list[int]:
        """Return for each dump what is held through the route's largest member."""
        pairs = zip(self.dumps, self.matches[route].tolist(), strict=True)
        return [int(dump.routes.largest_bytes[own]) if own >= 0 else 0 for dump, own in pairs]

    def has_only_swollen(self, route: int) -> bool:
        """Return whether the route has gained bytes, but no objects on it or below it."""
        is_larger = self.used[route, -1] > self.used[route, 0]
        return bool(is_larger and self.members[route, -1] <= self.members[route, 0])

    def _charge_locals_to_new_threads(self) -> None:
        routes = self.last.routes
        is_thread_local = (routes.parents == ROOT_ROUTE) & (routes.tiers == Tier.THREAD_LOCAL)
        for values in np.flatnonzero(is_thread_local & (self.new_members > 0)).tolist():
            if (threads := self._new_threads_behind(values)) is None:
                continue
            moved = at_or_below(routes, values)
            for table in (self.sizes, self.used, self.cached, self.members):
                table[threads] += table[values]
                table[moved] = 0

    def _new_threads_behind(self, values: int) -> int | None:
        """Return the route of the new threads that explain a thread-local's growth, or None.

        They explain it if their values, at the earlier values' mean size, make up half of the gain.
        """
        routes, threads = self.last.routes, self.last.words.threads_with(values)
        if not len(threads):
            return None
        of_threads = int(np.bincount(routes.routes_of(threads)).argmax())
        new_values = int(self.new_members[values])
        if 2 * self.new_members[of_threads] < new_values:  # old threads have come to use it
            return None
        first, last = self.used[values, [0, -1]].tolist()
        earlier_values = int(routes.counts[values]) - new_values
        is_explained = not earlier_values or 2 * new_values * first / earlier_values >= last - first
        return of_threads if is_explained else None


def at_or_below(routes: Routes, top: int) -> Array:
    """Return for each route whether it is this one, or lies below it."""
    is_below = np.arange(len(routes.parents)) == top
    while (is_new := is_below[routes.parents] & ~is_below).any():
        is_below |= is_new
    return np.asarray(is_below)


def _figures(dump: Owners) -> Array:
    """Return a row for each of the tables `sizes`, `used`, `cached` and `members`, by route."""
    objects, routes = dump.objects, dump.routes
    spare = language_of(objects.runtime).spare_room(objects)
    sizes = bytes_without_bookkeeping(dump)
    used = sizes - routes.sum_of(spare.nodes, spare.sizes)
    cached = routes.part_in(_CACHE_TIERS, used)
    return np.stack([sizes, used, cached, routes.with_those_below(routes.counts)])


def _matching(routes: Routes, other: Routes) -> Array:
    """Return for each route the same one among the other's, or -1.

    Where only the start of a path has changed, as when a shorter one has come to be, the route is
    known by its last two steps.
    """
    found = _indexes_in(other.signatures, routes.signatures)
    is_left = np.ones(len(other.steps), bool)
    is_left[found[found >= 0]] = False
    left = np.flatnonzero(is_left)
    left = left[(-other.heap_bytes[left]).argsort(kind="stable")]
    lost = np.flatnonzero(found < 0)
    lost = lost[(-routes.heap_bytes[lost]).argsort(kind="stable")]
    endings, firsts = np.unique(_endings(routes)[lost], return_index=True)
    alike = _indexes_in(_endings(other)[left], endings)
    found[lost[firsts[alike >= 0]]] = left[alike[alike >= 0]]
    return found


def _endings(routes: Routes) -> Array:
    """Return a hash of each route's last two steps."""
    return np.asarray(routes.steps[routes.parents] * _MIXER + routes.steps)


def _indexes_in(values: Array, wanted: Array) -> Array:
    """Return the first index of each wanted value, or -1."""
    if not len(values):
        return np.full(len(wanted), -1)
    order = values.argsort(kind="stable")
    found = order[values[order].searchsorted(wanted).clip(max=len(values) - 1)]
    return np.where(values[found] == wanted, found, -1)
