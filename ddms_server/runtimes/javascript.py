"""Heap figures, collections and snapshots from a runtime that speaks the DevTools protocol.

Each of Node's worker threads has a heap of its own, and all of these cover every one.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

import trio

from ddms_server.link.devtools import MAIN_THREAD, DevTools, Message, Thread, ThreadEnded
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
TURNS_WITHIN = 0.5  # an event loop that takes longer is taken to be busy
SNAPSHOT_TIMEOUT = 1800.0  # V8 is silent for about a minute for each GB of snapshot

_PAGE_LIMIT = "performance.memory.jsHeapSizeLimit"


class JavaScriptSession:
    """Make it with `open`. `about_node` is empty for any other runtime."""

    def __init__(self, runtime: Runtime, link: DevTools) -> None:
        self.link = link
        self.about_node: dict[str, Any] = {}
        self._runtime = runtime
        self._limits: dict[Thread, int | None] = {}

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
        heaps = list((await self._heaps()).values())
        figures = HeapFigures(
            time=now(),
            max_bytes=node_heaps.joint_limit(heaps),
            size_bytes=sum(each.size for each in heaps) or None,
            allocated_bytes=sum(each.used for each in heaps) or None,
            objects=None,
        )
        return self._runtime.measured(figures)

    async def collect(self) -> None:
        for thread in await self.link.threads():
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

    async def _heaps(self) -> dict[Thread, HeapUse]:
        heaps = {}
        for thread in await self.link.threads():
            with suppress(ThreadEnded):
                usage = await self.link.call("Runtime.getHeapUsage", thread=thread)
                used, size = (size_from(usage.get(key)) or 0 for key in ("usedSize", "totalSize"))
                heaps[thread] = HeapUse(used, size, await self._limit_of(thread))
        self._limits = {thread: heap.limit for thread, heap in heaps.items()}
        return heaps

    async def _limit_of(self, thread: Thread) -> int | None:
        if known := self._limits.get(thread):
            return known
        expression = node_heaps.LIMIT if self.about_node else _PAGE_LIMIT
        return size_from(await self.link.evaluate(expression, thread))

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
        used = sum(heap.used for heap in (await self._heaps()).values())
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
        cost = 0
        for thread, heap in (await self._heaps()).items():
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
        for worker in workers:
            yield worker_heaps.worker_opening(worker.id)
            is_whole = False
            with suppress(ThreadEnded):
                async with aclosing(self._snapshot(worker)) as chunks:
                    async for chunk in chunks:
                        yield worker_heaps.quoted(chunk)
                is_whole = True
            yield worker_heaps.worker_closing(is_whole)
        yield worker_heaps.CLOSING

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


def size_from(value: object) -> int | None:
    """Return a figure that the runtime gave, if it is one."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else None


async def _explain_cut(pause: Pause, cut: str) -> str:
    return DISK_TOO_SLOW if pause.was_cut_short else cut


async def _next_in_time(messages: AsyncGenerator[Message]) -> Message | None:
    with trio.move_on_after(SNAPSHOT_TIMEOUT):
        return await anext(messages, None)
    raise TimedOut(f"the runtime sent nothing for {SNAPSHOT_TIMEOUT:g} s")
