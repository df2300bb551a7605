"""Figures of this process's memory that are cheap enough to read between rounds of repeats."""

import gc
import sys
from array import array
from collections.abc import Iterable, Iterator
from copy import copy
from functools import partial
from itertools import chain, compress, filterfalse, repeat, starmap
from operator import is_, is_not, sub
from typing import Any, NamedTuple

from ddms_server.agent import memory
from ddms_server.agent.interpreter import allocator_figures, gil, tracing
from ddms_server.testing.malloc_cache import fill_mallocs_cache

# Half of the least that a leak keeps for each repeat: an object, a pointer, or a page.
BLOCKS_PER_REPEAT, USED_BYTES_PER_REPEAT, PRIVATE_BYTES_PER_REPEAT = 0.5, 4, 2048
BUFFERED_BYTES_PER_REPEAT = 0.5  # and of a byte in a `bytearray`
POINTER_BYTES = 8
MOST_COLLECTIONS = 5  # for one reading; another thread may make garbage without end


class Gain(NamedTuple):
    """What was added to Python's `blocks`, to the bytes that it and malloc use, and to all memory.

    A figure that this system lacks is 0. `buffered_bytes` are the contents of bytearrays.
    """

    blocks: int
    used_bytes: int
    private_bytes: int
    buffered_bytes: int = 0

    @property
    def bytes(self) -> int:
        """The larger of the two gains in bytes, or 0."""
        return max(self.used_bytes, self.private_bytes, 0)

    def is_quiet_for(self, repeats: int) -> bool:
        """Return whether this gain rules out a leak. A fall does not, since it may hide one."""
        return (
            abs(self.blocks) < BLOCKS_PER_REPEAT * repeats
            and abs(self.used_bytes) < USED_BYTES_PER_REPEAT * repeats
            and self.private_bytes < PRIVATE_BYTES_PER_REPEAT * repeats
            and abs(self.buffered_bytes) < BUFFERED_BYTES_PER_REPEAT * repeats
        )


class Meter:
    """Keeps its readings in arrays, since any object that it kept would count as a gain."""

    def __init__(self) -> None:
        # Finding them is slower than the rest of a reading, so they are kept.
        self._buffers: list[bytearray] | None = _bytearrays()
        self._first = self._reading()
        self._previous, self._last = copy(self._first), copy(self._first)

    def read(self) -> None:
        self._previous, self._last = self._last, self._reading()

    def let_go(self) -> None:
        """Find the bytearrays anew at each reading, so that no dump shows us to hold them."""
        self._buffers = None

    @property
    def gain(self) -> Gain:
        """What was gained between the last two readings."""
        return Gain(*map(sub, self._last, self._previous))

    @property
    def whole_gain(self) -> Gain:
        """What was gained from the meter's making to its last reading."""
        return Gain(*map(sub, self._last, self._first))

    def _reading(self) -> "array[int]":
        buffered_bytes = sum(map(len, _bytearrays() if self._buffers is None else self._buffers))
        return array("q", (*_figures(), buffered_bytes))


def _figures() -> tuple[int, int, int]:
    """Return the first three figures of a `Gain`, after a collection."""
    _collect()
    blocks = sys.getallocatedblocks()
    _, in_small_objects, _ = allocator_figures.small_objects() or (0, 0, 0)
    fill_mallocs_cache()
    _, in_arenas, mapped = allocator_figures.malloc() or (0, 0, 0)
    used = in_small_objects + in_arenas + mapped - tracing.table_bytes()
    return blocks, used + POINTER_BYTES * _slots_in_lists(), memory.usage()[1] or 0


def _slots_in_lists() -> int:
    """Return the sum of all lists' lengths. A long list takes many items before it allocates.

    The steps run no bytecode, so no other thread runs while we hold a tuple that it is filling.
    """
    tracked: list[Any] = []
    lists = compress(tracked, map(is_, map(type, tracked), repeat(list)))
    steps: list[gil.Step] = [
        partial(tracked.extend, gil.items_of(gc.get_objects)),
        partial(sum, map(len, filter(partial(is_not, tracked), lists))),
        tracked.clear,
    ]
    _, slots, _ = gil.results_of(steps)
    return int(slots)


def _bytearrays() -> list[bytearray]:
    """Return the program's bytearrays. A large one takes many bytes before it allocates.

    The collector tracks none, nor a dict or a tuple that has nothing else. As for lists, the steps
    run no bytecode.
    """
    untracked: list[Any] = []
    of_tracked = _referents(gil.results_of([gc.get_objects]))
    found: list[bytearray] = []
    buffers = compress(untracked, map(is_, map(type, untracked), repeat(bytearray)))
    steps: list[gil.Step] = [
        partial(untracked.extend, filterfalse(gc.is_tracked, of_tracked)),
        partial(untracked.extend, _referents([untracked])),
        partial(found.extend, buffers),
        untracked.clear,
    ]
    list(gil.results_of(steps))
    return list({id(each): each for each in found}.values())


def _referents(batches: Iterable[list[Any]]) -> Iterator[Any]:
    """Return an iterator over what the objects refer to, which looks only when it is asked."""
    return chain.from_iterable(starmap(gc.get_referents, batches))


def _collect() -> None:
    """Free all garbage, with that which finalizers let go of as they run."""
    gc.collect(1)  # the young, so that one whole collection is mostly enough
    for _ in range(MOST_COLLECTIONS):
        if not gc.collect():
            break
    # The interpreter's cache of attributes keeps up to 4,096 names alive.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
