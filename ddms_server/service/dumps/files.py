"""What can be done with a stored dump's file: use, fetch, verify, compress and remove it."""

import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from ddms_server.files.locks import in_use
from ddms_server.model.errors import ArchiveFailed, InvalidRequest, NotFound
from ddms_server.model.values import Dump, Verification
from ddms_server.service.dumps.lookup import DumpLookup
from ddms_server.service.dumps.tidying import Tidier
from ddms_server.service.dumps.worker_pool import WorkerPool
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.store import Store

if TYPE_CHECKING:
    from ddms_server.service.archive.archive import Archive
    from ddms_server.service.dumps.cluster import Cluster


@dataclass(frozen=True)
class DumpFiles:
    """Each change is told to the `journal`, and to workers that may have the file open."""

    store: Store
    lookup: DumpLookup
    archive: "Archive | None"
    cluster: "Cluster | None"
    workers: WorkerPool
    tidier: Tidier
    journal: Journal

    @asynccontextmanager
    async def using(self, dump_id: str) -> AsyncIterator[Path]:
        """Lend the dump's file, fetched if need be. Retention and compression spare it."""

        def locate() -> Path:
            viewed = self.lookup.viewed.get(dump_id)
            return viewed.path if viewed and viewed.path else self.store.file_of(dump_id)

        if self.archive:
            await self.fetch(dump_id)
        with ExitStack() as held:
            yield await trio.to_thread.run_sync(lambda: held.enter_context(in_use(locate)))

    async def fetch(self, dump_id: str) -> Dump:
        """Return the dump's record, after fetching its file if only the archive has one."""
        dump = await self.lookup.get(dump_id)
        if self.archive and self.archive.has(dump) and not dump.path:
            with self.tidier.fetching(dump_id):
                return await self.archive.fetch(dump)
        self.tidier.note_use(dump_id)
        return dump

    async def verify(self, dump_id: str) -> Verification:
        """Return whether the file matches its checksum. It is fetched if need be."""
        try:
            before = await self.fetch(dump_id)
        except (ArchiveFailed, NotFound) as error:
            return Verification(id=(await self.lookup.get(dump_id)).id, ok=False, error=str(error))
        verification = await trio.to_thread.run_sync(self.store.verify, dump_id)
        if (dump := await self.lookup.get(dump_id)) != before:
            self.journal.dump_amended(dump)
        return verification

    async def compress(self, dump_id: str) -> Dump:
        carry_on = trio.from_thread.check_cancelled
        dump = await trio.to_thread.run_sync(self.store.compress, dump_id, carry_on)
        self.workers.forget(dump_id)
        self.journal.dump_amended(dump)
        return dump

    async def remove(self, dump_id: str, *, from_archive: bool = False) -> Dump:
        """Delete a dump, and return its record. An archive keeps it, unless `from_archive`."""
        dump = await self.lookup.get(dump_id)
        if from_archive and dump.archive:
            if not (self.archive and self.archive.may_have_left(dump)):
                raise InvalidRequest(f"dump {dump.id} is in another archive: {dump.archive_url}")
            file = await self.archive.delete(dump)
            if self.cluster:
                await self.cluster.forget(file)
        if sys.platform == "win32":  # where an open file cannot be deleted
            self.workers.end_idle()
        dump = await trio.to_thread.run_sync(
            partial(self.store.remove, dump_id, unlist=from_archive)
        )
        if from_archive and dump.archive:
            dump = replace(dump, archive="dropped")
        self.workers.forget(dump_id)
        self.journal.dump_removed(dump, "request")
        if self.archive:
            await self.archive.clear_traces(dump_id, from_archive=from_archive)
        return dump
