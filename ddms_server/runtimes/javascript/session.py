"""Heap figures, collections and snapshots from a runtime that speaks the DevTools protocol."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

import trio

from ddms_server.link.devtools import (
    MAIN_THREAD,
    DevTools,
    Message,
    NodeThread,
    ThreadEnded,
)
from ddms_server.link.pause import DISK_TOO_SLOW, Pause, bounded_pause
from ddms_server.link.senders import SocketSender
from ddms_server.local.accounting.survey import Survey
from ddms_server.model.errors import Disconnected, NotSupported, RuntimeFailed, TimedOut
from ddms_server.model.probes import NodeProbe, Probe, probes_as
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.sightings import Sightings
from ddms_server.model.text import format_size
from ddms_server.model.values import HeapFigures
from ddms_server.runtimes.javascript import expressions
from ddms_server.runtimes.javascript.heaps import Heaps, size_from
from ddms_server.runtimes.javascript.parts import NodeParts
from ddms_server.runtimes.javascript.watching import watch_node
from ddms_server.runtimes.process_facts import facts_after_collection, facts_now
from ddms_server.runtimes.runtime import COLLECT_TIMEOUT, RequestedDump, Runtime
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer
from protocol import trailer, worker_heaps

IDLE_READ = 0.02  # a call waits at most this long for its turn
IDLE_PAUSE = 0.2
SAMPLE_TIMEOUT = 2.0  # for a worker, after which it is taken to be blocked
TURNS_WITHIN = 0.5  # an event loop that takes longer is taken to be busy
SNAPSHOT_TIMEOUT = 1800.0  # V8 is silent for about a minute for each GB of snapshot


class JavaScriptSession:
    """Make it with `open`. `about_node` is empty for any other runtime."""

    def __init__(self, runtime: Runtime, link: DevTools, about_node: dict[str, Any]) -> None:
        self.link = link
        self.about_node = about_node
        self._runtime = runtime
        self._heaps = Heaps(link, is_node=bool(about_node))
        self.parts = NodeParts(link, self._heaps)

    @classmethod
    async def open(cls, runtime: Runtime, link: DevTools) -> "JavaScriptSession":
        """The link is closed if this fails."""
        try:
            if is_node := isinstance(about := await link.evaluate(expressions.ABOUT), dict):
                await link.follow_node()
        except BaseException:
            link.close("it could not be opened")
            raise
        return cls(runtime, link, about if is_node else {})

    async def serve(self) -> str:
        """Return when the connection has ended, and say why."""
        with self._runtime.host.watchdog.guarding(self.link.stream.socket):
            try:
                while True:
                    await self.link.read_for(IDLE_READ)
                    await trio.sleep(IDLE_PAUSE)
            except Disconnected as error:
                return str(error)

    async def heap(self) -> HeapFigures:
        """Return the figures of all heaps. A blocked worker counts as it was last seen."""
        with self._runtime.meter.answering():
            await self._heaps.measure()
        if unseen := self._heaps.never_seen:
            raise TimedOut(f"{_is_blocked(min(unseen))}; try again when that has ended")
        return self._runtime.measured(self._heaps.figures())

    async def ping(self) -> None:
        await self.link.call("Runtime.getHeapUsage")

    async def sample(self) -> None:
        """Do as `heap` does, but let no blocked worker hide the other heaps from a rule."""
        with self._runtime.meter.answering():
            await self._heaps.measure(SAMPLE_TIMEOUT)
        self._runtime.measured(self._heaps.figures())

    async def refine(self, survey: Survey) -> None:
        with self._runtime.meter.answering():
            await self.parts.refine(survey)

    async def collect(self) -> None:
        await self._heaps.measure()
        for thread in self._heaps.answering:
            with suppress(ThreadEnded):
                if await self._is_busy(thread):
                    await self.link.evaluate(expressions.COLLECT, thread, COLLECT_TIMEOUT)
                else:
                    await self.link.call("HeapProfiler.collectGarbage", thread, COLLECT_TIMEOUT)

    async def dump(
        self,
        request: RequestedDump,
        task_status: trio.TaskStatus[Transfer],
        memory_left: Callable[[], int | None] | None = None,
    ) -> None:
        """Without `memory_left`, a Node is asked how much it has."""
        await self._heaps.measure()
        if self.about_node and not request.options.risk_oom_kill:
            await self._check_room(memory_left)
        facts = await facts_now(self._runtime) if self.about_node else None
        if (
            facts and facts.account and not request.options.rule
        ):  # a rule's may have no time to lose
            facts = await self._collected(facts)
        # What we do not read piles up in the program, and may keep it from exiting.
        sender = SocketSender(self.link.stream.socket)
        async with bounded_pause(sender, self._runtime.address) as pause:
            with pause.on_disk():
                dump = await self._runtime.begin_dump(request, "inspector", None, gc=True)
            task_status.started(dump.transfer)
            async with (
                aclosing(self._all_snapshots(facts)) as pieces,
                aclosing(pause.timed(pieces)) as timed_pieces,
            ):
                dump.explain = partial(_explain_cut, pause)
                await dump.fill_from(timed_pieces)

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        if not self.about_node:
            raise NotSupported("of JavaScript's runtimes, only Node can be watched")
        is_tracking = bool(self.about_node.get("isTracking"))
        holders = probes_as(NodeProbe, probes)
        return await watch_node(self.link, holders, watch, is_tracking=is_tracking)

    async def _collected(self, facts: ProcessFacts) -> ProcessFacts:
        """Collect garbage, and return the facts with a new account.

        A snapshot collects too, but it also takes memory for itself, which blurs a later account.
        """
        with suppress(RuntimeFailed):
            await self.collect()
        return await facts_after_collection(self._runtime, facts)

    async def _is_busy(self, thread: NodeThread) -> bool:
        """Return whether it is a Node's, and does not come to its event loop.

        V8 leaves a collection to that loop, and from Node 22 a snapshot too.
        """
        next_turn = {"expression": expressions.NEXT_TURN, "awaitPromise": True}
        try:
            if self.about_node:
                await self.link.call("Runtime.evaluate", thread, TURNS_WITHIN, **next_turn)
        except TimedOut:
            return True
        return False

    async def _check_room(self, memory_left: Callable[[], int | None] | None) -> None:
        if memory_left:
            left = memory_left()
        else:
            left = size_from(await self.link.evaluate(expressions.MEMORY_LEFT))
        if left is None or self._heaps.most_snapshot_cost() <= left:
            return
        await self.collect()
        await self._heaps.measure()
        if (needed := await self._heaps.snapshot_cost()) > left:
            raise RuntimeFailed(
                f"a snapshot may take {format_size(needed)} more memory, and the program can have "
                f"{format_size(left)}, so it could be killed; raise its limit, dump it earlier, "
                "or use `ddms dump --risk-oom-kill`"
            )

    async def _all_snapshots(self, facts: ProcessFacts | None) -> AsyncGenerator[bytes]:
        """Yield V8's own file, with more keys at its end for the workers' heaps and the facts."""
        last_piece = b""
        async with aclosing(self._snapshot(MAIN_THREAD)) as chunks:
            async for chunk in chunks:
                yield last_piece
                last_piece = chunk.encode(errors="replace")
        workers = (await self.link.threads())[1:]
        if not (workers or facts):
            yield last_piece
            return
        yield last_piece.rstrip().removesuffix(b"}")
        blocked = self._heaps.blocked & set(workers)
        if workers:
            async with aclosing(self._worker_snapshots(workers, blocked)) as pieces:
                async for piece in pieces:
                    yield piece
        if facts and not facts.uncollected:
            facts = await facts_after_collection(self._runtime, facts)
        yield trailer.snapshot_ending(facts.to_text()) if facts else b"}"
        if blocked:  # the file can be read, and the dump is `partial`
            raise TimedOut(f"{_is_blocked(min(blocked))}, so its heap is left out")

    async def _worker_snapshots(
        self, workers: list[NodeThread], blocked: set[NodeThread]
    ) -> AsyncGenerator[bytes]:
        """Yield the key that `protocol.worker_heaps` describes, and its value."""
        yield worker_heaps.OPENING
        for worker in workers:
            yield worker_heaps.worker_opening(worker.id)
            state: worker_heaps.State = "blocked" if worker in blocked else "ended"
            if worker not in blocked:
                with suppress(ThreadEnded):
                    async with aclosing(self._snapshot(worker)) as chunks:
                        async for chunk in chunks:
                            yield worker_heaps.quoted(chunk)
                    state = "whole"
            yield worker_heaps.worker_closing(state)
        yield worker_heaps.CLOSING

    async def _snapshot(self, thread: NodeThread) -> AsyncGenerator[str]:
        method, is_tracking = "HeapProfiler.takeHeapSnapshot", self.about_node.get("isTracking")
        if not is_tracking and await self._is_busy(thread):
            method = "HeapProfiler.stopTrackingHeapObjects"  # which makes a snapshot at once
        # Reports of progress would cost V8 another pass over the heap.
        messages = self.link.events_of(method, thread, reportProgress=False)
        async with aclosing(messages):
            while message := await _next_in_time(messages):
                match message:
                    case {
                        "method": "HeapProfiler.addHeapSnapshotChunk",
                        "params": {"chunk": str(chunk)},
                    }:
                        yield chunk
        # That frees V8's id for every object, but would also end the tracking of allocations.
        if not is_tracking:
            await self.link.tell("HeapProfiler.disable", thread)


def _is_blocked(worker: NodeThread) -> str:
    return f"its worker thread {worker.id} is blocked in a call"


async def _explain_cut(pause: Pause, cut: str) -> str:
    return DISK_TOO_SLOW if pause.was_cut_short else cut


async def _next_in_time(messages: AsyncGenerator[Message]) -> Message | None:
    with trio.move_on_after(SNAPSHOT_TIMEOUT):
        return await anext(messages, None)
    raise TimedOut(f"the runtime sent nothing for {SNAPSHOT_TIMEOUT:g} s")
