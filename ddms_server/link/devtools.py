"""One connection to a JavaScript runtime by the DevTools protocol, whose messages are JSON."""

import itertools
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

import trio

from ddms_server.model.errors import Disconnected, RuntimeFailed, TimedOut

CALL_TIMEOUT = 10.0
READ_SIZE = 256 << 10
LONGEST_MESSAGE = 32 << 20
MOST_WORKERS = 10_000
AGENTS_THREAD = "ddms-agent"  # as `agent/node/start.cjs` names it

LOST = (trio.BrokenResourceError, trio.ClosedResourceError)

_THREAD_ID = re.compile(
    "[0-9]{1,8}"
)  # a title begins with "[worker 2]"; `workerId` is another number
_REQUIRE_IN_WORKER = (
    "process.getBuiltinModule ?? globalThis.require ?? ((name) => process.mainModule.require(name))"
)

Message = dict[str, Any]


class NodeThread(NamedTuple):
    """A Node's thread. `id` is its number, and `session` is what the protocol knows it by."""

    id: int
    session: str | None


MAIN_THREAD = NodeThread(0, None)


class ThreadEnded(RuntimeFailed):
    def __init__(self, thread: NodeThread) -> None:
        super().__init__(f"its worker thread {thread.id} ended before it had answered")


class DevTools(ABC):
    """Calls take turns. Each raises a `DdmsError`, and after `Disconnected` all do."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self.stream = stream
        self.close_reason: str | None = None
        self._ids = itertools.count(1)
        self._reading = trio.StrictFIFOLock()
        self._writing = trio.StrictFIFOLock()
        self._workers: dict[str, NodeThread] = {}
        self._follows_node = False

    @abstractmethod
    def _framed(self, text: str) -> bytes:
        """Return the bytes that carry one message."""

    @abstractmethod
    async def _next_text(self) -> str:
        """Return the next message. A cancellation loses nothing."""

    def close(self, reason: str) -> Disconnected:
        """Return the error that calls end in from now on. The first reason given stands."""
        self.close_reason = self.close_reason or reason
        self.stream.socket.close()
        return Disconnected(self.close_reason)

    async def follow_node(self) -> None:
        """From now on, keep track of the program's worker threads."""
        with suppress(RuntimeFailed):  # it only passes for Node, as Deno does
            await self.call("NodeWorker.enable", waitForDebuggerOnStart=False)
            self._follows_node = True

    async def threads(self) -> list[NodeThread]:
        """Return the main thread, and then the program's worker threads as they are now."""
        if self._follows_node:
            await self.call("Runtime.getIsolateId")  # the news of workers comes before any reply
        return [MAIN_THREAD, *sorted(self._workers.values())]

    async def evaluate(
        self,
        expression: str,
        thread: NodeThread = MAIN_THREAD,
        timeout: float = CALL_TIMEOUT,
        *,
        awaits: bool = False,
    ) -> Any:
        """Return an expression's value, or None if it fails. In a Node it can use `require`.

        If it `awaits`, a promise gives the value that it resolves to.
        """
        # The console's `require` can crash a worker that is just ending.
        options = {
            "includeCommandLineAPI": not thread.session,
            "returnByValue": True,
            "silent": True,
            "awaitPromise": awaits,
        }
        if thread.session:
            expression = f"((require) => {expression})({_REQUIRE_IN_WORKER})"
        try:
            answer = await self.call(
                "Runtime.evaluate", thread, timeout, expression=expression, **options
            )
        except ThreadEnded:
            raise
        except RuntimeFailed:
            return None
        is_value = "exceptionDetails" not in answer and isinstance(answer.get("result"), dict)
        return answer["result"].get("value") if is_value else None

    async def call(
        self,
        method: str,
        thread: NodeThread = MAIN_THREAD,
        timeout: float = CALL_TIMEOUT,
        **parameters: Any,
    ) -> Message:
        """Return the result. Events that come before it are dropped."""
        with trio.move_on_after(timeout):
            async with aclosing(self.events_of(method, thread, **parameters)) as messages:
                async for message in messages:
                    last = message
            return result if isinstance(result := last.get("result"), dict) else {}
        who = f"its worker thread {thread.id}" if thread.session else "the program"
        raise TimedOut(
            f"no answer within {timeout:g} s; {who} may be stopped, or blocked in a call; try again"
        )

    async def events_of(
        self, method: str, thread: NodeThread, **parameters: Any
    ) -> AsyncGenerator[Message]:
        """Yield the thread's events until the call ends, and then its reply. Close it after use."""
        async with self._reading:
            call_id = await self.tell(method, thread, **parameters)
            while (message := await self._next_message_of(thread)).get("id") != call_id:
                if "method" in message:
                    yield message
        if thread.session and "context" in str(message.get("error")):  # it is starting or ending
            raise ThreadEnded(thread)
        if "error" in message:
            raise RuntimeFailed(f"{method} failed: {str(message['error'])[:500]}")
        yield message

    async def tell(self, method: str, thread: NodeThread = MAIN_THREAD, **parameters: Any) -> int:
        """Make a call without waiting for its reply, and return its id."""
        call = {"id": (call_id := next(self._ids)), "method": method, "params": parameters}
        if thread.session:
            passed_on = {"sessionId": thread.session, "message": json.dumps(call)}
            call = {
                "id": next(self._ids),
                "method": "NodeWorker.sendMessageToWorker",
                "params": passed_on,
            }
        await self._send(self._framed(json.dumps(call)))
        return call_id

    async def read_for(self, seconds: float) -> None:
        """Read between calls, to notice if the program ends: Node may wait for us first."""
        async with self._reading:
            with trio.move_on_after(seconds):
                while True:
                    await self._next_message()

    async def _next_message_of(self, thread: NodeThread) -> Message:
        while not thread.session or thread.session in self._workers:
            match message := await self._next_message():
                case {"params": {"sessionId": session, "message": str(text)}}:
                    if session == thread.session:
                        return self._parsed(text)
                case _ if not thread.session:
                    return message
        raise ThreadEnded(thread)

    async def _next_message(self) -> Message:
        match message := self._parsed(await self._next_text()):
            case {"method": "NodeRuntime.waitingForDisconnect"}:
                raise self.close("it exited")
            case {"method": "NodeWorker.attachedToWorker", "params": dict(about)}:
                self._note_worker(about)
            case {"method": "NodeWorker.detachedFromWorker", "params": {"sessionId": str(session)}}:
                self._workers.pop(session, None)
        return message

    def _note_worker(self, about: Message) -> None:
        match about:
            case {"sessionId": str(session), "workerInfo": {"title": str(title)}}:
                if len(self._workers) >= MOST_WORKERS:
                    raise self.close(f"the runtime has over {MOST_WORKERS:,} worker threads")
                if not (number := _THREAD_ID.search(title)):
                    raise self.close("the runtime gave a worker thread no number")
                if not title.endswith(AGENTS_THREAD):
                    self._workers[session] = NodeThread(int(number[0]), session)

    def _parsed(self, text: str) -> Message:
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(text), dict):
                return message
        raise self.close("the runtime sent a message that is no JSON object")

    async def _receive(self) -> bytes:
        try:
            if data := await self.stream.receive_some(READ_SIZE):
                return bytes(data)
        except LOST:
            raise self.close("the connection was reset") from None
        raise self.close("the runtime closed the connection")

    async def _send(self, data: bytes) -> None:
        async with self._writing:
            try:
                with trio.fail_after(CALL_TIMEOUT, shield=True):  # so that none goes out in part
                    await self.stream.send_all(data)
            except (trio.TooSlowError, *LOST):
                raise self.close("the connection was reset") from None

    def _check_length(self, length: int) -> None:
        if length > LONGEST_MESSAGE:
            raise self.close(f"the runtime sent a message of over {LONGEST_MESSAGE} bytes")


class AgentLink(DevTools):
    """To our own agent in a Node, which sends a message on each line."""

    def __init__(self, stream: trio.SocketStream) -> None:
        super().__init__(stream)
        self._unread = bytearray()
        # The agent uses its sessions again, and a late reply to an earlier visit is not ours.
        self._ids = itertools.count(1 + secrets.randbelow(1 << 30))

    def _framed(self, text: str) -> bytes:
        return text.encode() + b"\n"

    async def _next_text(self) -> str:
        while (end := self._unread.find(b"\n")) < 0:
            self._check_length(len(self._unread))
            self._unread += await self._receive()
        line = self._unread[:end].decode(errors="replace")
        del self._unread[: end + 1]
        return line
