"""Finding the field in which objects pile up, below the variable that owns them.

A *line* is a chain of routes from that variable down to most of its bytes. A *pile* is a route on
it with many members. The variable is innocent when a library leaks, so a finding's name begins with
the field that has the pile.
"""

from itertools import pairwise

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.objects.origins import Origin

SURELY_A_PILE = 32  # members; fewer may be a fixed set, such as a pool's threads or a map's shards
SURELY_NEW = 8  # members; fewer may have come by chance, as connections do
THREAD_TO_VARIABLE = 2  # steps; in Python a frame lies between


class Piles:
    """Chooses the fields that a finding's name mentions besides its variable.

    `weights` has each route's bytes, or in a `diff` their growth. Only then is there `new_members`,
    the number of objects that each route has gained.
    """

    def __init__(self, owners: Owners, weights: Array, new_members: Array | None) -> None:
        self._owners, self._weights, self._new_members = owners, weights, new_members

    def fields(self, line: list[int]) -> list[int]:
        """Return the routes of the fields to name inside the line's owner, outermost first."""
        inner = self._inner_variable(line)
        if not inner and self._owners.holder(line[0]).kind == "scope":
            return []  # none of its variables stands out
        start = line.index(inner) if inner else 0
        foreign = self._foreign_fields(line[start + 1 : self._first_pile(line) + 1], line)
        return [inner, *foreign] if inner else foreign

    def _foreign_fields(self, way: list[int], line: list[int]) -> list[int]:
        """Return the routes of the library and platform fields to name on the way to a pile.

        The last library field is named. If it is a helper's, such as a queue's, so is the one
        before it. A platform field is named only if it ends the way, and has many objects.
        """
        owners = self._owners
        # Skip fields that are owners themselves: they are here only as too small for a finding.
        fields = [each for each in way if owners.variable(each) and owners.owner(each) != each]
        found = [route for route in fields if self._origin(route) > Origin.PLATFORM]
        found = found[-2:] if found and owners.is_in_helper(found[-1]) else found[-1:]
        # The platform's way to one large object, such as an image's pixels, tells nothing.
        ends_in_entries = owners.words.is_collection(owners.link(line[-1]).node)
        is_to_many = ends_in_entries or any(map(owners.has_many, line))
        if fields and self._origin(fields[-1]) == Origin.PLATFORM and is_to_many:
            found.append(fields[-1])
        return found

    def _inner_variable(self, line: list[int]) -> int | None:
        """Return the route of the field to name inside the owner's objects, or None.

        In `Tenant.orders in Shop.TENANTS` it is `orders`: the tenants are few, and their orders
        many.
        """
        owners, holder = self._owners, self._owners.holder(line[0])
        is_thread = holder.kind == "thread"
        pile = self._steepest(line) if self._new_members is None else self._first_pile(line)
        is_told = holder.term.of or holder.part_of  # what the threads run, or whose they are
        if is_thread and is_told and self._new_members is not None and self._is_pile(line[0]):
            return None
        if is_thread:  # whose own field or local always says more than it does
            pile = max(pile, THREAD_TO_VARIABLE)
        elif not any(map(owners.has_many, line[:pile])):
            return None
        upwards = [route for route in line[pile:0:-1] if owners.blamable(route)]
        own = [route for route in upwards if self._origin(route) == Origin.OWN]
        if is_thread and own:
            return own[-1]
        least = Origin.PLATFORM if is_thread else max(holder.origin, Origin.LIBRARY)
        return next((route for route in upwards if self._origin(route) >= least), None)

    def _first_pile(self, line: list[int]) -> int:
        """Return the index of the first route whose members pile up; if none does, of the last."""
        piles = (at for at, route in enumerate(line) if self._is_pile(route))
        if (first := next(piles, None)) is not None:
            return first
        if self._new_members is None and any(map(self._owners.has_many, line)):
            return self._steepest(line)
        return len(line) - 1

    def _is_pile(self, route: int) -> bool:
        owners, routes = self._owners, self._owners.routes
        if self._new_members is None:
            return owners.spread(route) >= SURELY_A_PILE
        new = int(self._new_members[route])
        if new <= 0 or not owners.has_many(route):
            return False
        size = routes.heap_bytes[route] + routes.native_bytes[route]
        in_new_members = size * new / routes.counts[route]
        return bool(new >= SURELY_NEW or 2 * in_new_members >= self._weights[route])

    def _steepest(self, line: list[int]) -> int:
        """Return the index at which the number of objects rises by the largest factor."""
        spreads = [1.0, *map(self._owners.spread, line)]
        factors = [after / before for before, after in pairwise(spreads)]
        return factors.index(max(factors))

    def _origin(self, route: int) -> Origin:
        holder = self._owners.link(route).holder
        return holder.origin if holder else Origin.PLATFORM
