"""One dump on its way to disk.

It is published in this order: sync the file, write its note again, rename the file, sync the
folder. Only then is the catalog written, and are clients told. So a crash at any step leaves files
from which `recovery.py` can list the dump.

Writes go through the page cache. `O_DIRECT` would cost less processor time, but on a slow disk it
would keep the program paused for longer.
"""

import errno
import io
import logging
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from typing import IO

from ddms_server.files.checksum import Checksum
from ddms_server.files.unpacking import OtherFormat
from ddms_server.model.errors import BadDump, cause_of
from ddms_server.model.text import format_size
from ddms_server.model.values import Dump
from ddms_server.store import disk
from ddms_server.store.contents import flaw_inside, format_of
from ddms_server.store.folder import Folder, note_path
from ddms_server.store.notes import write_note
from ddms_server.store.record import Record
from ddms_server.store.redaction import redacted
from protocol.hprof import Framing
from protocol.redaction import is_marked

WRITEBACK_BYTES = 8 << 20
SPARE_BYTES = 1 << 20  # left free for the catalog and the log

_RAISE_LIMIT = "raise it with `ddms serve --max-dump`"

log = logging.getLogger(__name__)

# A slow disk must hold up this thread, and not the one that a frozen program waits for.
_writeback_thread = ThreadPoolExecutor(1, "write-back")


