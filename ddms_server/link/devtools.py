"""One connection to a JavaScript runtime, by the DevTools protocol: JSON over a WebSocket."""

import itertools
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

import h11
import trio
import wsproto
from wsproto import events
from wsproto.utilities import ProtocolError

from ddms_server.model.errors import Disconnected, RuntimeFailed, TimedOut
from ddms_server.model.text import Address

HTTP_TIMEOUT = 5.0
CALL_TIMEOUT = 10.0
READ_SIZE = 256 << 10
LONGEST_LISTING = 4 << 20
LONGEST_MESSAGE = 32 << 20

Dial = Callable[[], Awaitable[trio.SocketStream]]
Message = dict[str, Any]

_LOST = (trio.BrokenResourceError, trio.ClosedResourceError)


class Page(NamedTuple):
    """Something that can be inspected: a Node process, a browser's tab, a worker."""

    id: str
    type: str
    title: str
    url: str
    path: str


async def list_pages(dial: Dial) -> list[Page] | None:
    """None if what listens there has no such list."""
    http, body = h11.Connection(h11.CLIENT), b""
    async with await dial() as stream:
        headers = [("Host", _host(stream)), ("Connection", "close")]
        with trio.move_on_after(HTTP_TIMEOUT), suppress(h11.ProtocolError, *_LOST):
            await stream.send_all(
                http.send(h11.Request(method="GET", target="/json/list", headers=headers))
            )
            while http.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
                if (event := http.next_event()) is h11.NEED_DATA:
                    http.receive_data(await stream.receive_some())
                elif isinstance(event, h11.Data):
                    body += event.data
                if len(body) > LONGEST_LISTING:
                    return None
    try:
        if not isinstance(listed := json.loads(body), list):
            return None
        return [_page(each) for each in listed if "webSocketDebuggerUrl" in each]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _page(listed: dict[str, Any]) -> Page:
    """Of its address only the path counts, so that a listing cannot send us to another host."""
    texts = [str(listed.get(key, "")) for key in ("id", "type", "title", "url")]
    path = urlsplit(str(listed["webSocketDebuggerUrl"])).path
    return Page._make([*texts, quote(path or "/", safe="/%:@")])


def _host(stream: trio.SocketStream) -> str:
    """Node and Chromium refuse a host's name, and take its number."""
    try:
        return str(Address(*stream.socket.getpeername()[:2]))
    except OSError:  # it has hung up, which the next read will show
        return "localhost"


class DevTools:
    """Calls take turns. Each raises a `DdmsError`, and after `Disconnected` all do."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self.stream = stream
        self.close_reason: str | None = None
        self._websocket = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        self._ids = itertools.count(1)
        self._reading = trio.StrictFIFOLock()
        self._writing = trio.StrictFIFOLock()
        self._unfinished: list[str] = []
        self._unfinished_size = 0

    @classmethod
    async def open(cls, dial: Dial, path: str) -> Self:
        devtools = cls(stream := await dial())
        try:
            with trio.move_on_after(HTTP_TIMEOUT), suppress(Disconnected):
                await devtools._send(events.Request(host=_host(stream), target=path))
                if isinstance(await devtools._next_event(), events.AcceptConnection):
                    return devtools
            raise Disconnected("what listens there does not speak the DevTools protocol")
        except BaseException:
            stream.socket.close()
            raise

    def close(self, reason: str) -> Disconnected:
        """Gives the error that calls end in from now on. The first reason given stands."""
        self.close_reason = self.close_reason or reason
        self.stream.socket.close()
        return Disconnected(self.close_reason)

    async def call(self, method: str, timeout: float = CALL_TIMEOUT, **parameters: Any) -> Message:
        """The result. Events that come before it are dropped."""
        with trio.move_on_after(timeout):
            async with aclosing(self.events_of(method, **parameters)) as messages:
                async for message in messages:
                    last = message
            return result if isinstance(result := last.get("result"), dict) else {}
        raise TimedOut(f"no answer within {timeout:g} s; the program may be blocked in a call")

    async def events_of(self, method: str, **parameters: Any) -> AsyncGenerator[Message]:
        """Each event until the call ends, and then its reply. Close the generator after use."""
        async with self._reading:
            call_id = await self.tell(method, **parameters)
            while (message := await self._next_message()).get("id") != call_id:
                if "method" in message:
                    yield message
        if "error" in message:
            raise RuntimeFailed(f"{method} failed: {str(message['error'])[:500]}")
        yield message

    async def tell(self, method: str, **parameters: Any) -> int:
        """Make a call without waiting for its reply, and return its id."""
        call = {"id": (call_id := next(self._ids)), "method": method, "params": parameters}
        await self._send(events.TextMessage(json.dumps(call)))
        return call_id

    async def read_for(self, seconds: float) -> None:
        """Between calls: notice if the program ends, since Node waits for us before it exits."""
        async with self._reading:
            with trio.move_on_after(seconds):
                while True:
                    await self._next_message()

    async def _next_message(self) -> Message:
        while True:
            event = await self._next_event()
            if isinstance(event, events.Ping):
                await self._send(event.response())
            elif isinstance(event, events.CloseConnection):
                raise self.close("the runtime closed the connection")
            elif isinstance(event, events.TextMessage):
                self._unfinished.append(event.data)
                self._unfinished_size += max(len(event.data), 1)
                if self._unfinished_size > LONGEST_MESSAGE:
                    raise self.close(f"the runtime sent a message of over {LONGEST_MESSAGE} bytes")
                if event.message_finished:
                    return self._finish_message()

    def _finish_message(self) -> Message:
        text, self._unfinished, self._unfinished_size = "".join(self._unfinished), [], 0
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise self.close("the runtime sent a message that is no JSON object")
        if message.get("method") == "NodeRuntime.waitingForDisconnect":
            raise self.close("it exited")
        return message

    async def _next_event(self) -> events.Event:
        try:
            while not (event := next(self._websocket.events(), None)):
                if not (data := await self.stream.receive_some(READ_SIZE)):
                    raise self.close("the runtime closed the connection")
                self._websocket.receive_data(bytes(data))
        except ProtocolError as error:
            raise self.close(f"the runtime broke the WebSocket protocol: {error}") from None
        except _LOST:
            raise self.close("the connection was reset") from None
        return event

    async def _send(self, event: events.Event) -> None:
        async with self._writing:
            try:
                with trio.fail_after(CALL_TIMEOUT, shield=True):  # so that none goes out in part
                    await self.stream.send_all(self._websocket.send(event))
            except (trio.TooSlowError, ProtocolError, *_LOST):
                raise self.close("the connection was reset") from None
