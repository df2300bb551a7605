"""The keys that lead from a variable to the entry that has most of what it holds."""

from typing import NamedTuple

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.words import ANY_ENTRY, is_lasting

MOST = 0.75  # of a share, for the name to go on to that part of it
MOST_KEYS = 3  # more would make the name too long to read


class Entry(NamedTuple):
    """A route, and the keys that lead to it, such as `['acme']` or `.log`."""

    route: int
    keys: list[str]


def largest_entry(owners: Owners, line: list[int], weights: Array) -> Entry:
    """Return the nested entry with most of a variable's bytes, such as `CACHES['pages']`.

    `line` is a chain of routes that begins at the variable. If no entry stands out, the result is
    the variable's own route, with no keys.
    """
    found, suffixes = Entry(line[0], []), list[str]()
    for route in line[1:]:
        link = owners.link(route)
        if link.suffix is None or weights[route] < MOST * weights[line[0]]:
            break
        if not link.is_per_thread and not is_one_object(owners, route, weights):
            break
        is_by_chance = link.is_key and not is_lasting(link.suffix)
        suffixes.append(ANY_ENTRY if is_by_chance else link.suffix)
        is_worth_naming = not is_by_chance or owners.words.is_collection(link.node)
        if link.is_key and is_worth_naming and len(suffixes) <= MOST_KEYS:
            found = Entry(route, list(filter(None, suffixes)))
    return found


def is_one_object(owners: Owners, route: int, weights: Array) -> bool:
    """Return whether the route's other members are too small to explain its weight."""
    routes = owners.routes
    in_others = routes.heap_bytes[route] - routes.largest_bytes[route]
    are_small = in_others <= (1 - MOST) * min(routes.heap_bytes[route], weights[route])
    return bool(are_small) and not owners.has_many(route)
