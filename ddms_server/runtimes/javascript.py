"""Heap figures, collections and snapshots from a runtime that speaks the DevTools protocol."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

import trio

from ddms_server.link import devtools, sockets
from ddms_server.link.devtools import DevTools, Message, Page
from ddms_server.model.errors import (
    Disconnected,
    InvalidRequest,
    NotFound,
    RuntimeFailed,
    TimedOut,
)
from ddms_server.model.targets import LONGEST_NAME, MOST_NAMED, InspectTarget
from ddms_server.model.text import format_size
from ddms_server.model.values import HeapFigures, now
from ddms_server.runtimes.base import (
    COLLECT_TIMEOUT,
    DumpRequest,
    Host,
    Runtime,
)
from ddms_server.runtimes.held import HeldRuntime
from ddms_server.store.intake import Transfer

IDLE_READ = 0.02  # a call waits at most this long for its turn
IDLE_PAUSE = 0.2
SNAPSHOT_TIMEOUT = 1800.0  # V8 is silent for about a minute for each GB of snapshot

# What V8 takes to make a snapshot, for each byte of small objects and of large ones.
COST_OF_SMALL, COST_OF_LARGE = 18, 2

_ABOUT_NODE = """({
  pid: process.pid, script: process.argv[1], version: process.version,
  limit: require("v8").getHeapStatistics().heap_size_limit,
})"""
_PAGE_LIMIT = "performance.memory.jsHeapSizeLimit"
_LARGE_BYTES = """require("v8").getHeapSpaceStatistics()
  .reduce((sum, space) => sum + space.space_name.includes("large") * space.space_used_size, 0)"""
_MEMORY_LEFT = "process.availableMemory ? process.availableMemory() : require('os').freemem()"


class JavaScriptSession:
    """Make it with `open`. `about_node` is empty for any other runtime."""

    def __init__(self, runtime: Runtime, link: DevTools) -> None:
        self.link = link
        self.about_node: dict[str, Any] = {}
        self._runtime = runtime
        self._limit: int | None = None

    @classmethod
    async def open(cls, runtime: Runtime, dial: devtools.Dial, path: str) -> "JavaScriptSession":
        session = cls(runtime, await DevTools.open(dial, path))
        try:
            if isinstance(about := await session.evaluate(_ABOUT_NODE), dict):
                session.about_node, session._limit = about, _size(about.get("limit"))
                await session.link.tell("NodeRuntime.notifyWhenWaitingForDisconnect", enabled=True)
            else:
                session._limit = _size(await session.evaluate(_PAGE_LIMIT))
        except BaseException:
            session.link.close("it could not be opened")
            raise
        return session

    async def evaluate(self, expression: str) -> Any:
        """Its value, or None if the runtime cannot evaluate it."""
        with suppress(RuntimeFailed):
            answer = await self.link.call(
                "Runtime.evaluate",
                expression=expression,
                includeCommandLineAPI=True,  # for `require`
                returnByValue=True,
                silent=True,
            )
            if "exceptionDetails" not in answer and isinstance(answer.get("result"), dict):
                return answer["result"].get("value")
        return None

    async def serve(self) -> str:
        """Return when the connection has ended, and say why. Node cannot exit while it lasts."""
        with self._runtime.host.watchdog.guarding(self.link.stream.socket):
            try:
                while True:
                    await self.link.read_for(IDLE_READ)
                    await trio.sleep(IDLE_PAUSE)
            except Disconnected as error:
                return str(error)

    async def heap(self) -> HeapFigures:
        usage = await self.link.call("Runtime.getHeapUsage")
        figures = HeapFigures(
            time=now(),
            max_bytes=self._limit,
            size_bytes=_size(usage.get("totalSize")),
            allocated_bytes=_size(usage.get("usedSize")),
            objects=None,
        )
        return self._runtime.measured(figures)

    async def collect(self) -> None:
        await self.link.call("HeapProfiler.collectGarbage", timeout=COLLECT_TIMEOUT)

    async def dump(
        self,
        request: DumpRequest,
        task_status: trio.TaskStatus[Transfer],
        memory_left: Callable[[], int | None] | None = None,
    ) -> None:
        """Without `memory_left`, a Node is asked how much it has."""
        if self.about_node and not request.options.risk_oom_kill:
            left = memory_left() if memory_left else _size(await self.evaluate(_MEMORY_LEFT))
            await self._check_room(left)
        dump = await self._runtime.begin_dump(request, "inspector", None, gc=True)
        task_status.started(dump.transfer)
        async with aclosing(self._snapshot()) as pieces:
            await dump.fill_from(pieces)

    async def _check_room(self, left: int | None) -> None:
        if left is None or await self._snapshot_cost() <= left:
            return
        await self.collect()
        if (needed := await self._snapshot_cost()) > left:
            raise RuntimeFailed(
                f"a snapshot may take {format_size(needed)} more memory, and the program can have "
                f"{format_size(left)}, so it could be killed; raise its limit, dump it earlier, "
                "or use `ddms dump --risk-oom-kill`"
            )

    async def _snapshot_cost(self) -> int:
        used = (await self.heap()).allocated_bytes or 0
        large = min(_size(await self.evaluate(_LARGE_BYTES)) or 0, used)
        return (used - large) * COST_OF_SMALL + large * COST_OF_LARGE

    async def _snapshot(self) -> AsyncGenerator[bytes]:
        # Reports of progress would cost V8 another pass over the heap.
        messages = self.link.events_of("HeapProfiler.takeHeapSnapshot", reportProgress=False)
        async with aclosing(messages):
            while message := await _next_in_time(messages):
                match message:
                    case {
                        "method": "HeapProfiler.addHeapSnapshotChunk",
                        "params": {"chunk": str(chunk)},
                    }:
                        yield chunk.encode(errors="replace")
        await self.link.tell("HeapProfiler.disable")  # or V8 keeps an id for every object


class InspectedRuntime(HeldRuntime):
    """Whatever listens at a DevTools endpoint. The endpoint is its owner's, and stays open."""

    counts_garbage = True

    def __init__(self, host: Host, target: InspectTarget) -> None:
        super().__init__(host, str(target))
        self._target = target
        self._link: DevTools | None = None

    async def open(self) -> None:
        dial = partial(sockets.dial, self._target.address)
        pages = await devtools.list_pages(dial)
        page = Page("", "", "", "", "/") if pages is None else _choose(pages, self._target)
        try:
            self._session = await JavaScriptSession.open(self, dial, page.path)
        except Disconnected as error:
            raise Disconnected(f"{self._target}: {error}") from None
        self._link = self._session.link
        if node := self._session.about_node:
            name = PureWindowsPath(str(node.get("script") or "node")).name  # both kinds of slash
            vm = f"Node {node.get('version')}"
            self.identify(name=name, runtime="node", vm=vm, pid=_size(node.get("pid")))
        else:
            self.identify(name=page.title or str(self._target.address), vm="DevTools")

    async def hold(self) -> str:
        return await self._session.serve()

    async def release(self) -> None:
        if self._link:
            self._link.close("it was let go")

    async def heap(self) -> HeapFigures:
        return await self._session.heap()

    async def collect(self) -> None:
        await self._session.collect()

    async def dump(self, request: DumpRequest, task_status: trio.TaskStatus[Transfer]) -> None:
        await self._session.dump(request, task_status)


def _choose(pages: list[Page], target: InspectTarget) -> Page:
    if wanted := target.page:
        found = [page for page in pages if page.id == wanted]
        found = found or [page for page in pages if wanted in page.title or wanted in page.url]
    else:
        found = [page for page in pages if page.type in ("node", "page")] or pages
    if len(found) == 1:
        return found[0]
    listed = [f"{page.id} ({page.title[:LONGEST_NAME]})" for page in (found or pages)[:MOST_NAMED]]
    if not found:
        raise NotFound(f"{target} matches no page; open now: {', '.join(listed) or 'none'}")
    raise InvalidRequest(
        f"{target} has several pages; add /ID or /PART_OF_TITLE for one of {', '.join(listed)}"
    )


async def _next_in_time(messages: AsyncGenerator[Message]) -> Message | None:
    with trio.move_on_after(SNAPSHOT_TIMEOUT):
        return await anext(messages, None)
    raise TimedOut(f"the runtime sent nothing for {SNAPSHOT_TIMEOUT:g} s")


def _size(value: object) -> int | None:
    """A figure from the runtime, if it is one."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else None
