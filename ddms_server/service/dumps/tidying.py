"""Removing dumps in the background, to keep the store within its retention limits."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import trio

from ddms_server.model.errors import DdmsError
from ddms_server.model.values import Dump, now
from ddms_server.service.dumps.worker_pool import WorkerPool
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.folder import owed_path
from ddms_server.store.retention import Retention
from ddms_server.store.store import Store
from ddms_server.store.sweep import Sweeper

if TYPE_CHECKING:
    from ddms_server.service.archive.archive import Archive

TIDY_PAUSE = 10.0  # seconds: how late a dump may go that has only grown too old
FETCHED_STAY = 300.0  # seconds after its last use, within which a person asks the next question

log = logging.getLogger(__name__)


class Tidier:
    """Spares dumps that wait for the archive or a command, were fetched lately, or are `spared`."""

    def __init__(
        self, store: Store, archive: "Archive | None", workers: WorkerPool, journal: Journal
    ) -> None:
        self.spared: set[str] = set()  # while a rule has work left on them
        self._store, self._archive = store, archive
        self._workers, self._journal = workers, journal
        self._fetched_stay_until: dict[str, float] = {}
        self._tidy_pause = trio.CancelScope()

    def tidy_soon(self) -> None:
        self._tidy_pause.cancel()

    @contextmanager
    def fetching(self, dump_id: str) -> Iterator[None]:
        """Spare a dump during the block, and for a while after it."""
        self._fetched_stay_until[dump_id] = math.inf
        try:
            yield
        finally:
            self._fetched_stay_until[dump_id] = time.monotonic() + FETCHED_STAY

    def note_use(self, dump_id: str) -> None:
        """Keep retention from a dump for a while longer, if it was fetched from the archive."""
        if dump_id in self._fetched_stay_until:
            self._fetched_stay_until[dump_id] = time.monotonic() + FETCHED_STAY

    async def run(self, limits: Retention) -> None:
        sweeper = Sweeper(self._store, limits, self._must_stay)
        while True:
            self._tidy_pause, was_over = trio.CancelScope(), sweeper.is_over
            try:
                await self._tidy(sweeper)
            except DdmsError as error:
                log.error("retention failed: %s", error)
            if sweeper.is_over and not was_over:
                log.warning(
                    "the store is over its retention limits: what is left is in use, waits for "
                    "the archive, is one whose rule's `command` did not succeed, or is a "
                    "process's first or newest dump; see `ddms rm`"
                )
            with self._tidy_pause:
                await trio.sleep(min(TIDY_PAUSE, limits.max_age or TIDY_PAUSE))

    async def _tidy(self, sweeper: Sweeper) -> None:
        removals = sweeper.sweep(now())
        while dump := await trio.to_thread.run_sync(lambda: next(removals, None)):
            self._workers.forget(dump.id)
            self._fetched_stay_until.pop(dump.id, None)
            self._journal.dump_removed(dump, "retention")

    def _must_stay(self, dump: Dump) -> bool:
        is_waiting = bool(self._archive and self._archive.uploader.wants(dump) and dump.path)
        is_in_use = time.monotonic() < self._fetched_stay_until.get(dump.id, 0)
        is_owed = bool(dump.path and owed_path(dump.path).exists())
        return dump.id in self.spared or is_waiting or is_in_use or is_owed
