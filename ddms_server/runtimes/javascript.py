"""Heap figures, collections and snapshots from a runtime that speaks the DevTools protocol.

Each of Node's worker threads has a heap of its own, and all of these cover every one.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

import trio

from ddms_server.link.devtools import (
    CALL_TIMEOUT,
    MAIN_THREAD,
    DevTools,
    Message,
    Thread,
    ThreadEnded,
)
from ddms_server.link.pause import DISK_TOO_SLOW, Pause, bounded_pause
from ddms_server.link.senders import SocketSender
from ddms_server.model.errors import Disconnected, RuntimeFailed, TimedOut
from ddms_server.model.text import format_size
from ddms_server.model.values import HeapFigures, now
from ddms_server.runtimes import node_heaps
from ddms_server.runtimes.base import COLLECT_TIMEOUT, DumpRequest, Runtime
from ddms_server.runtimes.node_heaps import HeapUse
from ddms_server.store.intake import Transfer
from protocol import worker_heaps

IDLE_READ = 0.02  # a call waits at most this long for its turn
IDLE_PAUSE = 0.2
SAMPLE_TIMEOUT = 2.0  # for a worker, after which it is taken to be blocked
STILL_BLOCKED_AFTER = 0.2
TURNS_WITHIN = 0.5  # an event loop that takes longer is taken to be busy
SNAPSHOT_TIMEOUT = 1800.0  # V8 is silent for about a minute for each GB of snapshot

_PAGE_LIMIT = "performance.memory.jsHeapSizeLimit"


class JavaScriptSession:
    """Make it with `open`. `about_node` is empty for any other runtime."""

    def __init__(self, runtime: Runtime, link: DevTools) -> None:
        self.link = link
        self.about_node: dict[str, Any] = {}
        self._runtime = runtime
        self._last_seen: dict[Thread, HeapUse] = {}
        self._blocked: set[Thread] = set()  # workers that did not answer when last asked

    @classmethod
    async def open(cls, runtime: Runtime, link: DevTools) -> "JavaScriptSession":
        """The link is closed if this fails."""
        session = cls(runtime, link)
        try:
            if isinstance(about := await link.evaluate(node_heaps.ABOUT), dict):
                session.about_node = about
                await link.follow_node()
        except BaseException:
            link.close("it could not be opened")
            raise
        return session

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
        """A worker that is blocked in a call counts as it was last seen."""
        await self._measure(CALL_TIMEOUT)
        if unseen := self._blocked - self._last_seen.keys():
            raise TimedOut(f"{_is_blocked(min(unseen))}; try again when that has ended")
        return self._figures()

    async def sample(self) -> None:
        """Do as `heap` does, but let no blocked worker hide the other heaps from a rule."""
        await self._measure(SAMPLE_TIMEOUT)
        self._figures()

    async def collect(self) -> None:
        await self._measure(CALL_TIMEOUT)
        for thread in self._answering():
            with suppress(ThreadEnded):
                if await self._is_busy(thread):
                    await self.link.evaluate(node_heaps.COLLECT, thread, COLLECT_TIMEOUT)
                else:
                    await self.link.call("HeapProfiler.collectGarbage", thread, COLLECT_TIMEOUT)

    async def dump(
        self,
        request: DumpRequest,
        task_status: trio.TaskStatus[Transfer],
        memory_left: Callable[[], int | None] | None = None,
    ) -> None:
        """Without `memory_left`, a Node is asked how much it has."""
        await self._measure(CALL_TIMEOUT)
        if self.about_node and not request.options.risk_oom_kill:
            left = (
                memory_left() if memory_left else await self.link.evaluate(node_heaps.MEMORY_LEFT)
            )
            await self._check_room(size_from(left))
        # What we do not read piles up in the program, and may keep it from exiting.
        async with bounded_pause(
            SocketSender(self.link.stream.socket), self._runtime.address
        ) as pause:
            with pause.on_disk():
                dump = await self._runtime.begin_dump(request, "inspector", None, gc=True)
            task_status.started(dump.transfer)
            async with (
                aclosing(self._all_snapshots()) as pieces,
                aclosing(pause.timed(pieces)) as timed_pieces,
            ):
                dump.explain = partial(_explain_cut, pause)
                await dump.fill_from(timed_pieces)

    def _figures(self) -> HeapFigures:
        heaps = list(self._last_seen.values())
        figures = HeapFigures(
            time=now(),
            max_bytes=node_heaps.joint_limit(heaps),
            size_bytes=sum(each.size for each in heaps) or None,
            allocated_bytes=sum(each.used for each in heaps) or None,
            objects=None,
        )
        return self._runtime.measured(figures)

    async def _measure(self, worker_timeout: float) -> None:
        """Bring `_last_seen` and `_blocked` up to date."""
        seen, blocked = {MAIN_THREAD: await self._heap_of(MAIN_THREAD, CALL_TIMEOUT)}, set()
        for worker in (await self.link.threads())[1:]:
            timeout = STILL_BLOCKED_AFTER if worker in self._blocked else worker_timeout
            try:
                seen[worker] = await self._heap_of(worker, timeout)
            except ThreadEnded:
                pass
            except TimedOut:
                blocked.add(worker)
        earlier = {worker: self._last_seen[worker] for worker in blocked & self._last_seen.keys()}
        self._last_seen, self._blocked = seen | earlier, blocked

    def _answering(self) -> dict[Thread, HeapUse]:
        return {
            thread: use for thread, use in self._last_seen.items() if thread not in self._blocked
        }

    async def _heap_of(self, thread: Thread, timeout: float) -> HeapUse:
        usage = await self.link.call("Runtime.getHeapUsage", thread, timeout)
        used, size = (size_from(usage.get(key)) or 0 for key in ("usedSize", "totalSize"))
        if (earlier := self._last_seen.get(thread)) and earlier.limit:
            return HeapUse(used, size, earlier.limit)
        expression = node_heaps.LIMIT if self.about_node else _PAGE_LIMIT
        return HeapUse(used, size, size_from(await self.link.evaluate(expression, thread)))

    async def _is_busy(self, thread: Thread) -> bool:
        """Return whether it is a Node's, and does not come to its event loop.

        V8 leaves a collection to that loop, and from Node 22 a snapshot too.
        """
        probe = {"expression": node_heaps.NEXT_TURN, "awaitPromise": True}
        try:
            if self.about_node:
                await self.link.call("Runtime.evaluate", thread, TURNS_WITHIN, **probe)
        except TimedOut:
            return True
        return False

    async def _check_room(self, left: int | None) -> None:
        used = sum(heap.used for heap in self._last_seen.values())
        if left is None or node_heaps.snapshot_cost(used, large=0) <= left:
            return
        await self.collect()
        if (needed := await self._snapshot_cost()) > left:
            raise RuntimeFailed(
                f"a snapshot may take {format_size(needed)} more memory, and the program can have "
                f"{format_size(left)}, so it could be killed; raise its limit, dump it earlier, "
                "or use `ddms dump --risk-oom-kill`"
            )

    async def _snapshot_cost(self) -> int:
        """The costs add up, since each thread's allocator keeps what its snapshot has freed."""
        await self._measure(CALL_TIMEOUT)
        cost = 0
        for thread, heap in self._answering().items():
            with suppress(ThreadEnded):
                large = size_from(await self.link.evaluate(node_heaps.LARGE_BYTES, thread))
                cost += node_heaps.snapshot_cost(heap.used, large or 0)
        return cost

    async def _all_snapshots(self) -> AsyncGenerator[bytes]:
        """Yield the file that `protocol.worker_heaps` describes, or with no workers V8's own."""
        last_piece = b""
        async with aclosing(self._snapshot(MAIN_THREAD)) as chunks:
            async for chunk in chunks:
                yield last_piece
                last_piece = chunk.encode(errors="replace")
        if not (workers := (await self.link.threads())[1:]):
            yield last_piece
            return
        yield last_piece.rstrip().removesuffix(b"}") + worker_heaps.OPENING
        blocked = sorted(self._blocked & set(workers))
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
        if blocked:  # the file can be read, and the dump is `partial`
            raise TimedOut(f"{_is_blocked(blocked[0])}, so its heap is left out")

    async def _snapshot(self, thread: Thread) -> AsyncGenerator[str]:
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


def _is_blocked(worker: Thread) -> str:
    return f"its worker thread {worker.id} is blocked in a call"


def size_from(value: object) -> int | None:
    """Return a figure that the runtime gave, if it is one."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else None


async def _explain_cut(pause: Pause, cut: str) -> str:
    return DISK_TOO_SLOW if pause.was_cut_short else cut


async def _next_in_time(messages: AsyncGenerator[Message]) -> Message | None:
    with trio.move_on_after(SNAPSHOT_TIMEOUT):
        return await anext(messages, None)
    raise TimedOut(f"the runtime sent nothing for {SNAPSHOT_TIMEOUT:g} s")
