"""The parts that take in, find, keep and read stored dumps, wired together."""

import socket
from collections.abc import AsyncIterable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

import trio

from ddms_server.files import indexes
from ddms_server.model.errors import BadDump, DdmsError, UnreadableDump
from ddms_server.model.text import printable
from ddms_server.model.values import Dump
from ddms_server.service.dumps.files import DumpFiles
from ddms_server.service.dumps.jobs import Jobs, RunningJob
from ddms_server.service.dumps.lookup import DumpLookup
from ddms_server.service.dumps.pacing import Pacer
from ddms_server.service.dumps.reports import Reports
from ddms_server.service.dumps.tidying import Tidier
from ddms_server.service.dumps.uploads import Receipts
from ddms_server.service.dumps.worker_pool import WorkerPool
from ddms_server.service.rules.oom_settling import settle_all
from ddms_server.service.rules.redacting import redacted_processes
from ddms_server.service.settings import Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.intake import Intake
from ddms_server.store.store import DumpOrigin, Store
from ddms_server.system.analyser import WorkerReply

if TYPE_CHECKING:
    from ddms_server.service.archive.archive import Archive
    from ddms_server.service.dumps.cluster import Cluster

PROGRESS_PAUSE = 0.5  # seconds: often enough for a progress bar
LONGEST_FLAW = 1000  # characters, since a flaw is in every listing


class StoredDumps:
    """Makes each part from those before it, and records what they learn of a dump."""

    def __init__(
        self, settings: Settings, store: Store, journal: Journal, nursery: trio.Nursery
    ) -> None:
        self._store, self._journal = store, journal
        workers = WorkerPool(nursery, settings.analysis_memory)
        archive, cluster = _join_fleet(settings, store, journal, workers, nursery)
        self.archive = archive
        self.tidier = Tidier(store, archive, workers, journal)
        self.receipts = Receipts()
        self.intake = Intake(
            store,
            self._on_dump,
            limit=settings.max_dump,
            host=settings.host_name or printable(socket.gethostname()),
            labels=settings.labels,
            redacts_all=settings.redact,
            redacted_processes=redacted_processes(settings),
        )
        self.pacer = Pacer(lambda: bool(self.intake.in_flight))
        viewed = {dump.id: dump for dump in settings.viewing.files}
        self.lookup = DumpLookup(store, archive, self.intake, self.pacer, viewed)
        self.files = DumpFiles(store, self.lookup, archive, cluster, workers, self.tidier, journal)
        self.jobs = Jobs(
            settings.viewing, self.files, workers, cluster, self._note_flaw, journal.events, nursery
        )
        self.reports = Reports(store, archive, self.jobs, settings.rules, nursery)

        nursery.start_soon(self._report_progress)
        nursery.start_soon(trio.to_thread.run_sync, indexes.tidy_cache)
        if not settings.is_private:
            nursery.start_soon(settle_all, settings.data_dir, self.intake)
        if settings.retention:
            nursery.start_soon(self.tidier.run, settings.retention)
        if archive:
            nursery.start_soon(archive.uploader.run, self.reports.await_report)

    async def add(
        self,
        name: str,
        size: int | None,
        pieces: AsyncIterable[bytes],
        *,
        address: str | None,
        labels: dict[str, str],
        taken: datetime | None,
    ) -> Dump:
        origin = DumpOrigin(name, "import", address=address, labels=labels, taken=taken)
        transfer = await self.intake.begin(origin, size, limited=False)
        return await transfer.fill_from(pieces)

    async def _note_flaw(self, job: RunningJob, outcome: WorkerReply | DdmsError) -> None:
        """Record what reading a dump has found wrong with it, so that lists show that."""
        dump, flaw = job.dumps[0], None
        if len(job.dumps) > 1 or job.which != 1 or dump.id in self.lookup.viewed:
            return
        if isinstance(outcome, UnreadableDump):
            flaw = None  # which clears what an earlier release has noted
        elif isinstance(outcome, BadDump):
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
        if self.archive:
            self.archive.uploader.consider(dump)
        if dump.state != "receiving":
            self.tidier.tidy_soon()

    async def _report_progress(self) -> None:
        while True:
            await trio.sleep(PROGRESS_PAUSE)
            for transfer in self.intake.in_flight.values():
                if transfer.dump.state == "receiving":
                    self._journal.events.publish("dump.progress", transfer.dump.to_json())


def _join_fleet(
    settings: Settings, store: Store, journal: Journal, workers: WorkerPool, nursery: trio.Nursery
) -> tuple["Archive | None", "Cluster | None"]:
    """Return the archive and the cluster, if asked for. Their modules need the `fleet` extra."""
    if not settings.archive:
        return None, None
    from ddms_server.service.archive.archive import Archive

    archive = Archive(settings.archive, settings, store, journal, workers.forget, nursery)
    if not settings.dask:
        return archive, None
    from ddms_server.service.dumps.cluster import Cluster

    return archive, Cluster(settings.dask, archive, nursery)
