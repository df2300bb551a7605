"""Bulk work, such as a long listing, gives way to arriving dumps.

It shares the interpreter's lock with the threads that read from frozen programs, and would slow
them many times over. So it is done in short slices, and while a dump is in flight the slices
together get a small share of the time.
"""

import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import TypeVar

import trio

SHARE = 0.1
LONGEST_PAUSE = 0.5
SLICE_ITEMS = 100

T = TypeVar("T")


class Pacer:
    def __init__(self, is_receiving: Callable[[], bool]) -> None:
        self._is_receiving = is_receiving
        self._turn = trio.StrictFIFOLock()
        self._next_turn = 0.0

    @asynccontextmanager
    async def slice(self) -> AsyncIterator[None]:
        """For a block of a few milliseconds."""
        async with self._turn:
            if self._is_receiving():
                await trio.sleep_until(self._next_turn)
            began = trio.current_time()
            yield
            ended = trio.current_time()
            self._next_turn = ended + min((ended - began) / SHARE, LONGEST_PAUSE)

    async def each(self, items: Iterator[T]) -> AsyncGenerator[T]:
        """Each item is made in a slice of its own, on this thread. None ends them."""
        while True:
            async with self.slice():
                item = next(items, None)
            if item is None:
                return
            yield item

    async def collect(self, items: Iterator[T]) -> list[T]:
        """The items are made on a worker thread, so they may wait for the disk."""
        collected: list[T] = []
        while True:
            async with self.slice():
                more = await trio.to_thread.run_sync(list, itertools.islice(items, SLICE_ITEMS))
            collected += more
            if len(more) < SLICE_ITEMS:
                return collected
