"""Requests to processes. They run where no caller can cancel them halfway."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

import outcome
import trio

from ddms_server.model.errors import Busy, DaemonUnavailable, DdmsError, TimedOut
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.targets import LONGEST_NAME
from ddms_server.model.values import DumpOptions, HeapFigures
from ddms_server.runtimes.runtime import FIRST_PASS_TIMEOUT, RequestedDump, Runtime
from ddms_server.runtimes.watch import Watch
from ddms_server.service.processes.registry import Entry, Registry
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
        """Return once the dump has begun. Cancelling withdraws it, until the process is asked."""
        waiting = trio.CancelScope(relative_deadline=FIRST_PASS_TIMEOUT)

        async def dump(runtime: Runtime, answer: _Answer) -> None:
            entry = self._registry.entry_of(runtime)
            self.open_dumps += 1
            try:
                async with _turn_to_dump(entry, target, waiting):
                    await _ask_for_dump(entry, options, answer)
            finally:
                self.open_dumps -= 1

        try:
            transfer: Transfer = await self._run(target, dump)
        finally:
            waiting.cancel()
        return transfer

    def withdraw_dumps(self, target: str) -> None:
        """Cancel the dumps that wait for a process. Raises `Busy` if it is too late."""
        entry = self._registry.entry_of(self._registry.find(target))
        if entry.is_dumping and not entry.is_dump_waiting:
            raise Busy("the program has begun its dump, which can no longer be cancelled")
        for waiting in entry.waiting_dumps:
            waiting.cancel()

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


@asynccontextmanager
async def _turn_to_dump(
    entry: Entry, target: str, waiting: trio.CancelScope
) -> AsyncIterator[None]:
    """Wait for earlier dumps and then for a sign of life, and keep the turn for the block.

    A stopped program is so left no request, which it would carry out whenever it is continued.
    """
    async with AsyncExitStack() as turn:
        has_turn = False
        entry.waiting_dumps.add(waiting)
        try:
            with waiting:
                await turn.enter_async_context(entry.dump_turn)
                has_turn = True
                if await entry.runtime.ping():
                    entry.answered_at = trio.current_time()
        finally:
            entry.waiting_dumps.remove(waiting)
        if not waiting.cancel_called:
            yield
        elif trio.current_time() < waiting.deadline:
            raise DdmsError("the request was cancelled before the dump began")
        elif has_turn:
            raise TimedOut(f"no answer within {FIRST_PASS_TIMEOUT:g} s; it may be stopped or hung")
        else:
            raise Busy(f"{target!r} is still busy with an earlier dump")


async def _ask_for_dump(entry: Entry, options: DumpOptions, answer: _Answer) -> None:
    entry.dump_asked_at = now = trio.current_time()
    try:
        await entry.runtime.dump(RequestedDump(options, now), answer)
        entry.answered_at = trio.current_time()
    except DdmsError as error:
        who = entry.runtime.identity.name[:LONGEST_NAME]
        log.warning("%s could not be dumped: %s", who, error)
        raise
    finally:
        entry.dump_asked_at = None
