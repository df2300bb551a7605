"""How a language tells the limit of a cache or a queue, and which limits a program's own may have.

A false bound hides a leak. So whatever is in doubt has none.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ddms_server.heap.objects.interface import Objects, Ref, Value

# The names of fields, in lower case and without underscores.
_LIMITS_OF_ENTRIES = ("maxentries", "maxitems")
_LIMITS_OF_SIZE = ("maxsize", "maximumsize")  # which may as well be that of a file or a message
_CACHE_CLASS = re.compile(r"Cache|Lru|LRU|Ring")


class Fill(NamedTuple):
    """How full one cache is. Its `load` stops at the `limit`; both are entries, or both weights.

    `stores` are the collections that have its entries, and so get larger as it fills.
    """

    entries: int
    load: int
    limit: int
    stores: Sequence[Ref]


def fill_of_store(
    objects: Objects, store: Value, *, limit: int, load: int | None = None
) -> Fill | None:
    """Return the fill of a collection, or None if it cannot be read. The load is its length."""
    if type(store) is not Ref or (entries := objects.entry_count(store)) is None:
        return None
    return Fill(entries, entries if load is None else load, limit, stores=[store])


def own_limit(class_name: str, numbers: Iterable[tuple[str, int]], *, is_ordered: bool) -> int:
    """Return the limit that one of the program's own classes sets on its map, or 0.

    `numbers` are its integer fields, of which exactly one must be named like a limit. `class_name`
    is without its package. A map that `is_ordered` knows which entry to drop, so more names are
    trusted for it.
    """
    if "Pool" in class_name:  # whose size limits what is idle, and not what is lent
        return 0
    is_cache = bool(_CACHE_CLASS.search(class_name))
    trusted = [*_LIMITS_OF_ENTRIES]
    if is_cache or is_ordered:
        trusted += _LIMITS_OF_SIZE
    if is_cache:
        trusted.append("capacity")
    limits = [value for name, value in numbers if name.replace("_", "").lower() in trusted]
    return limits[0] if len(limits) == 1 else 0
