"""JDWP commands and events on one connection to a JVM."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any

import trio

from ddms_server.link.connection import Connection, PendingReply
from ddms_server.model.errors import Busy, DdmsError, RuntimeFailed, TimedOut
from ddms_server.runtimes.runtime import ANSWER_TIMEOUT
from protocol import ProtocolError, jvm
from protocol.events import Reply


class Collected(RuntimeFailed):
    """An object died before it could be pinned, since JDWP's ids are weak."""


class Debugger:
    def __init__(self, connection: Connection, nursery: trio.Nursery) -> None:
        connection.complains_of_resets = True  # a JVM does, on the program's stderr
        self._connection = connection
        self.nursery = nursery
        self._awaited: dict[int, trio.Event] = {}
        self._held: dict[int, list[int]] = {}
        self._on_loading: dict[int, Callable[[int], Awaitable[None]]] = {}
        self._watchers: dict[jvm.Location, Callable[[int | None], None]] = {}
        self.classes: dict[str, int] = {}
        self._methods: dict[int, dict[str, int]] = {}

    async def ask(
        self, command: jvm.JvmCommand, *arguments: object, timeout: float = ANSWER_TIMEOUT
    ) -> Any:
        body = command.encode(*arguments)
        reply = await self._connection.request(command.operation, body, timeout=timeout)
        try:
            return command.decode(_body_of(reply, command))
        except ProtocolError as error:
            raise RuntimeFailed(str(error)) from None

    @asynccontextmanager
    async def pipelined(
        self, command: jvm.JvmCommand, requests: Sequence[Sequence[object]]
    ) -> AsyncIterator[list[Callable[[], Awaitable[bytes]]]]:
        """Send all at once, so that the JVM never waits for us. Gives a getter for each body."""

        async def body(pending: PendingReply) -> bytes:
            with trio.move_on_after(ANSWER_TIMEOUT):
                return _body_of(await pending.wait(), command)
            raise TimedOut(f"the JVM stalled: nothing came for {ANSWER_TIMEOUT:g} s")

        bodies = [command.encode(*arguments) for arguments in requests]
        async with self._connection.posted(command.operation, *bodies) as replies:
            yield [partial(body, pending) for pending in replies]

    async def tidy(self, command: jvm.JvmCommand, *arguments: object) -> None:
        """Undo something, also under cancellation. If the connection ends, the JVM undoes it."""
        with trio.CancelScope(shield=True), suppress(DdmsError):
            await self.ask(command, *arguments)

    @asynccontextmanager
    async def stopping(
        self, thread: int, kind: int, location: Any = None
    ) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Have `thread` stop at its next event of `kind`. Gives a function that waits for it."""

        async def stopped() -> None:
            with trio.move_on_after(ANSWER_TIMEOUT):
                return await self._awaited[request].wait()
            raise TimedOut("the JVM gave no thread to work on; it may be hung")

        modifiers = jvm.only_once_on(thread, location)
        request = await self.ask(jvm.SET_EVENT, kind, jvm.SUSPEND_EVENT_THREAD, modifiers)
        self._awaited[request] = trio.Event()
        try:
            yield stopped
        except BaseException:
            if self._awaited[request].is_set():
                await self.tidy(jvm.RESUME_THREAD, thread)
            raise
        finally:
            del self._awaited[request]
            await self.tidy(jvm.CLEAR_EVENT, kind, request)

    @asynccontextmanager
    async def holding(self, location: Any) -> AsyncIterator[None]:
        """Any thread that comes to `location` waits there until the block ends."""
        where = jvm.only_at(location)
        request = await self.ask(jvm.SET_EVENT, jvm.BREAKPOINT, jvm.SUSPEND_EVENT_THREAD, where)
        self._held[request] = []
        try:
            yield
        finally:
            await self.tidy(jvm.CLEAR_EVENT, jvm.BREAKPOINT, request)
            for thread in self._held.pop(request):
                await self.tidy(jvm.RESUME_THREAD, thread)

    @asynccontextmanager
    async def on_loading(
        self, name: str, prepare: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[None]:
        """If the class is loaded during the block, call `prepare` before any of its code runs."""
        preparing = trio.Lock()

        async def prepare_and_resume(thread: int) -> None:
            async with preparing:
                if request in self._on_loading:
                    with suppress(DdmsError):
                        await prepare()
            await self.tidy(jvm.RESUME_THREAD, thread)

        which = jvm.only_for_class(name)
        request = await self.ask(jvm.SET_EVENT, jvm.CLASS_PREPARE, jvm.SUSPEND_EVENT_THREAD, which)
        self._on_loading[request] = prepare_and_resume
        try:
            yield
        finally:
            with trio.CancelScope(shield=True):
                async with preparing:
                    del self._on_loading[request]
            await self.tidy(jvm.CLEAR_EVENT, jvm.CLASS_PREPARE, request)

    @contextmanager
    def watching(self, at: jvm.Location, on_pass: Callable[[int | None], None]) -> Iterator[None]:
        """Call `on_pass` for each event there. It must resume the thread, if it is given one.

        This goes by location, since a busy line's events may come before their request's id.
        """
        if at in self._watchers:
            raise Busy("the same line is being watched for another check")
        self._watchers[at] = on_pass
        try:
            yield
        finally:
            del self._watchers[at]

    async def methods_of(self, owner: int) -> dict[str, int]:
        """By name and signature."""
        if owner not in self._methods:
            declared = await self.ask(jvm.METHODS, owner)
            self._methods[owner] = {each.name + each.signature: each.id for each in declared}
        return self._methods[owner]

    def on_event(self, event: bytes) -> None:
        stop = jvm.stopped_thread(event)
        if (at := jvm.passed_breakpoint(event)) in self._watchers:
            self._watchers[at](stop[1] if stop else None)
        elif stop:
            request, thread = stop
            if request in self._awaited:
                self._awaited[request].set()
            elif request in self._held:
                self._held[request].append(thread)
            elif request in self._on_loading:
                self.nursery.start_soon(self._on_loading[request], thread)
            else:  # we gave up on it, and it must not stay stopped
                self.nursery.start_soon(self.tidy, jvm.RESUME_THREAD, thread)


def _body_of(reply: Reply, command: jvm.JvmCommand) -> bytes:
    match reply.error:
        case 0:
            return reply.body
        case jvm.INVALID_OBJECT:
            raise Collected("the JVM collects our objects faster than we can pin them")
        case jvm.INVALID_THREAD | jvm.INVALID_THREAD_GROUP | jvm.ALREADY_INVOKING:
            raise Busy("the JVM is still busy with an earlier request")
        case jvm.OUT_OF_MEMORY:
            raise RuntimeFailed("the JVM's heap is too full to run the request")
    raise RuntimeFailed(f"the JVM refused {command.name}, with JDWP error {reply.error}")
