"""How long the store's disk may keep a program waiting for its dump to be read.

A dump has `LONGEST_STALL` seconds in hand. Time on the disk uses them up, and each stored byte
earns some back, up to the same amount. So the disk adds at most that, plus the dump's size at
`SLOWEST_RATE`, to a pause. One limit for all sizes would refuse every large heap.
"""

import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Protocol, TypeVar

import trio

from ddms_server.link.watchdog_process import SILENT_SECONDS
from ddms_server.race import alongside

LONGEST_STALL: float = SILENT_SECONDS  # the same wait as for a daemon that has stopped
SLOWEST_RATE = 10e6  # bytes a second, which an SD card or a 100 Mbit/s share just manages
CHECK_EVERY = 0.5  # small beside `LONGEST_STALL`, and cheap for a thousand dumps at once

DISK_TOO_SLOW = (
    "the store's disk stalled or was too slow, so the program was let go; "
    "check that disk, or choose a faster one with --data-dir"
)

Piece = TypeVar("Piece", bytes, memoryview)
log = logging.getLogger(__name__)


class DiskTooSlow(Exception):
    """The program was let go before its dump had been read."""

    def __init__(self) -> None:
        super().__init__(DISK_TOO_SLOW)


class Sender(Protocol):
    """The program's end of a socket or a pipe."""

    def is_held_up(self) -> bool:
        """Return whether the program may be waiting for us to read."""

    async def let_go(self) -> None:
        """Make its writes fail. A worker may be stuck with the descriptor, so that stays open."""


class Pause:
    """The account of one dump's waits for the disk."""

    def __init__(self) -> None:
        self.was_cut_short = False
        self._seconds_left = LONGEST_STALL
        self._deadline = math.inf

    @property
    def is_overdue(self) -> bool:
        """Whether a wait that is under way has used up the time in hand."""
        return time.monotonic() > self._deadline

    def raise_if_cut_short(self) -> None:
        if self.was_cut_short:
            raise DiskTooSlow

    def renew(self) -> None:
        """Start the account again, once the dump has been read."""
        self._seconds_left = LONGEST_STALL

    def charge(self, seconds: float, stored_bytes: int) -> None:
        """Account for one piece of work on the disk. A worker thread may call it."""
        earned = stored_bytes / SLOWEST_RATE
        self._seconds_left = min(self._seconds_left - seconds + earned, LONGEST_STALL)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Make the pause overdue if the block outlasts the seconds left, but use up none."""
        self._deadline = time.monotonic() + self._seconds_left
        try:
            yield
        finally:
            self._deadline = math.inf

    @contextmanager
    def on_disk(self, stored_bytes: int = 0) -> Iterator[None]:
        """Do as `waiting` does, and take the block's time from the seconds left."""
        began = time.monotonic()
        with self.waiting():
            yield
        self.charge(time.monotonic() - began, stored_bytes)

    async def timed(self, pieces: AsyncIterable[Piece]) -> AsyncGenerator[Piece]:
        """Pass the pieces on, and charge for the time that their taker spends on each.

        After the last one the taker syncs its file, so all further time counts as a wait.
        """
        try:
            async for piece in pieces:
                with self.on_disk(len(piece)):
                    yield piece
        finally:
            self._deadline = time.monotonic() + self._seconds_left


@asynccontextmanager
async def bounded_pause(sender: Sender, address: str) -> AsyncIterator[Pause]:
    """Let the sender go as soon as the pause is overdue, even if the block is stuck on the disk.

    That goes on under cancellation, which cannot end a stuck block either.
    """
    pause = Pause()

    async def let_go_when_overdue() -> None:
        while not (pause.is_overdue and sender.is_held_up()):
            await trio.sleep(CHECK_EVERY)
        pause.was_cut_short = True  # first, so that no worker stores what comes after a gap
        await sender.let_go()
        log.warning("%s: %s", address, DISK_TOO_SLOW)

    async with alongside(let_go_when_overdue):
        yield pause
