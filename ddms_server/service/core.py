"""What the daemon can be asked to do."""

import logging
import os
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import outcome
import trio

from ddms_server.model.errors import Busy, DaemonUnavailable, Disconnected, NotFound
from ddms_server.model.targets import ADB, JDWP
from ddms_server.model.text import format_size
from ddms_server.model.values import (
    Dump,
    DumpOptions,
    HeapFigures,
    Process,
    Status,
    Verification,
    now,
)
from ddms_server.runtimes.android.lookup import AdbTarget
from ddms_server.runtimes.base import FIRST_PASS_TIMEOUT, Host, Runtime
from ddms_server.runtimes.peer import Peer
from ddms_server.service.analyses import Analyses
from ddms_server.service.androids import Androids
from ddms_server.service.attachments import Attachments, address_of
from ddms_server.service.events import Events
from ddms_server.service.registry import Registry
from ddms_server.service.settings import Settings
from ddms_server.store.intake import Intake, Transfer
from ddms_server.store.store import Origin, Store

PROGRESS_PAUSE = 0.5
COUNTERS = ("skipped_chunks", "skipped_packets", "turned_away", "slow_event_listeners")

T = TypeVar("T")
log = logging.getLogger(__name__)


class _Report:
    """A `TaskStatus` that remembers whether it was used."""

    def __init__(self, task_status: trio.TaskStatus[Transfer]) -> None:
        self._task_status = task_status
        self.is_made = False

    def started(self, value: Any = None) -> None:
        self.is_made = True
        self._task_status.started(value)


