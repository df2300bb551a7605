"""A catalog whose writes never wait: a thread applies them, and reads include those still to do."""

import heapq
import logging
import threading
import time
from collections.abc import Iterator, Mapping
from datetime import datetime

from ddms_server.model.errors import StorageFailed
from ddms_server.model.filters import DumpFilter, DumpSearch
from ddms_server.store.catalog import Catalog, Usage
from ddms_server.store.record import Record

PATIENCE = 0.5  # with a catalog that is locked, or whose writes fail
PATIENCE_WITH_DISK = 5.0
RETRY_PAUSE = 1.0

log = logging.getLogger(__name__)


class BufferedCatalog:
    """A write that fails is tried again until `close`. It owns the catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.expected_files = catalog.expected_files  # these four leave out writes still to do
        self.never_archived = catalog.never_archived
        self.archived_between = catalog.archived_between
        self.first_and_newest = catalog.first_and_newest
        self._pending: dict[str, Record | None] = {}
        self._changed = threading.Condition()
        self._behind_since = 0.0
        self._is_failing = self._is_closing = False
        self._writer = threading.Thread(target=self._keep_writing, name="catalog", daemon=True)
        self._writer.start()

    def close(self) -> None:
        """What one last try cannot write is read from the files at the next start."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._writer.join()
        self._catalog.close()

    def change(self, changes: Mapping[str, Record | None]) -> None:
        """Store records by their ids. None deletes."""
        with self._changed:
            if not self._pending:
                self._behind_since = time.monotonic()
            self._pending.update(changes)
            self._changed.notify_all()

    def wait_briefly(self) -> None:
        """Wait until the changes so far are written, unless the catalog is too far behind.

        A slow disk is given longer than a lock, so that what a caller is told outlives a kill.
        """
        with self._changed:
            awaited = set(self._pending)
            deadline = self._behind_since + PATIENCE_WITH_DISK
            while not awaited.isdisjoint(self._pending):
                if self._is_stuck() or time.monotonic() >= deadline:
                    return
                self._changed.wait(PATIENCE)

    def is_known_to_have(self, dump_id: str) -> bool:
        return dump_id in self._pending or self._catalog.is_known_to_have(dump_id)

    def get(self, dump_id: str) -> Record | None:
        with self._changed:
            if dump_id in self._pending:
                return self._pending[dump_id]
        return self._catalog.get(dump_id)

    def newest_first(self, wanted: DumpFilter) -> Iterator[Record]:
        pending = self._pending.copy()
        written = (r for r in self._catalog.newest_first(wanted) if r.dump.id not in pending)
        unwritten = [r for r in pending.values() if r and wanted.admits(r.dump)]
        unwritten.sort(key=lambda record: record.order, reverse=True)
        return heapq.merge(written, unwritten, key=lambda record: record.order, reverse=True)

    def search(self, wanted: DumpSearch) -> tuple[list[Record], int]:
        """While the catalog cannot be written, it leaves out the dumps that have come since."""
        self.wait_briefly()
        pending = self._pending.copy()
        written, total = self._catalog.search(wanted)
        latest = (pending.get(record.dump.id, record) for record in written)
        return list(filter(None, latest)), total

    def usage(self) -> Usage:
        """It leaves out dumps with a write still to do, so that retention errs towards keeping."""
        replaced = [r.found for r in map(self._catalog.get, self._pending.copy()) if r and r.found]
        files, size = self._catalog.usage()
        return Usage(files - len(replaced), size - sum(file.size for file in replaced))

    def expendable(self, before: datetime | None) -> Iterator[Record]:
        """What retention may delete: those from `before` a time, or else all that have files."""
        found = self._catalog.expendable_before(before) if before else self._catalog.expendable()
        return (record for record in found if record.dump.id not in self._pending)

    def _is_stuck(self) -> bool:
        cannot_write = self._is_failing or self._catalog.is_locked_out
        return cannot_write and time.monotonic() - self._behind_since >= PATIENCE

    def _keep_writing(self) -> None:
        is_last_try = False
        while not is_last_try:
            with self._changed:
                if self._is_failing:
                    self._changed.wait_for(lambda: self._is_closing, RETRY_PAUSE)
                self._changed.wait_for(lambda: self._pending or self._is_closing)
                changes, is_last_try = self._pending.copy(), self._is_closing
            if changes and self._write(changes):
                self._forget(changes)

    def _write(self, changes: Mapping[str, Record | None]) -> bool:
        was_failing = self._is_failing
        try:
            self._catalog.apply(changes)
        except Exception as error:  # a fault of ours must not end the only writer
            self._is_failing = True
            if not was_failing:
                is_fault = not isinstance(error, StorageFailed)
                log.warning("%s; dumps are stored all the same", error, exc_info=is_fault)
            return False
        self._is_failing = False
        if was_failing:
            log.info("the catalog is up to date again")
        return True

    def _forget(self, written: Mapping[str, Record | None]) -> None:
        with self._changed:
            for dump_id, record in written.items():
                if self._pending[dump_id] is record:
                    del self._pending[dump_id]
            self._behind_since = time.monotonic()
            self._changed.notify_all()
