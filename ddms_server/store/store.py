"""The store's blocking interface. Several threads and processes may use one data folder."""

import logging
import secrets
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ddms_server.model.discovery import setting_up
from ddms_server.model.errors import Busy, NotFound, StorageFailed, cause_of
from ddms_server.model.files import exclusively, in_use
from ddms_server.model.values import MAX_NAME, Dump, RuntimeKind, Verification, now
from ddms_server.store.catalog import Catalog
from ddms_server.store.contents import read_through
from ddms_server.store.folder import Claim, Folder, draft_path, note_path, report_path
from ddms_server.store.incoming import Incoming
from ddms_server.store.packing import pack
from ddms_server.store.recovery import reconcile, reconcile_all, without_its_file
from protocol.hprof import Framing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """Where a dump comes from, and how."""

    process: str
    method: str
    pid: int | None = None
    runtime: RuntimeKind = "other"
    device: str | None = None
    api_level: int | None = None
    process_id: str | None = None
    rule: str | None = None


class Store:
    def __init__(self, data_dir: Path) -> None:
        """Open or create the store, and settle what dead writers left behind."""
        self._incoming: dict[str, Incoming] = {}
        self._unrecorded: dict[str, Dump] = {}  # ended, but the catalog could not be told
        with setting_up(data_dir):
            self._folder = Folder(data_dir)
            self._catalog = Catalog(data_dir, self._folder.path)
        reconcile_all(self._folder, self._catalog)

    def close(self) -> None:
        self._catalog.close()

    def begin(
        self, origin: Origin, announced: int | None, limit: int | None = None, waited: float = 0
    ) -> Incoming:
        """Make room for a dump. It may be `refused` from the start; `finish` it either way.

        `waited` is the seconds since it was asked for.
        """
        dump = Dump(
            id=self._new_id(),
            state="receiving",
            time=now(),
            announced_bytes=announced,
            **vars(replace(origin, process=origin.process[:MAX_NAME])),
        )
        self._catalog.adjust_reserve()
        incoming = self._incoming[dump.id] = Incoming(self._folder, dump, limit, waited)
        self._record(incoming.dump)
        return incoming

    def finish(self, incoming: Incoming, framing: Framing, cut: str | None = None) -> Dump:
        try:
            dump = incoming.finish(framing, cut)
            if dump.state != "refused":
                self._record(dump)
            return dump
        finally:
            del self._incoming[incoming.dump.id]
            incoming.release()

    def dumps(self) -> list[Dump]:
        """Oldest first."""
        live = {incoming.dump.id: incoming.dump for incoming in list(self._incoming.values())}
        listed = {row.id: self._settled(row) for row in self._catalog.all()}
        receiving = {id_: dump for id_, dump in live.items() if id_ not in listed}
        return sorted((listed | receiving | self._unrecorded).values(), key=lambda dump: dump.time)

    def get(self, dump_id: str) -> Dump:
        if row := self._unrecorded.get(dump_id) or self._catalog.get(dump_id):
            return self._settled(row)
        if incoming := self._incoming.get(dump_id):
            return incoming.dump
        raise NotFound(f"no dump {dump_id!r}; `ddms dumps` lists them")

    def file_of(self, dump_id: str) -> Path:
        """The file of a dump that has ended."""
        dump = self._ended(dump_id)
        if dump.path is None:
            raise NotFound(f"dump {dump_id} has no file: {dump.error}")
        if not dump.path.is_file():
            raise NotFound(f"the file of dump {dump_id} is gone: {dump.path}")
        return dump.path

    def compress(self, dump_id: str, carry_on: Callable[[], None]) -> Dump:
        with self._claimed(dump_id):
            dump, plain = self.get(dump_id), self.file_of(dump_id)
            is_packed = dump.compressed_bytes or dump.format == "pprof"
            if dump.state == "complete" and not is_packed:
                try:
                    self._record(dump := pack(dump, plain, carry_on))
                except OSError as error:
                    raise StorageFailed(f"cannot compress {plain}: {cause_of(error)}") from None
            return dump

    def remove_if_unused(self, dump_id: str) -> None:
        """Raises `Busy` if anyone reads the dump."""
        path = self._ended(dump_id).path
        with exclusively(path) if path else nullcontext():
            self.remove(dump_id)

    def remove(self, dump_id: str) -> Dump:
        dump = self._ended(dump_id)
        if dump.path and draft_path(dump.path).exists():
            raise Busy(f"dump {dump_id} is being compressed; try again when that has ended")
        try:  # the file goes first, or a crash here would bring the dump back
            if dump.path:
                _delete_files(dump.path)
            self._catalog.delete(dump_id)
        except StorageFailed:
            if dump.path and not dump.path.exists():
                self._unrecorded[dump_id] = without_its_file(dump)
            raise
        self._unrecorded.pop(dump_id, None)
        self._folder.drop_claim(dump_id)
        return dump

    def verify(self, dump_id: str) -> Verification:
        dump = self._ended(dump_id)
        if dump.path is None:
            return Verification(id=dump_id, ok=False, error=dump.error)
        try:
            with in_use(lambda: self.get(dump_id).path or Path()) as path:
                dump = self.get(dump_id)
                checksum, framing = read_through(path)
        except StorageFailed as failure:
            error = str(failure)
        except OSError as failure:
            error = f"cannot read {dump.path}: {cause_of(failure)}"
        else:
            if checksum == dump.checksum:
                return Verification(id=dump_id, ok=True)
            error = f"recorded {dump.checksum}, found {checksum} in {framing.size} bytes"
        return Verification(id=dump_id, ok=False, error=error)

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

    def _settled(self, row: Dump) -> Dump:
        """A row that says `receiving` is out of date: ask its writer, or see if it has died."""
        if row.state != "receiving":
            return row
        if incoming := self._incoming.get(row.id):
            return incoming.dump
        if dump := self._unrecorded.get(row.id):
            return dump
        reconcile(self._folder, self._catalog, row.id)
        return self._catalog.get(row.id) or row

    def _record(self, dump: Dump) -> None:
        """A failing catalog costs no dump: the next start reads the truth from the files."""
        try:
            self._catalog.put(dump)
        except StorageFailed as error:
            log.error("dump %s is not in the catalog until the next start: %s", dump.id, error)
            if dump.state != "receiving":
                self._unrecorded[dump.id] = dump

    def _new_id(self) -> str:
        while True:
            dump_id = secrets.token_hex(4)
            with suppress(StorageFailed):
                if self._catalog.get(dump_id):
                    continue
            return dump_id


def _delete_files(dump: Path) -> None:
    try:
        for path in (dump, note_path(dump), report_path(dump)):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageFailed(f"cannot delete {dump}: {cause_of(error)}") from None
