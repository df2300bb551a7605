"""The daemon's parts, wired together, and the way from a target to its runtime."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import trio

from ddms_server.files.runs import RUNS
from ddms_server.link.neighbours import Neighbours
from ddms_server.link.watchdog import Watchdog
from ddms_server.model import endings
from ddms_server.model.errors import Busy, DaemonUnavailable, NotFound
from ddms_server.model.targets import (
    AdbTarget,
    InspectTarget,
    JdwpTarget,
    PidTarget,
    Target,
    choose,
    is_pid,
    parse_target,
)
from ddms_server.model.values import HeapFigures, Process, Status, now
from ddms_server.model.versions import API_VERSION, VERSION
from ddms_server.runtimes.peer import Peer
from ddms_server.runtimes.runtime import Host, Runtime
from ddms_server.service.connectors.adb import AdbConnector
from ddms_server.service.connectors.attachments import Attachments, endpoint_of
from ddms_server.service.connectors.connector import AttachOptions, Connector
from ddms_server.service.connectors.inspect import InspectConnector
from ddms_server.service.connectors.jdwp import JdwpConnector, serve_peer
from ddms_server.service.connectors.kept import KeptAttachments
from ddms_server.service.connectors.local import LocalConnector
from ddms_server.service.dumps.stored import StoredDumps
from ddms_server.service.dumps.watched import WatchedFolders
from ddms_server.service.history.overview import Overview
from ddms_server.service.processes.accounting import Accountant
from ddms_server.service.processes.leak_checks import LeakChecks
from ddms_server.service.processes.registry import Entry, Registry
from ddms_server.service.processes.requests import Requests
from ddms_server.service.processes.sampling import Sampler
from ddms_server.service.processes.watches import Watches
from ddms_server.service.rules.actions import FollowUps
from ddms_server.service.rules.out_of_memory import OutOfMemoryDumps
from ddms_server.service.rules.watching import Rules
from ddms_server.service.runs.descendants import Descendants
from ddms_server.service.runs.left_dumps import LeftDumps
from ddms_server.service.runs.runs import Runs
from ddms_server.service.settings import Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.store import Store

DETACH_TIMEOUT = 5.0


class Service:
    """Connections live in `work`, and what is asked of them in `requests`.

    Cancel `requests` first: a request needs its connection to tidy up after itself.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        journal: Journal,
        work: trio.Nursery,
        requests: trio.Nursery,
        api: str,
        listen: str | None,
    ) -> None:
        self.settings = settings
        self.journal = journal
        self.stopping = trio.Event()
        self.listen = listen
        self.api = api
        self.registry = Registry(journal)
        self.stored = StoredDumps(settings, store, journal, work)
        self.requests = Requests(self._reach, self.registry, journal, requests)
        self.watches = Watches(self.requests, requests)
        self.leak_checks = LeakChecks(settings, requests)
        self._started = now()
        self.neighbours = Neighbours(settings.allow_user)
        self.watchdog = Watchdog()
        work.start_soon(self.watchdog.run)
        if settings.is_temporary:
            work.start_soon(self.watchdog.remove_at_death, settings.data_dir)
        self._host = Host(
            self.stored.intake,
            self.registry,
            journal.counters,
            settings.stall_timeout,
            self.watchdog,
            self.neighbours,
        )
        local = LocalConnector(self._host, self.registry, work)
        self._connectors: dict[type[Target], Connector[Any]] = {
            JdwpTarget: JdwpConnector(self._host, self.registry, work),
            AdbTarget: AdbConnector(self._host, self.registry, work, settings.adb),
            PidTarget: local,
            InspectTarget: InspectConnector(self._host, self.registry, work),
        }
        self._follow_ups = FollowUps(self.stored, journal, work)
        self._sampler = Sampler(work, settings.sample_every, self._is_named, self._is_awaited)
        self.overview = Overview(journal, self.registry, self._sampler, self.stored)
        self._rules = Rules(
            settings, journal, self.requests, self._follow_ups, self._sampler.hurry, work
        )
        intake, taken_in = self.stored.intake, [*settings.watch, settings.data_dir / RUNS]
        oom_dumps = OutOfMemoryDumps(
            intake, self._rules.first_for, self._follow_ups, taken_in, settings.data_dir, work
        )
        self.runs = Runs(
            settings.data_dir,
            Descendants(self.registry, local, oom_dumps, self._rules, work),
            LeftDumps(intake, self.registry, oom_dumps),
            self.stored,
        )
        self.registry.on_listed += [
            self._sampler.consider,
            Accountant(work).consider,
            self._rules.consider,
            oom_dumps.consider,
        ]
        kept = KeptAttachments(None if settings.is_private else settings.data_dir)
        self._attachments = Attachments(self._connectors, self.registry, self.neighbours, kept)
        ruled_pids = [rule.pid for rule in settings.rules if rule.pid]
        self._attachments.start({*settings.attach, *ruled_pids}, work)
        if settings.watch:
            requests.start_soon(WatchedFolders(settings, self.stored).run)

    @property
    def dumps_under_way(self) -> int:
        return max(self.requests.open_dumps, self.stored.intake.under_way)

    @property
    def has_work_left(self) -> bool:
        is_uploading = self.stored.archive and self.stored.archive.is_uploading
        is_tidying = self._follow_ups.pending or self.leak_checks.running
        return bool(self.dumps_under_way or is_tidying or is_uploading)

    def status(self) -> Status:
        archive, cluster = self.stored.archive, self.stored.jobs.cluster
        return Status(
            version=VERSION,
            api_version=API_VERSION,
            pid=os.getpid(),
            time=self._started,
            listen=self.listen,
            api=self.api,
            data_dir=str(self.settings.data_dir),
            processes=len(self.registry.entries()),
            receiving=self.dumps_under_way,
            attached=list(map(str, self._attachments.targets())),
            awaited=list(map(str, self._attachments.unconnected())),
            redacts_all=self.settings.redact,
            archive=archive.status() if archive else None,
            dask=cluster.status() if cluster else None,
            counters={
                **self.journal.counters,
                "dropped_timeline_events": self.journal.timeline.region.dropped,
            },
        )

    def stop(self) -> None:
        """Take no new work."""
        self.stopping.set()
        self.journal.is_stopping = True
        self.requests.close()
        self.leak_checks.cancel_all()

    def refuse_if_stopping(self) -> None:
        if self.stopping.is_set():
            raise DaemonUnavailable("the daemon is stopping")

    async def serve_agent(self, stream: trio.SocketStream, address: str) -> None:
        peer = Peer(self._host, stream, address, ddm=self.settings.assume_ddm)
        await serve_peer(peer, self.registry)

    async def attach(self, target: Target, options: AttachOptions) -> Process | None:
        self.refuse_if_stopping()
        runtime = await self._attachments.attach(target, options)
        return self.registry.entry_of(runtime).process if runtime else None

    async def detach(self, target: str) -> None:
        """Return when the program is as we found it."""
        try:
            runtime = self.registry.find(target)
        except NotFound:
            if self._stop_dialling(target):
                return
            raise
        if (entry := self.registry.entry_of(runtime)).is_dumping:
            raise Busy(f"{target!r} is busy with a dump; detach when that has ended")
        self._stop_dialling(runtime.address)
        runtime.close(endings.DETACHED)
        with entry.lifetime():
            await trio.sleep(DETACH_TIMEOUT)

    @asynccontextmanager
    async def watching(
        self, target: str, every: float | None
    ) -> AsyncIterator[trio.MemoryReceiveChannel[HeapFigures]]:
        """Keep the target reached and sampled. The first figures are there on entry."""
        async with self._reach(target) as runtime:
            entry = self.registry.entry_of(runtime)
            first = await self.requests.heap(entry.process.id)
            with self._sampler.watch(entry, every, first) as figures:
                yield figures

    def _is_named(self, entry: Entry) -> bool:
        is_attached = any(c.asks_for_samples(entry.runtime) for c in self._connectors.values())
        return is_attached or self._rules.names(entry)

    def _is_awaited(self, entry: Entry) -> bool:
        return self._rules.awaits_figures(entry)

    def _stop_dialling(self, name: str) -> bool:
        target = parse_target(name)
        return target is not None and self._attachments.detach(target)

    @asynccontextmanager
    async def _reach(self, name: str) -> AsyncIterator[Runtime]:
        self.refuse_if_stopping()
        target = parse_target(name)
        if is_pid(name) and not choose(self.registry.processes(), name):
            target = PidTarget(int(name))
        if not target:
            yield self.registry.find(name)
            return
        async with AsyncExitStack() as held:
            reaching = self._connectors[type(target)].reach(target)
            with self.neighbours.asked_for(endpoint_of(target)):
                runtime = await held.enter_async_context(reaching)
            yield runtime
