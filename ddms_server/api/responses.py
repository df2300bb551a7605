"""The shapes of the API's answers."""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing
from typing import Any, TypeVar

import trio
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from ddms_server.model.errors import DdmsError, Unauthorized
from ddms_server.service.telemetry.events import Event

NO_STORE = {"Cache-Control": "no-store"}
HEARTBEAT = 10.0

T = TypeVar("T")


class Json(JSONResponse):
    def render(self, content: object) -> bytes:
        """Return the content as JSON in ASCII, since a path may hold bytes that are not text."""
        return json.dumps(content).encode()


def error_response(error: DdmsError, status: int | None = None) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if error.code == Unauthorized.code else None
    body = {"error": str(error), "code": error.code}
    return Json(body, status or error.http_status, headers)


class Holding(Response):
    """An answer that is made from something, and holds it until the last byte is sent."""

    def __init__(
        self, holder: AbstractAsyncContextManager[T], make: Callable[[T], Response]
    ) -> None:
        self._holder = holder
        self._make: Callable[[Any], Response] = make

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as held:
            try:
                response = self._make(await held.enter_async_context(self._holder))
            except DdmsError as error:
                response = error_response(error)
            await response(scope, receive, send)


class Stream(StreamingResponse):
    def __init__(self, pieces: AsyncGenerator[bytes], media_type: str) -> None:
        super().__init__(pieces, 200, NO_STORE, media_type)
        self._pieces = pieces

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._pieces):
            await super().__call__(scope, receive, send)


def event_stream(channel: trio.MemoryReceiveChannel[T], as_event: Callable[[T], Event]) -> Response:
    """Return server-sent events. A client that has the headers misses no later event."""

    async def messages() -> AsyncGenerator[bytes]:
        text = ": listening\n\n"
        while True:
            yield text.encode()
            text, batch = ": still here\n\n", []
            try:
                with trio.move_on_after(HEARTBEAT):
                    batch.append(await channel.receive())
            except trio.EndOfChannel:
                return
            batch += [
                channel.receive_nowait() for _ in range(channel.statistics().current_buffer_used)
            ]
            events = map(as_event, batch)
            text = (
                "".join(f"event: {k}\ndata: {json.dumps(data)}\n\n" for k, data in events) or text
            )

    return Stream(messages(), "text/event-stream")
