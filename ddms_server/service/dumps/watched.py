"""`serve --watch`: folders to which others write dumps."""

import json
import logging
import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import trio

from ddms_server.files.writing import name_for, whole_file
from ddms_server.model.errors import DdmsError, StorageFailed, cause_of
from ddms_server.model.filters import DumpFilter
from ddms_server.model.text import printable
from ddms_server.service.dumps.written import Signature, WrittenFile, signature_of
from ddms_server.service.settings import Settings
from ddms_server.store.intake import Intake
from ddms_server.store.store import Origin

POLL = 0.5
LISTING_SHARE = 0.02  # of the time, for a folder with very many files
MOST_FILES = 100_000
DEEPEST = 8
REMEMBERED_WHEN_GONE = 1000  # a mount may be away for a while, and a file may be renamed
LEDGER, LEDGER_VERSION = "watched.json", 1

_DRAFTS = (".part", ".partial", ".tmp", ".crdownload", ".filepart")

log = logging.getLogger(__name__)


class _Taken(NamedTuple):
    signature: Signature
    checksum: str


class Ledger:
    """The files that were taken in, so that none returns after its dump has been deleted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._taken: dict[Path, _Taken] = {}  # the latest comes last
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != LEDGER_VERSION:
                raise ValueError("it is from a later release")
            for name, (signature, checksum) in stored["files"].items():
                self._taken[Path(name)] = _Taken(Signature(*signature), checksum)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            log.warning("cannot use %s, so files may be taken in again: %s", path, cause_of(error))

    def is_unchanged(self, path: Path, signature: Signature) -> bool:
        return path in self._taken and self._taken[path].signature == signature

    def knows(self, path: Path, file: _Taken) -> bool:
        """Whether it has only been touched, copied over itself, or renamed."""
        earlier = self._taken.get(path)
        return bool(earlier and earlier.checksum == file.checksum) or file in self._taken.values()

    def add(self, path: Path, file: _Taken, present: Container[Path]) -> None:
        self._taken.pop(path, None)
        self._taken[path] = file
        gone = [each for each in self._taken if each not in present]
        for each in gone[:-REMEMBERED_WHEN_GONE]:
            del self._taken[each]
        files = {str(name): taken for name, taken in self._taken.items()}
        with whole_file(self._path) as out:
            out.write(json.dumps({"version": LEDGER_VERSION, "files": files}).encode())


class WatchedFolders:
    def __init__(self, settings: Settings, intake: Intake) -> None:
        self._settings = settings
        self._intake = intake
        self._ledger = Ledger(settings.data_dir / LEDGER)
        self._waiting: dict[Path, WrittenFile] = {}
        self._complaints: dict[Path, str] = {}

    async def run(self) -> None:
        while True:
            began = trio.current_time()
            present = await trio.to_thread.run_sync(self._list, abandon_on_cancel=True)
            pause = max(POLL, (trio.current_time() - began) / LISTING_SHARE)
            self._waiting = {
                path: self._waiting.get(path) or WrittenFile(path, self._intake)
                for path, signature in sorted(present.items(), key=lambda each: each[1].modified)
                if not self._ledger.is_unchanged(path, signature)
            }
            for path in self._complaints.keys() - {*present, *self._settings.watch}:
                del self._complaints[path]
            for file in self._waiting.values():
                try:
                    await self._consider(file, present)
                except (DdmsError, OSError) as error:
                    self._complain(file.path, cause_of(error))
                except Exception:  # a fault of ours must cost one file, not the daemon
                    log.exception("internal error in taking in %s", file.path)
                    file.postpone()
            await trio.sleep(pause)

    async def _consider(self, file: WrittenFile, present: dict[Path, Signature]) -> None:
        if not await file.is_whole():
            if file.flaw and trio.current_time() - file.changed_at > self._settings.stall_timeout:
                self._complain(file.path, f"it is not taken in: {file.flaw}")
            return
        assert file.signature and file.checksum
        taken, address = _Taken(file.signature, file.checksum), printable(str(file.path))
        origin = Origin(printable(name_for(file.path)), "watch", address=address)
        # What is about to be deleted must be in the store now, whatever once was.
        is_known = not self._settings.watch_remove and self._ledger.knows(file.path, taken)
        if not is_known and not await trio.to_thread.run_sync(self._is_stored, origin, taken):
            dump = await file.store(origin)
            if dump.state != "complete" or dump.checksum != taken.checksum:
                raise StorageFailed(f"it will be tried again: {dump.error or 'it has changed'}")
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(self._ledger.add, file.path, taken, present)
        if self._settings.watch_remove and signature_of(file.path) == taken.signature:
            await trio.to_thread.run_sync(file.path.unlink)

    def _is_stored(self, origin: Origin, file: _Taken) -> bool:
        """A daemon may have been killed between the store and the ledger."""
        namesakes = self._intake.store.newest_first(DumpFilter(process=origin.process))
        dump = next((each for each in namesakes if each.address == origin.address), None)
        return bool(dump and dump.state == "complete" and dump.checksum == file.checksum)

    def _list(self) -> dict[Path, Signature]:
        found: dict[Path, Signature] = {}
        for folder in self._settings.watch:
            if not os.path.isdir(folder):  # noqa: PTH112  (never raises)
                self._complain(folder, "it is no folder that this user can see; waiting for it")
            elif not os.access(folder, os.R_OK | os.X_OK):
                self._complain(folder, "it cannot be read by this user")
            for count, path in enumerate(self._files_in(folder)):
                if count == MOST_FILES:
                    self._complain(folder, f"only {MOST_FILES:,} of its files are looked at")
                    break
                if signature := signature_of(path):
                    found[path] = signature
        return found

    def _files_in(self, top: Path) -> Iterator[Path]:
        own = self._settings.data_dir.resolve()
        for place, folders, names in os.walk(top):
            here = Path(place)
            if len(here.parts) - len(top.parts) >= DEEPEST:
                folders.clear()
            folders[:] = [f for f in folders if not f.startswith(".") and here / f != own]
            yield from (here / n for n in names if not (n.startswith(".") or n.endswith(_DRAFTS)))

    def _complain(self, path: Path, complaint: str) -> None:
        if self._complaints.get(path) != complaint:
            self._complaints[path] = complaint
            log.warning("--watch: %s: %s", path, complaint)
