"""A runtime's own DevTools endpoint: its list of pages, and a WebSocket to one of them.

wsproto only encodes and decodes. The socket is ours, because it may belong to another network
namespace, and the watchdog needs a copy of it.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

import h11
import trio
import wsproto
from wsproto import events
from wsproto.utilities import ProtocolError

from ddms_server.link.devtools import LOST, DevTools
from ddms_server.model.errors import Disconnected
from ddms_server.model.text import Address

HTTP_TIMEOUT = 5.0
LONGEST_LISTING = 4 << 20

Dial = Callable[[], Awaitable[trio.SocketStream]]


class Inspectable(NamedTuple):
    """Something that can be inspected: a Node process, a browser's tab, a worker."""

    id: str
    type: str
    title: str
    url: str
    path: str


async def list_pages(dial: Dial) -> list[Inspectable] | None:
    """None if what listens there has no such list."""
    http, body = h11.Connection(h11.CLIENT), b""
    async with await dial() as stream:
        headers = [("Host", _host(stream)), ("Connection", "close")]
        with trio.move_on_after(HTTP_TIMEOUT), suppress(h11.ProtocolError, *LOST):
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


def _page(listed: dict[str, Any]) -> Inspectable:
    """Return a listed page. Only its address's path is kept, so it cannot lead to another host."""
    texts = [str(listed.get(key, "")) for key in ("id", "type", "title", "url")]
    path = urlsplit(str(listed["webSocketDebuggerUrl"])).path
    return Inspectable._make([*texts, quote(path or "/", safe="/%:@")])


def _host(stream: trio.SocketStream) -> str:
    """Return the peer's IP address and port. Node and Chromium refuse a name in `Host`."""
    try:
        return str(Address(*stream.socket.getpeername()[:2]))
    except OSError:  # it has hung up, which the next read will show
        return "localhost"


class WebSocketLink(DevTools):
    """Make it with `open`."""

    def __init__(self, stream: trio.SocketStream) -> None:
        super().__init__(stream)
        self._websocket = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        self._unfinished: list[str] = []
        self._unfinished_size = 0

    @classmethod
    async def open(cls, dial: Dial, path: str, timeout: float = HTTP_TIMEOUT) -> Self:
        link = cls(stream := await dial())
        try:
            with trio.move_on_after(timeout), suppress(Disconnected):
                await link._send(link._encoded(events.Request(host=_host(stream), target=path)))
                if isinstance(await link._next_event(), events.AcceptConnection):
                    return link
            raise Disconnected("what listens there does not speak the DevTools protocol")
        except BaseException:
            stream.socket.close()
            raise

    async def follow_node(self) -> None:
        """Also hear of its exit, for which Node waits until we have left."""
        await self.tell("NodeRuntime.notifyWhenWaitingForDisconnect", enabled=True)
        await super().follow_node()

    def _framed(self, text: str) -> bytes:
        return self._encoded(events.TextMessage(text))

    async def _next_text(self) -> str:
        while True:
            event = await self._next_event()
            if isinstance(event, events.Ping):
                await self._send(self._encoded(event.response()))
            elif isinstance(event, events.CloseConnection):
                raise self.close("the runtime closed the connection")
            elif isinstance(event, events.TextMessage):
                self._unfinished.append(event.data)
                self._unfinished_size += max(len(event.data), 1)
                self._check_length(self._unfinished_size)
                if event.message_finished:
                    text, self._unfinished, self._unfinished_size = "".join(self._unfinished), [], 0
                    return text

    async def _next_event(self) -> events.Event:
        try:
            while not (event := next(self._websocket.events(), None)):
                self._websocket.receive_data(await self._receive())
        except ProtocolError as error:
            raise self.close(f"the runtime broke the WebSocket protocol: {error}") from None
        return event

    def _encoded(self, event: events.Event) -> bytes:
        try:
            return self._websocket.send(event)
        except ProtocolError:
            raise self.close("the connection was reset") from None