class Service:
    """Connections live in `nursery` and requests in `requests`, where no caller can cancel them.

    Cancel `requests` first: a request needs its connection to tidy up after itself.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        nursery: trio.Nursery,
        requests: trio.Nursery,
        api: str,
        listen: str | None,
    ) -> None:
        self.settings = settings
        self.counters = Counter(dict.fromkeys(COUNTERS, 0))
        self.events = Events(self.counters)
        self.stopping = trio.Event()
        self.listen = listen
        self.api = api
        self._started = now()
        self._version = version("ddms-server")
        self._store = store
        self._requests = requests
        self._registry = Registry(self.events)
        self._intake = Intake(store, settings.max_dump, self._on_dump)
        self._host = Host(self._intake, self._registry, self.counters, settings.stall_timeout)
        self._attachments = Attachments(self._host, nursery, self._serve)
        self._androids = Androids(self._host, self._registry, nursery, settings.adb)
        self._analyses = Analyses()
        self._dump_requests = 0
        nursery.start_soon(self._report_progress)

    @property
    def dumps_under_way(self) -> int:
        return max(self._dump_requests, len(self._intake.in_flight))

    def status(self) -> Status:
        return Status(
            version=self._version,
            pid=os.getpid(),
            time=self._started,
            listen=self.listen,
            api=self.api,
            data_dir=str(self.settings.data_dir),
            processes=len(self.processes()),
            receiving=self.dumps_under_way,
            attached=self._attachments.targets() + self._androids.targets(),
            counters=dict(self.counters),
        )

    def processes(self) -> list[Process]:
        return self._registry.processes()

    async def serve_agent(self, stream: trio.SocketStream, address: str) -> None:
        await self._serve(Peer(self._host, stream, address, ddm=self.settings.assume_ddm))

    async def attach(self, target: str, *, ddm: bool, keep_trying: bool) -> Process | None:
        self._refuse_if_stopping()
        runtime: Runtime | None
        if target.startswith(ADB):
            runtime = await self._androids.attach(AdbTarget.parse(target), keep_trying)
        else:
            address = address_of(target)
            runtime = await self._attachments.attach(address, ddm=ddm, keep_trying=keep_trying)
        return self._registry.process_of(runtime) if runtime else None

    def detach(self, target: str) -> None:
        try:
            runtime = self._registry.find(target)
        except NotFound:
            if self._stop_dialling(target):
                return
            raise
        if runtime.is_dumping:
            raise Busy(f"{target!r} is busy with a dump; detach when that has ended")
        self._stop_dialling(runtime.address)
        runtime.close("it was detached")

    async def heap(self, target: str) -> HeapFigures:
        return await self._on(target, lambda runtime: runtime.heap())

    async def collect(self, target: str) -> None:
        await self._on(target, lambda runtime: runtime.collect())

    async def dump(self, target: str, options: DumpOptions) -> Dump:
        """Return once the dump has begun. Cancelling withdraws it only while it awaits its turn."""
        queued = trio.CancelScope()
        try:
            start = partial(self._requests.start, self._dump, target, options, queued)
            transfer: Transfer = await self._apart(start)
        finally:
            queued.cancel()
        return transfer.dump

    async def import_dump(self, name: str, size: int | None, pieces: AsyncIterable[bytes]) -> Dump:
        self._refuse_if_stopping()
        transfer = await self._intake.begin(Origin(name, "import"), size, limited=False)
        return await transfer.fill_from(pieces)

    async def dumps(self) -> list[Dump]:
        return await trio.to_thread.run_sync(self._store.dumps)

    async def get_dump(self, dump_id: str, wait: float = 0) -> Dump:
        """Wait up to `wait` seconds for the dump to end, if it is being received here."""
        transfer = self._intake.in_flight.get(dump_id)
        if transfer and transfer.dump.state == "receiving":
            with trio.move_on_after(wait):
                await transfer.wait()
            return transfer.dump
        return await trio.to_thread.run_sync(self._store.get, dump_id)

    async def file_of(self, dump_id: str) -> Path:
        return await trio.to_thread.run_sync(self._store.file_of, dump_id)

    async def analyze(self, dump_id: str) -> dict[str, Any]:
        return await self._analyses.report(await self.file_of(dump_id))

    async def verify(self, dump_id: str) -> Verification:
        return await trio.to_thread.run_sync(self._store.verify, dump_id)

    async def remove(self, dump_id: str) -> Dump:
        dump = await trio.to_thread.run_sync(self._store.remove, dump_id)
        log.info("dump %s was removed", dump.id)
        self.events.publish("dump.removed", dump.to_json())
        return dump

    def _stop_dialling(self, target: str) -> bool:
        if target.startswith(ADB):
            return self._androids.detach(AdbTarget.parse(target))
        return target.startswith(JDWP) and self._attachments.detach(address_of(target))

    async def _serve(self, peer: Peer) -> str:
        reason = "the daemon closed the connection"
        try:
            reason = await peer.run()
        except Disconnected as error:
            reason = str(error)
        except Exception:  # a fault of ours must cost one connection, not the daemon
            log.exception("internal error while serving %s", peer.address)
            reason = "an internal error; see the daemon's log"
        finally:
            self._registry.remove(peer, reason)
        return reason

    @asynccontextmanager
    async def _reach(self, target: str) -> AsyncIterator[Runtime]:
        self._refuse_if_stopping()
        if target.startswith(JDWP):
            async with self._attachments.connected(address_of(target)) as peer:
                yield peer
        elif target.startswith(ADB):
            async with self._androids.reach(AdbTarget.parse(target)) as app:
                yield app
        else:
            yield self._registry.find(target)

    async def _on(self, target: str, request: Callable[[Runtime], Awaitable[T]]) -> T:
        async def run() -> T:
            async with self._reach(target) as runtime:
                return await request(runtime)

        return await self._apart(run)

    async def _dump(
        self,
        target: str,
        options: DumpOptions,
        queued: trio.CancelScope,
        task_status: trio.TaskStatus[Transfer],
    ) -> None:
        self._dump_requests += 1
        report = _Report(task_status)
        try:
            async with self._reach(target) as runtime:
                with queued:
                    queued.relative_deadline = FIRST_PASS_TIMEOUT
                    await runtime.dump_turn.acquire()
                if queued.cancelled_caught:
                    raise Busy(f"{target!r} is still busy with an earlier dump")
                try:
                    runtime.dump_asked_at = trio.current_time()
                    await runtime.dump(options, report)
                finally:
                    runtime.dump_turn.release()
        except Exception:
            if not report.is_made:
                raise
            # Nobody waits for it any more, and a fault of ours must not end the daemon.
            log.exception("internal error in a dump of %s", target)
        finally:
            self._dump_requests -= 1

    async def _apart(self, work: Callable[[], Awaitable[T]]) -> T:
        result: outcome.Outcome[T] = outcome.Error(DaemonUnavailable("the daemon stopped"))
        done = trio.Event()

        async def run() -> None:
            nonlocal result
            try:
                result = outcome.Value(await work())
            except Exception as error:
                result = outcome.Error(error)
            finally:
                done.set()

        self._refuse_if_stopping()
        self._requests.start_soon(run)
        await done.wait()
        return result.unwrap()

    def _refuse_if_stopping(self) -> None:
        if self.stopping.is_set():
            raise DaemonUnavailable("the daemon is stopping")

    def _on_dump(self, dump: Dump) -> None:
        about = f"dump {dump.id} of {dump.process[:80]}"
        if dump.state == "receiving":
            size = "" if dump.announced_bytes is None else f": {format_size(dump.announced_bytes)}"
            log.info("%s began%s", about, size)
            self.events.publish("dump.started", dump.to_json())
            return
        size = format_size(dump.received_bytes)
        if dump.state == "complete":
            log.info("%s is complete: %s in %.2f s, at %s", about, size, dump.seconds, dump.path)
        else:
            log.warning("%s is %s, with %s kept: %s", about, dump.state, size, dump.error)
        self.events.publish("dump.ended", dump.to_json())

    async def _report_progress(self) -> None:
        while True:
            await trio.sleep(PROGRESS_PAUSE)
            for transfer in self._intake.in_flight.values():
                if transfer.dump.state == "receiving":
                    self.events.publish("dump.progress", transfer.dump.to_json())
