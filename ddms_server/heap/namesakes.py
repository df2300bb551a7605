"""Finding classes by name, with arrays. A dict of a million names would take ten times the room."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.grouping import first_indexes


class Namesakes:
    """A list of names, in which one may be repeated. Each is known by its index.

    Names are told apart by Python's hash, which has 64 bits and a secret key.
    """

    def __init__(self, names: Iterable[str]) -> None:
        hashes = _hashes(names)
        self._order = hashes.argsort().astype(np.int32)  # a stable sort takes three times as long
        self._hashes = hashes[self._order]
        self._found: dict[str, list[int]] = {}

    def named(self, name: str) -> list[int]:
        """Return the indexes that have this name, in order."""
        if name not in self._found:
            start = self._hashes.searchsorted(hash(name), "left")
            end = self._hashes.searchsorted(hash(name), "right")
            self._found[name] = sorted(self._order[start:end].data)
        return self._found[name]

    def firsts_of(self, names: Iterable[str]) -> Array:
        """Return the first index that has each of these names, or -1 if none has."""
        wanted = _hashes(names)
        in_order = wanted.argsort()  # which makes the search several times as quick
        places = np.empty(len(wanted), np.int64)
        places[in_order] = self._hashes.searchsorted(wanted[in_order])
        is_found = places < len(self._hashes)
        is_found[is_found] = self._hashes[places[is_found]] == wanted[is_found]
        firsts = np.full(len(wanted), -1, np.int32)
        firsts[is_found] = self.firsts[self._order[places[is_found]]]
        return firsts

    @cached_property
    def firsts(self) -> Array:
        """For each index, the first one that has the same name."""
        starts = first_indexes(self._hashes)
        least = np.minimum.reduceat(self._order, starts)
        counts = np.diff(starts, append=len(self._order))
        firsts = np.empty_like(self._order)
        firsts[self._order] = np.repeat(least, counts)
        return firsts


def _hashes(names: Iterable[str]) -> Array:
    return np.fromiter(map(hash, names), np.int64)
