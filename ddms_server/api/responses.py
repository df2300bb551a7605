"""The shapes of the API's answers."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

import trio
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from ddms_server.model.errors import DdmsError, Unauthorized
from ddms_server.service.events import Event, Events

HEARTBEAT = 10.0


class Json(JSONResponse):
    def render(self, content: object) -> bytes:
        """ASCII, since a path may hold bytes that are not text."""
        return json.dumps(content).encode()


def error_response(error: DdmsError, status: int | None = None) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if error.code == Unauthorized.code else None
    body = {"error": str(error), "code": error.code}
    return Json(body, status or error.http_status, headers)


class DumpFile(FileResponse):
    chunk_size = 1 << 20


class EventStream(Response):
    """Server-sent events. A client that has the headers misses nothing that happens later."""

    def __init__(self, events: Events) -> None:
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._events.listen() as events:
            async with aclosing(_messages(events)) as messages:
                headers = {"Cache-Control": "no-store"}
                response = StreamingResponse(messages, 200, headers, "text/event-stream")
                await response(scope, receive, send)


async def _messages(events: trio.MemoryReceiveChannel[Event]) -> AsyncGenerator[str]:
    message = ": listening\n\n"
    while True:
        yield message
        message = ": still here\n\n"
        with trio.move_on_after(HEARTBEAT):
            try:
                kind, data = await events.receive()
            except trio.EndOfChannel:
                return
            message = f"event: {kind}\ndata: {json.dumps(data)}\n\n"
