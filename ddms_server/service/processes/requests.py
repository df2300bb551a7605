"""Requests to processes. They run where no caller can cancel them halfway."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

import outcome
import trio

from ddms_server.model.errors import Busy, DaemonUnavailable, DdmsError
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.targets import LONGEST_NAME
from ddms_server.model.values import DumpOptions, HeapFigures
from ddms_server.runtimes.runtime import FIRST_PASS_TIMEOUT, RequestedDump, Runtime
from ddms_server.runtimes.watch import Watch
from ddms_server.service.processes.registry import Registry
from ddms_server.service.telemetry.journal import Journal
from ddms_server.store.intake import Transfer
from ddms_server.timeline.layout import microseconds

Reach = Callable[[str], AbstractAsyncContextManager[Runtime]]

log = logging.getLogger(__name__)


class _Answer:
    """The first result or error of a request, for a caller that may have left."""

    def __init__(self) -> None:
        self.given = trio.Event()
        self._outcome: outcome.Outcome[Any] = outcome.Error(DaemonUnavailable("the daemon stopped"))

    def started(self, value: Any = None) -> None:
        self.settle(outcome.Value(value))

    def settle(self, result: outcome.Outcome[Any]) -> None:
        if not self.given.is_set():
            self._outcome = result
            self.given.set()

    async def wait(self) -> Any:
        await self.given.wait()
        return self._outcome.unwrap()


class Requests:
    def __init__(
        self, reach: Reach, registry: Registry, journal: Journal, nursery: trio.Nursery
    ) -> None:
        self.open_dumps = 0
        self._reach = reach
        self._registry = registry
        self._journal = journal
        self._nursery = nursery
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    async def heap(self, target: str) -> HeapFigures:
        """Return the process's figures, with its memory divided anew."""

        async def measure(runtime: Runtime, _: _Answer) -> HeapFigures:
            figures = replace(await runtime.heap(), runtime=runtime.identity.runtime)
            is_dumping = (entry := self._registry.listed(runtime)) and entry.is_dumping
            account = None if is_dumping else await runtime.account()
            return figures.with_account(account) if account else figures

        figures: HeapFigures = await self._run(target, measure)
        return figures

    async def sample(self, target: str) -> HeapFigures:
        """Return the process's figures, with the parts that were last found."""
        figures: HeapFigures = await self._run(target, lambda runtime, _: runtime.heap())
        return figures

    async def collect(self, target: str) -> None:
        async def collect(runtime: Runtime, _: _Answer) -> None:
            process, began = self._registry.entry_of(runtime).process, microseconds()
            await runtime.collect()
            self._journal.collected(process, began)

        await self._run(target, collect)

    async def reset(self, target: str) -> None:
        await self._run(target, lambda runtime, _: runtime.reset())

    async def watch_holders(
        self, target: str, probes: list[Probe], watch: Watch
    ) -> list[Sightings]:
        """Return what was seen of each probe's holder, once the watch has ended."""
        seen: list[Sightings] = await self._run(
            target, lambda runtime, _: runtime.watch_holders(probes, watch)
        )
        return seen

    async def dump(self, target: str, options: DumpOptions) -> Transfer:
        """Return once the dump has begun. Cancelling withdraws it only while it awaits its turn."""
        queued = trio.CancelScope(relative_deadline=FIRST_PASS_TIMEOUT)

        async def dump(runtime: Runtime, answer: _Answer) -> None:
            turn = self._registry.entry_of(runtime).dump_turn
            self.open_dumps += 1
            try:
                with queued:
                    await turn.acquire()
                if queued.cancelled_caught:
                    raise Busy(f"{target!r} is still busy with an earlier dump")
                try:
                    await runtime.dump(RequestedDump(options, trio.current_time()), answer)
                except DdmsError as error:
                    who = runtime.identity.name[:LONGEST_NAME]
                    log.warning("%s could not be dumped: %s", who, error)
                    raise
                finally:
                    turn.release()
            finally:
                self.open_dumps -= 1

        try:
            transfer: Transfer = await self._run(target, dump)
        finally:
            queued.cancel()
        return transfer

    async def _run(self, target: str, request: Callable[[Runtime, _Answer], Awaitable[Any]]) -> Any:
        answer = _Answer()

        async def run() -> None:
            try:
                async with self._reach(target) as runtime:
                    result = await request(runtime, answer)
                answer.started(result)
            except Exception as error:
                if answer.given.is_set():  # a fault of ours must not end the daemon
                    log.exception("internal error in a dump of %s", target)
                answer.settle(outcome.Error(error))
            finally:
                answer.given.set()

        if self._is_closed:
            raise DaemonUnavailable("the daemon is stopping")
        self._nursery.start_soon(run)
        return await answer.wait()