class DumpWriter:
    """Writes one dump. Its methods block, and none raises for a failing disk.

    The sender must be read to the end whatever happens, so a failure is remembered, later bytes
    are dropped, and `finish` reports it in the dump's state.

    A dump that is to be `redacted` is first written to a file with no name, which cannot outlive
    this process. Its own file stays empty until `finish`, which no program waits for, writes the
    redacted dump there.
    """

    def __init__(self, folder: Folder, dump: Dump, limit: int | None, waited: float) -> None:
        self._folder = folder
        self._dump = dump
        self._began = time.monotonic() - waited
        self._checksum = Checksum()
        self._limit = limit
        self.is_over_limit = False
        self._written = 0
        self._handed_to_disk = 0
        self._writeback: list[Future[None]] = []
        self._failure: str | None = None
        self._file: IO[bytes] | None = None
        self._raw_file: IO[bytes] | None = None
        self._path = folder.path_for(dump)
        self._claim = folder.claim(dump.id)
        if refusal := self._open(dump.announced_bytes or 0, limit):
            self._discard()
            self._dump = replace(dump, state="refused", error=refusal)

    @property
    def dump(self) -> Dump:
        """The record as it stands; safe to read from any thread."""
        dump = self._dump
        if dump.state == "receiving":
            return replace(dump, received_bytes=self._written, path=self._path)
        return dump

    def announce(self, size: int) -> None:
        """Correct the announced size, for a source that was still growing."""
        self._dump = replace(self._dump, announced_bytes=size)

    def write(self, data: bytes | memoryview) -> None:
        if self._file is None or self._failure:
            return
        rest = memoryview(data)
        # A dump that announced no size is found to be too large only here.
        if self._limit is not None and self._written + len(rest) > self._limit:
            self.is_over_limit = True
            self._failure = f"it is over the limit of {format_size(self._limit)}; {_RAISE_LIMIT}"
        while rest and not self._failure:  # at a limit a write is short, and only the next fails
            try:
                count = (self._raw_file or self._file).write(rest)
            except OSError as error:
                if error.errno != errno.ENOSPC or not self._folder.drop_oldest_index():
                    self._failure = f"writing failed: {cause_of(error)}"
            else:
                self._checksum.update(rest[:count])
                self._written += count
                rest = rest[count:]
        start, end = self._handed_to_disk, self._written
        is_due = end - start >= WRITEBACK_BYTES and not self._raw_file
        if is_due and all(job.done() for job in self._writeback):
            self._writeback = [
                _writeback_thread.submit(disk.write_back, self._file.fileno(), start, end)
            ]
            self._handed_to_disk = end

    def append(self, data: bytes) -> None:
        """Write bytes of our own after a whole dump. They do not count against the limit."""
        self._limit = None
        if (announced := self._dump.announced_bytes) is not None:
            self.announce(announced + len(data))
        self.write(data)

    def finish(self, framing: Framing, cut: str | None) -> Dump:
        """Put the file on stable storage under the name it has earned, and return its record."""
        if self._file is None:
            return self._dump
        if self._raw_file:
            cut = cut or framing.flaw
            framing = self._redact(self._raw_file, format_of(framing))
        wait(self._writeback)  # it uses the descriptor
        error = self._failure or cut or framing.flaw
        dump = replace(self.dump, format=format_of(framing), checksum=str(self._checksum))
        dump = replace(dump, redacted=dump.redacted or is_marked(framing.head))
        if not self._written:
            self._discard()
            return self._timed(
                replace(dump, state="partial", error=error, path=None, checksum=None)
            )
        try:
            with self._file:
                self._file.truncate(self._written)  # gives back what was reserved and not used
                disk.sync_file(self._file.fileno())
            if not (error := error or flaw_inside(self._path, dump.format)):
                return self._publish(replace(dump, state="complete"))
        except OtherFormat as other:
            self._discard()
            refusal = f"it {other.instead}"
            return self._timed(
                replace(dump, state="refused", error=refusal, path=None, checksum=None)
            )
        except OSError as failure:
            # A second sync could succeed with the data gone, so there is none.
            error = error or f"saving failed: {cause_of(failure)}"
        dump = replace(dump, state="partial", error=error)
        try:
            return self._publish(dump)
        except OSError as failure:
            log.error("cannot rename %s: %s", self._path, cause_of(failure))
            return self._timed(replace(dump, path=self._path))

    def release(self) -> None:
        """Let recovery at the files. Call it after `finish`."""
        self._claim.close()

    def _open(self, size: int, limit: int | None) -> str | None:
        """Make the file, or say why the dump is refused."""
        if limit is not None and size > limit:
            return f"{format_size(size)} is over the limit of {format_size(limit)}; {_RAISE_LIMIT}"
        try:
            while size + SPARE_BYTES > (free := shutil.disk_usage(self._folder.path).free):
                if not self._folder.drop_oldest_index():
                    return (
                        f"no room for {format_size(size)}: {self._folder.path} has "
                        f"{format_size(free)} free; make room, for example with `ddms rm`"
                    )
            self._claim.acquire()
            self._file = io.FileIO(self._path, "x", opener=disk.owner_only)
            # The catalog is written later, and a kill before that must not lose the dump's origin.
            write_note(Record(self._dump), self._path)
            if self._dump.redacted:
                self._raw_file = disk.nameless_file(self._folder.path)
            disk.reserve((self._raw_file or self._file).fileno(), size)
        except OSError as error:
            return f"cannot make room in {self._folder.path}: {cause_of(error)}"
        return None

    def _redact(self, raw: IO[bytes], format: str | None) -> Framing:
        """Write the redacted dump, and give its framing. After a failure nothing is written."""
        framing, has_bytes = Framing(), self._written and not self._failure
        self._limit, self._written, self._checksum = None, 0, Checksum()
        if not has_bytes:
            return framing
        self._raw_file = None  # so that `write` now goes to the dump's own file
        try:
            with raw, closing(redacted(raw, format)) as pieces:
                for piece in pieces:
                    framing.feed(piece)
                    self.write(piece)
            self.announce(self._written)
        except (BadDump, OSError) as error:
            self._failure = f"it could not be redacted, so nothing is kept: {cause_of(error)}"
            self._written = 0
        return framing

    def _publish(self, dump: Dump) -> Dump:
        dump = self._timed(replace(dump, path=self._folder.path_for(dump)))
        write_note(Record(dump), self._path)
        self._path = self._path.replace(self._folder.path_for(dump))
        disk.sync_folder(self._folder.path)
        return dump

    def _timed(self, dump: Dump) -> Dump:
        return replace(dump, seconds=round(time.monotonic() - self._began, 3))

    def _discard(self) -> None:
        if self._raw_file is not None:
            with suppress(OSError):
                self._raw_file.close()
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
                note_path(self._path).unlink(missing_ok=True)
                self._path.unlink()
            self._file = None
