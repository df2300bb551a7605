"""The store's blocking interface. Several threads and processes may use one data folder."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import IO

from ddms_server.files import indexes
from ddms_server.files.discovery import setting_up
from ddms_server.files.locks import exclusively, in_use
from ddms_server.model.errors import Busy, NotFound, StorageFailed, cause_of
from ddms_server.model.filters import LATEST, DumpFilter, DumpSearch, is_dump_id
from ddms_server.model.values import MAX_NAME, Dump, RuntimeKind, Verification, now
from ddms_server.store import disk, recovery
from ddms_server.store.archived import ArchivedDumps
from ddms_server.store.buffered_catalog import BufferedCatalog
from ddms_server.store.catalog import Catalog, Usage
from ddms_server.store.contents import checksum_of
from ddms_server.store.folder import (
    Claim,
    Folder,
    draft_path,
    note_path,
    owed_path,
    plain_path,
    possible_paths,
    report_path,
)
from ddms_server.store.notes import write_note
from ddms_server.store.packing import pack
from ddms_server.store.record import FileState, Record, sequence_at
from ddms_server.store.writer import DumpWriter
from protocol.hprof import Framing


@dataclass(frozen=True)
class DumpOrigin:
    """Where a dump comes from, and how."""

    process: str
    method: str
    pid: int | None = None
    runtime: RuntimeKind = "other"
    device: str | None = None
    api_level: int | None = None
    process_id: str | None = None
    rule: str | None = None
    reason: str | None = None
    host: str | None = None
    address: str | None = None
    gc: bool | None = None
    labels: dict[str, str] = field(default_factory=dict)
    redacted: bool = False
    taken: datetime | None = None


class Store:
    def __init__(self, data_dir: Path, *, long_ids: bool = False) -> None:
        """Open or create the store, and settle what dead writers left behind.

        `long_ids` are for a store whose dumps meet those of other hosts.
        """
        self._id_bytes = 8 if long_ids else 4
        self._writers: dict[str, DumpWriter] = {}
        self._numbering = threading.Lock()
        self._looking = threading.Lock()  # so that a look at the files cannot undo a removal
        with setting_up(data_dir), ExitStack() as on_failure:
            self._folder = Folder(data_dir)
            catalog = on_failure.enter_context(closing(Catalog(self._folder)))
            changes = recovery.changes_at_start(self._folder, catalog)
            found = (record.dump.sequence for record in changes.values())
            self._last_sequence = max(catalog.last_sequence(), max(found, default=0))
            on_failure.pop_all()
        self._catalog = BufferedCatalog(catalog)
        self._catalog.change(changes)
        self._catalog.wait_briefly()
        self.archived = ArchivedDumps(self._folder, self._catalog, self._looking)

    def close(self) -> None:
        self._catalog.close()

    def begin(
        self, origin: DumpOrigin, announced: int | None, limit: int | None = None, waited: float = 0
    ) -> DumpWriter:
        """Make room for a dump. It may be `refused` from the start; `finish` it either way.

        A frozen program waits for this, so it waits for nothing but the disk. `waited` is the
        seconds since the dump was asked for.
        """
        with self._numbering:
            time = now()
            sequence = self._last_sequence = max(self._last_sequence + 1, sequence_at(time))
        dump = Dump(
            id=self._new_id(),
            state="receiving",
            time=time,
            sequence=sequence,
            announced_bytes=announced,
            **vars(replace(origin, process=origin.process[:MAX_NAME])),
        )
        writer = self._writers[dump.id] = DumpWriter(self._folder, dump, limit, waited)
        self._catalog.change({dump.id: Record.just_written(writer.dump)})
        return writer

    def finish(self, writer: DumpWriter, framing: Framing, cut: str | None = None) -> Dump:
        try:
            dump = writer.finish(framing, cut)
            self._record(Record.just_written(dump))
            return dump
        finally:
            del self._writers[writer.dump.id]
            writer.release()

    def newest_first(self, wanted: DumpFilter) -> Iterator[Dump]:
        """Each is read, and compared with its file, only when it is asked for."""
        return filter(None, map(self._current, self._catalog.newest_first(wanted)))

    def search(self, wanted: DumpSearch) -> tuple[list[Dump], int]:
        """One page of the dumps that match, and how many do."""
        records, total = self._catalog.search(wanted)
        return list(filter(None, map(self._current, records))), total

    def dumps(self) -> list[Dump]:
        """All of them, oldest first."""
        return list(self.newest_first(DumpFilter()))[::-1]

    def get(self, dump_id: str) -> Dump:
        record = self._catalog.get(dump_id)
        if dump := record and self._current(record):
            return dump
        raise NotFound(f"no dump {dump_id!r}; `ddms dumps` lists them")

    def find(self, name: str) -> Dump:
        """By its id; or the newest that can be read, of a process or, for `latest`, of any."""
        if is_dump_id(name) and self._catalog.get(name):
            return self.get(name)
        process = None if name == LATEST else name
        for dump in self.newest_first(DumpFilter(process=process)):
            if dump.can_be_read:
                return dump
        what = "yet" if name == LATEST else repr(name)
        raise NotFound(f"no dump {what}; `ddms dumps` lists them")

    def usage(self) -> Usage:
        """The files of the dumps that have ended."""
        return self._catalog.usage()

    def expendable(self, before: datetime | None = None) -> Iterator[Dump]:
        """What retention may delete, oldest first: all that have files, or all `before` a time."""
        return (record.shown for record in self._catalog.expendable(before))

    def trim_indexes(self, limit: int) -> None:
        """Delete the dumps' indexes, those used longest ago first, until the rest fit."""
        indexes.trim(self._folder.indexes, limit)

    def notice_missing_files(self) -> None:
        """Record which files others have deleted. It reads the whole folder's list."""
        present = self._folder.names()
        expected = self._catalog.expected_files()
        for dump_id in [dump_id for dump_id, name, _ in expected if name and name not in present]:
            if record := self._catalog.get(dump_id):
                self._current(record)
        self._catalog.wait_briefly()

    def is_still_expendable(self, dump: Dump) -> bool:
        """Whether its process's first and newest dumps are as recorded, and it is none of them."""
        if dump.path is None or dump.archive == "stored":
            return True
        kept = self._catalog.first_and_newest(dump)
        return all(each.dump.id != dump.id and self._current(each) == each.shown for each in kept)

    def file_of(self, dump_id: str) -> Path:
        """The file of a dump that has ended."""
        dump = self._ended(dump_id)
        if dump.path is None:
            raise NotFound(f"dump {dump_id} has no file: {dump.why_no_file}")
        return dump.path

    def open_file(self, dump_id: str) -> tuple[Record, IO[bytes]]:
        """The file with the record that describes it. It holds up no compression or removal."""
        with in_use(lambda: self.file_of(dump_id)) as path:
            if record := self._catalog.get(dump_id):
                return record, path.open("rb")
        raise NotFound(f"dump {dump_id} has been removed")

    def report_file(self, dump: Dump) -> Path:
        """Where its report is kept, even while only the archive has the dump itself."""
        return report_path(dump.path or self._folder.path_for(dump))

    def compress(self, dump_id: str, carry_on: Callable[[], None]) -> Dump:
        with self._claimed(dump_id):
            dump, plain = self.get(dump_id), self.file_of(dump_id)
            if dump.state != "complete" or dump.compressed_bytes or dump.format == "pprof":
                return dump
            try:
                record = pack(dump, plain, carry_on)
            except OSError as error:
                raise StorageFailed(f"cannot compress {plain}: {cause_of(error)}") from None
            with self._looking:
                if latest := self._catalog.get(dump_id):  # it may have been archived meanwhile
                    record = record.archived_as(latest.dump.archive, latest.dump.archive_url)
                write_note(record, plain)
                self._catalog.change({dump_id: record})
            self._catalog.wait_briefly()
            self._folder.drop_index(dump_id)  # which was of the plain file
            return record.dump

    def remove_if_unused(self, dump_id: str) -> None:
        """Raises `Busy` if anyone reads the dump."""
        path = self._ended(dump_id).path
        with exclusively(path) if path else nullcontext():
            self.remove(dump_id)

    def remove(self, dump_id: str, *, unlist: bool = False) -> Dump:
        """Delete its files. A dump that the archive has stays listed, unless `unlist` is given."""
        dump = self._ended(dump_id)
        if not self._folder.is_writable:
            raise StorageFailed(f"cannot delete dump {dump_id}: {self._folder.path} is read-only")
        if (draft := draft_path(plain_path(dump.path or self._folder.path_for(dump)))).exists():
            with closing(self._folder.claim(dump_id)) as claim:
                if not claim.acquire():
                    raise Busy(
                        f"dump {dump_id} is being compressed or fetched; "
                        "try again when that has ended"
                    )
                draft.unlink(missing_ok=True)  # its writer was killed
        self._folder.drop_derived(dump)  # first, so that a kill cannot leave these alone
        with self._looking:  # the files go first, or a crash here would bring the dump back
            _delete_files(dump.path or self._folder.path_for(dump))
            record, left = self._catalog.get(dump_id), None
            if record and record.dump.archive == "stored" and not unlist:
                left = record.without_local_file()
            self._catalog.change({dump_id: left})
        self._catalog.wait_briefly()
        self._folder.drop_claim(dump_id)
        (self._folder.fetched / dump_id).unlink(missing_ok=True)
        self._folder.drop_index(dump_id)
        return dump

    def verify(self, dump_id: str) -> Verification:
        """A file that fails makes its dump partial, until the file is right again."""
        dump = self._ended(dump_id)
        if dump.path is None:
            return Verification(id=dump_id, ok=False, error=dump.why_no_file)
        try:
            with in_use(lambda: self.get(dump_id).path or Path()) as path:
                dump = self.get(dump_id)
                file = FileState.of(path)
                checksum, size = checksum_of(path), path.stat().st_size
        except StorageFailed as failure:
            error = str(failure)
        except OSError as failure:
            error = f"cannot read {dump.path}: {cause_of(failure)}"
        else:
            self._note_check(dump_id, file, is_sound=checksum == dump.checksum)
            if checksum == dump.checksum:
                return Verification(id=dump_id, ok=True)
            error = f"recorded {dump.checksum}, found {checksum} in {size} bytes"
        return Verification(id=dump_id, ok=False, error=error)

    def note_flaw(self, dump_id: str, flaw: str | None) -> None:
        """Record what an analysis has found wrong with a dump, or that it found nothing."""
        with self._looking:
            if record := self._catalog.get(dump_id):
                flawed = replace(record, dump=replace(record.dump, flaw=flaw))
                self._catalog.change({dump_id: flawed})
        self._catalog.wait_briefly()

    def _note_check(self, dump_id: str, file: FileState | None, *, is_sound: bool) -> None:
        with self._looking:
            if not (file and (record := self._catalog.get(dump_id))):
                return
            if is_sound and record.problem == recovery.CORRUPT:
                found = file._replace(modified_ns=0)
                self._catalog.change({dump_id: replace(record, found=found, problem=None)})
            elif not is_sound and not record.problem:
                corrupt = replace(record, found=file, problem=recovery.CORRUPT)
                self._catalog.change({dump_id: corrupt})
        self._catalog.wait_briefly()

    def _claimed(self, dump_id: str) -> closing[Claim]:
        claim = self._folder.claim(dump_id)
        if not claim.acquire():
            raise Busy(f"dump {dump_id} is being written; try again when that has ended")
        return closing(claim)

    def _ended(self, dump_id: str) -> Dump:
        dump = self.get(dump_id)
        if dump.state == "receiving":
            raise Busy(f"dump {dump_id} is still being received; try again when it has ended")
        return dump

    def _current(self, record: Record) -> Dump | None:
        """The dump as its writer or its files have it now. None if it was just removed."""
        dump_id = record.dump.id
        if writer := self._writers.get(dump_id):  # until `finish` has recorded how it ended
            return writer.dump
        if recovery.is_unchanged(record):
            return record.dump
        with self._looking:
            if not (latest := self._catalog.get(dump_id)):
                return None
            current = recovery.looked_at(self._folder, latest) or latest
            if current != latest:
                self._catalog.change({dump_id: current})
        return current.shown

    def _record(self, record: Record) -> None:
        self._catalog.change({record.dump.id: record})
        self._catalog.wait_briefly()

    def _new_id(self) -> str:
        while self._catalog.is_known_to_have(dump_id := secrets.token_hex(self._id_bytes)):
            pass
        return dump_id


def _delete_files(dump: Path) -> None:
    """Under any of its names, since one that stayed would bring the dump back."""
    try:
        for path in (*possible_paths(dump), note_path(dump), report_path(dump), owed_path(dump)):
            disk.delete(path)
    except OSError as error:
        raise StorageFailed(f"cannot delete {dump}: {cause_of(error)}") from None
