"""A dump that another program writes to a file, and its way into the store."""

import math
import os
import stat
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from pathlib import Path
from typing import NamedTuple

import trio

from ddms_server.files.unpacking import DumpInput, OtherFormat
from ddms_server.model.errors import BadDump, StorageFailed
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.text import format_size
from ddms_server.model.values import Dump
from ddms_server.store.contents import Reading, read_whole
from ddms_server.store.intake import Intake
from ddms_server.store.store import DumpOrigin

SETTLE_SECONDS = 0.5
READING_SHARE = 0.2  # of the time, for a writer that keeps pausing
FIRST_RETRY, LONGEST_RETRY = 30.0, 3600.0

# Whoever can write to the folder could put a link or a pipe in the file's place.
_ONLY_PLAIN = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Signature(NamedTuple):
    """What changes when a file is written to, and stays when it is renamed."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Signature":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


def signature_of(path: Path) -> Signature | None:
    """None unless it is a plain file."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return Signature.of(status) if stat.S_ISREG(status.st_mode) else None


class WrittenFile:
    """Only the content can show that it is whole: its writer may be on another machine.

    After `is_whole`, it has a `flaw` or a `reading`, and `signature` says of which state.
    `left_out` then names what it holds besides the dump.
    """

    def __init__(self, path: Path, intake: Intake) -> None:
        self.path = path
        self.signature: Signature | None = None
        self.flaw: str | None = None
        self.is_of_another_tool = self.begins_as_dump = False
        self.reading: Reading | None = None
        self.left_out: list[str] = []
        self.dump: Dump | None = None  # of that state, for an owner that has more to do with it
        self.changed_at = self._next_reading = self._next_try = trio.current_time()
        self._intake = intake
        self._retry_pause = FIRST_RETRY

    @property
    def may_be_stored(self) -> bool:
        """Not for a while after a try, so that a full disk does not fill the list with failures."""
        return trio.current_time() >= self._next_try

    def postpone(self) -> None:
        self._next_try = trio.current_time() + self._retry_pause
        self._retry_pause = min(2 * self._retry_pause, LONGEST_RETRY)

    def give_up(self) -> None:
        """Make no other try to store the file, unless it changes."""
        self._next_try = math.inf

    def is_all_in(self, dump: Dump) -> bool:
        """Whether the store has all that the file has, though its writer may have been cut off."""
        signature = signature_of(self.path)
        has_each_byte = bool(signature and dump.received_bytes == signature.size)
        return dump.state == "complete" or (dump.state == "partial" and has_each_byte)

    async def is_whole(self) -> bool:
        """Call it again and again. It reads the file once, each time that it has come to rest."""
        now = trio.current_time()
        if (signature := signature_of(self.path)) != self.signature:
            self.signature, self.changed_at = signature, now
            self.flaw = self.reading = self.dump = None
            self.is_of_another_tool = self.begins_as_dump = False
            if self._next_try == math.inf:
                self._next_try = now
        is_resting = now >= max(self.changed_at + SETTLE_SECONDS, self._next_reading)
        if not (signature and is_resting and self.may_be_stored):
            return False
        if not self.flaw and not self.reading:
            await trio.to_thread.run_sync(self._examine)
            if self.flaw:
                self._next_reading = now + (trio.current_time() - now) / READING_SHARE
        return not self.flaw and signature_of(self.path) == signature

    async def store(
        self, origin: DumpOrigin, *, as_examined: bool = False, facts: ProcessFacts | None = None
    ) -> Dump:
        """Store the file as it is now, or only `as_examined` by `is_whole`. Raises `BadDump`.

        `facts` are added to it, if it is a whole HPROF dump.
        """
        self.postpone()
        with closing(await trio.to_thread.run_sync(self._open)) as source:
            if as_examined and Signature.of(os.fstat(source.file.fileno())) != self.signature:
                raise BadDump("it has changed, and will be tried again")
            transfer = await self._intake.begin(origin, source.plain_size)
            transfer.facts = facts
            async with aclosing(pieces_of(source)) as pieces:
                dump = await transfer.fill_from(pieces)
        if dump.state == "complete":
            self._next_try, self._retry_pause = trio.current_time(), FIRST_RETRY
        return dump

    def _open(self) -> DumpInput:
        return DumpInput(self.path, opener=lambda path, flags: os.open(path, flags | _ONLY_PLAIN))

    def _examine(self) -> None:
        try:
            with closing(self._open()) as source:
                if source.format == "unknown":
                    raise BadDump("it is no heap dump or profile")
                self.begins_as_dump = True
                reading = read_whole(source, self._carry_on)
        except (BadDump, StorageFailed) as error:
            self.flaw = str(error).replace(str(self.path), "it")
            self.is_of_another_tool = isinstance(error, OtherFormat)
        else:
            self.flaw, self.left_out = reading.flaw, source.left_out
            self.reading = None if reading.flaw else reading

    def _carry_on(self, size: int) -> None:
        trio.from_thread.check_cancelled()
        if (limit := self._intake.limit) is not None and size > limit:
            raise StorageFailed(f"it is over --max-dump, {format_size(limit)}")


async def pieces_of(source: DumpInput) -> AsyncGenerator[bytes]:
    pieces = source.pieces()
    while (piece := await trio.to_thread.run_sync(next, pieces, None)) is not None:
        yield piece
