"""The stored dumps, as the daemon offers them; and the retention that thins them out."""

import itertools
import logging
import socket
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import trio

from ddms_server.model import questions
from ddms_server.model.errors import BadDump, DdmsError
from ddms_server.model.files import in_use
from ddms_server.model.filters import DumpFilter, DumpSearch
from ddms_server.model.text import printable
from ddms_server.model.values import Dump, Verification, now
from ddms_server.service.dumps import reports
from ddms_server.service.dumps.jobs import Jobs, RunningJob
from ddms_server.service.dumps.pacing import Pacer
from ddms_server.service.dumps.workers import Reply
from ddms_server.service.settings import Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.catalog import Usage
from ddms_server.store.intake import Intake
from ddms_server.store.retention import Retention
from ddms_server.store.store import Origin, Store
from ddms_server.store.sweep import Sweeper

PROGRESS_PAUSE = 0.5
TIDY_PAUSE = 10.0
LONGEST_FLAW = 1000

T = TypeVar("T")
log = logging.getLogger(__name__)


class StoredDumps:
    def __init__(
        self, settings: Settings, store: Store, journal: Journal, nursery: trio.Nursery
    ) -> None:
        self.intake = Intake(
            store,
            self._on_dump,
            limit=settings.max_dump,
            host=settings.host_name or printable(socket.gethostname()),
            labels=settings.labels,
            redacts_all=settings.redact,
        )
        self.spared: set[str] = set()  # from retention, while a rule has work left on them
        self.pacer = Pacer(lambda: bool(self.intake.in_flight))
        self._store = store
        self._journal = journal
        self._viewed = {dump.id: dump for dump in settings.viewing.files}
        self.jobs = Jobs(settings, self.using, self._note_flaw, journal.events, nursery)
        self._tidy_pause = trio.CancelScope()
        nursery.start_soon(self._report_progress)
        if settings.retention:
            nursery.start_soon(self._keep_tidy, settings.retention)

    async def dumps(
        self, wanted: DumpFilter, limit: int | None, form: Callable[[Dump], T]
    ) -> list[T]:
        """The newest `limit` dumps, oldest first. `form` is paced with the rest of the work."""
        dumps = itertools.islice(self._store.newest_first(wanted), limit)
        return (await self.pacer.collect(map(form, dumps)))[::-1]

    async def search(self, wanted: DumpSearch) -> tuple[list[Dump], int]:
        """One page of the dumps that match, and how many do. Viewed files come first."""
        dumps, total = await trio.to_thread.run_sync(self._store.search, wanted)
        is_plain = not (wanted.words or wanted.skip or wanted.process_ids)
        viewed = list(self._viewed.values()) if is_plain else []
        return viewed + dumps, len(viewed) + total

    async def search_each(self, searches: list[DumpSearch]) -> list[tuple[list[Dump], int]]:
        """In the store alone. A busy daemon takes longer to change threads than to search."""
        return await trio.to_thread.run_sync(lambda: list(map(self._store.search, searches)))

    async def usage(self) -> Usage:
        return await trio.to_thread.run_sync(self._store.usage)

    async def get(self, dump_id: str, wait: float = 0) -> Dump:
        """Wait up to `wait` seconds for the dump to end, if it is being received here."""
        if dump_id in self._viewed:
            return self._viewed[dump_id]
        transfer = self.intake.in_flight.get(dump_id)
        if transfer and transfer.dump.state == "receiving":
            with trio.move_on_after(wait):
                await transfer.wait()
            return transfer.dump
        return await trio.to_thread.run_sync(self._store.get, dump_id)

    async def add(
        self,
        name: str,
        size: int | None,
        pieces: AsyncIterable[bytes],
        *,
        address: str | None,
        labels: dict[str, str],
    ) -> Dump:
        origin = Origin(name, "import", address=address, labels=labels)
        transfer = await self.intake.begin(origin, size, limited=False)
        return await transfer.fill_from(pieces)

    @asynccontextmanager
    async def using(self, dump_id: str) -> AsyncIterator[Path]:
        """The dump's file, which retention and compression leave alone meanwhile."""

        def locate() -> Path:
            viewed = self._viewed.get(dump_id)
            return viewed.path if viewed and viewed.path else self._store.file_of(dump_id)

        with ExitStack() as held:
            yield await trio.to_thread.run_sync(lambda: held.enter_context(in_use(locate)))

    async def find(self, name: str) -> Dump:
        """See `Store.find`."""
        return self._viewed.get(name) or await trio.to_thread.run_sync(self._store.find, name)

    async def start_job(
        self, question: questions.Question, *names: str, which: int = 1
    ) -> RunningJob:
        """The dumps are named as for `find`."""
        return self.jobs.start(question, [await self.find(name) for name in names], which)

    async def analyze(self, name: str) -> dict[str, Any]:
        """The kept report, which is made if need be. Cancelling ends the job."""
        dump = await trio.to_thread.run_sync(self._store.find, name)
        async with self.using(dump.id) as path:
            if kept := await trio.to_thread.run_sync(reports.kept_report, path):
                return kept
            with self.jobs.start(questions.Analyze(tree=True), [dump]) as job:
                analysis = (await job.reply()).value
            return await trio.to_thread.run_sync(reports.keep_report, path, analysis)

    async def verify(self, dump_id: str) -> Verification:
        before = await self.get(dump_id)
        verification = await trio.to_thread.run_sync(self._store.verify, dump_id)
        if (dump := await self.get(dump_id)) != before:
            self._journal.dump_amended(dump)
        return verification

    async def compress(self, dump_id: str) -> Dump:
        carry_on = trio.from_thread.check_cancelled
        dump = await trio.to_thread.run_sync(self._store.compress, dump_id, carry_on)
        self.jobs.forget(dump_id)
        self._journal.dump_amended(dump)
        return dump

    async def remove(self, dump_id: str) -> Dump:
        dump = await trio.to_thread.run_sync(self._store.remove, dump_id)
        self.jobs.forget(dump_id)
        self._journal.dump_removed(dump, "request")
        return dump

    def tidy_soon(self) -> None:
        self._tidy_pause.cancel()

    async def _note_flaw(self, job: RunningJob, outcome: Reply | DdmsError) -> None:
        """So that lists show what reading a dump has shown."""
        dump, flaw = job.dumps[0], None
        if len(job.dumps) > 1 or job.which != 1 or dump.id in self._viewed:
            return
        if isinstance(outcome, BadDump):
            flaw = str(outcome).replace(str(dump.path), "the file")[:LONGEST_FLAW]
        elif isinstance(outcome, DdmsError):
            return
        elif outcome.keys["partial"] and dump.state == "complete":
            flaw = "it is damaged, and only a part of it can be read"
        if flaw != dump.flaw:
            await trio.to_thread.run_sync(self._store.note_flaw, dump.id, flaw)
            self._journal.dump_amended(replace(dump, flaw=flaw))

    def _on_dump(self, dump: Dump) -> None:
        self._journal.dump_changed(dump)
        if dump.state != "receiving":
            self.tidy_soon()

    async def _report_progress(self) -> None:
        while True:
            await trio.sleep(PROGRESS_PAUSE)
            for transfer in self.intake.in_flight.values():
                if transfer.dump.state == "receiving":
                    self._journal.events.publish("dump.progress", transfer.dump.to_json())

    async def _keep_tidy(self, limits: Retention) -> None:
        sweeper = Sweeper(self._store, limits, self.spared)
        while True:
            self._tidy_pause, was_over = trio.CancelScope(), sweeper.is_over
            try:
                await self._tidy(sweeper)
            except DdmsError as error:
                log.error("retention failed: %s", error)
            if sweeper.is_over and not was_over:
                log.warning(
                    "the store is over its retention limits: what is left is in use, "
                    "or a process's first or newest dump; see `ddms rm`"
                )
            with self._tidy_pause:
                await trio.sleep(min(TIDY_PAUSE, limits.max_age or TIDY_PAUSE))

    async def _tidy(self, sweeper: Sweeper) -> None:
        removals = sweeper.sweep(now())
        while dump := await trio.to_thread.run_sync(lambda: next(removals, None)):
            self.jobs.forget(dump.id)
            self._journal.dump_removed(dump, "retention")
