"""The figures of each part of a process in several dumps, without what the dumps did to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.memory_habits import MemoryHabits
from ddms_server.model.memory_account import (
    CODE,
    MALLOC,
    OTHER,
    SHARED,
    THREADS,
    MemoryAccount,
    MemoryPart,
)
from ddms_server.model.process_facts import ProcessFacts

# A collection frees less than this in a healthy JVM, where a compiler may finish meanwhile too.
LEAST_GARBAGE = 8 << 20

_SEEN_ONLY_FROM_OUTSIDE = (CODE, THREADS, SHARED)


class PartSeries(NamedTuple):
    """One part of a process, such as `malloc`, across several dumps.

    `held` has its size at each dump, and `used` the bytes of that in use. They differ only if the
    dumps give unused bytes, which `tells_use` says. `may_hide_unused` marks an allocator's part for
    which they do not. Both sizes include the `garbage_bytes` that the dumps' collections freed.
    """

    name: str
    held: Array
    used: Array
    tells_use: bool
    may_hide_unused: bool
    garbage_bytes: int


def series_of_parts(facts: Sequence[ProcessFacts], habits: MemoryHabits) -> dict[str, PartSeries]:
    """Return the series of each part, by its name. Each of the facts has an account."""
    accounts = [each.account for each in facts if each.account]
    earlier = [each.uncollected or account for each, account in zip(facts, accounts, strict=True)]
    # An account that the process made of itself has fewer parts, and the others must match it.
    is_coarse = not all(CODE in _by_name(account) for account in accounts)
    merged = _SEEN_ONLY_FROM_OUTSIDE if is_coarse else ()
    after = [_by_name(account, merged) for account in accounts]
    before = [_by_name(account, merged) for account in earlier]
    names = dict.fromkeys(name for parts in after for name in parts)
    return {name: _series(name, before, after, habits) for name in names}


def _by_name(account: MemoryAccount, merged: Sequence[str] = ()) -> dict[str, MemoryPart]:
    """Return an account's parts, with the `merged` ones added to `other`."""
    parts = {part.name: part for part in account.parts}
    others = [parts.pop(name).bytes for name in (OTHER, *merged) if name in parts]
    return parts | {OTHER: MemoryPart(OTHER, sum(others))}


def _series(
    name: str,
    before: list[dict[str, MemoryPart]],
    after: list[dict[str, MemoryPart]],
    habits: MemoryHabits,
) -> PartSeries:
    held_before, used_before = _figures(name, before)
    held_after, used_after = _figures(name, after)
    garbage = np.zeros_like(used_after)
    if name in habits.unseen_by_collector:
        freed = used_before - used_after
        garbage[1:] = np.where(freed >= LEAST_GARBAGE, freed, 0)[1:].cumsum()
    # A collection gives the program nothing. What it adds is the collector's, and does not count.
    held, used = np.minimum(held_before, held_after), np.minimum(used_before, used_after)
    tells_use = _tells_use(name, after)
    has_allocator = name == MALLOC or (name == OTHER and not any(MALLOC in each for each in after))
    return PartSeries(
        name=name,
        held=held + garbage,
        used=(used if tells_use else held) + garbage,
        tells_use=tells_use,
        may_hide_unused=has_allocator and not tells_use,
        garbage_bytes=int(garbage[-1]),
    )


def _figures(name: str, dumps: list[dict[str, MemoryPart]]) -> tuple[Array, Array]:
    """Return a part's size in each dump, and what of that is in use."""
    parts = [each.get(name, MemoryPart(name, 0)) for each in dumps]
    held = np.array([part.bytes for part in parts], np.int64)
    return held, held - [part.unused_bytes or 0 for part in parts]


def _tells_use(name: str, dumps: list[dict[str, MemoryPart]]) -> bool:
    return all(name in each and each[name].unused_bytes is not None for each in dumps)
