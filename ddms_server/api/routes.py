"""The routes under /v1/. Arguments travel in the query, since a name may hold any character."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import NoReturn

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ddms_server.api.responses import DumpFile, EventStream, Json, error_response
from ddms_server.model.errors import DdmsError, Disconnected, InvalidRequest, NotFound
from ddms_server.model.race import race
from ddms_server.model.text import parse_duration
from ddms_server.model.values import DumpOptions, Value
from ddms_server.service.core import Service

Result = Response | Value | Sequence[Value] | None
Handler = Callable[[Service, Request], Awaitable[Result]]

ROUTES: list[tuple[str, str, Handler]] = []


def _route(method: str, path: str) -> Callable[[Handler], None]:
    return lambda handler: ROUTES.append((method, f"/v1/{path}", handler))


@_route("GET", "status")
async def status(service: Service, request: Request) -> Result:
    return service.status()


@_route("POST", "stop")
async def stop(service: Service, request: Request) -> Result:
    service.stopping.set()
    return service.status()


@_route("GET", "events")
async def events(service: Service, request: Request) -> Result:
    return EventStream(service.events)


@_route("GET", "processes")
async def processes(service: Service, request: Request) -> Result:
    return service.processes()


@_route("POST", "attach")
async def attach(service: Service, request: Request) -> Result:
    ddm, keep_trying = _flag(request, "assume_ddm"), _flag(request, "keep_trying")
    return await service.attach(_text(request, "target"), ddm=ddm, keep_trying=keep_trying)


@_route("POST", "detach")
async def detach(service: Service, request: Request) -> Result:
    service.detach(_text(request, "target"))
    return None


@_route("POST", "heap")
async def heap(service: Service, request: Request) -> Result:
    return await service.heap(_text(request, "target"))


@_route("POST", "gc")
async def gc(service: Service, request: Request) -> Result:
    await service.collect(_text(request, "target"))
    return None


@_route("POST", "dump")
async def dump(service: Service, request: Request) -> Result:
    wait = _seconds(request, "wait", math.inf)
    options = DumpOptions(gc=_flag(request, "gc", True), in_process=_flag(request, "in_process"))
    target = _text(request, "target")
    begun = await race(lambda: service.dump(target, options), lambda: _client_leaves(request))
    return await service.get_dump(begun.id, wait)


@_route("GET", "dumps")
async def dumps(service: Service, request: Request) -> Result:
    return await service.dumps()


@_route("POST", "dumps")
async def import_dump(service: Service, request: Request) -> Result:
    length = request.headers.get("content-length")
    async with aclosing(_body(request)) as body:
        size = int(length) if length else None
        return await service.import_dump(_text(request, "name"), size, body)


@_route("GET", "dumps/{id}")
async def get_dump(service: Service, request: Request) -> Result:
    return await service.get_dump(request.path_params["id"], _seconds(request, "wait", 0))


@_route("DELETE", "dumps/{id}")
async def remove(service: Service, request: Request) -> Result:
    return await service.remove(request.path_params["id"])


@_route("GET", "dumps/{id}/file")
async def download(service: Service, request: Request) -> Result:
    path = await service.file_of(request.path_params["id"])
    return DumpFile(path, filename=path.name, media_type="application/octet-stream")


@_route("POST", "dumps/{id}/verify")
async def verify(service: Service, request: Request) -> Result:
    return await service.verify(request.path_params["id"])


@_route("POST", "dumps/{id}/analyze")
async def analyze(service: Service, request: Request) -> Result:
    return Json(await service.analyze(request.path_params["id"]))


def build_app(service: Service) -> Starlette:
    def endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            try:
                result = await handler(service, request)
            except DdmsError as error:
                return error_response(error)
            if isinstance(result, Response):
                return result
            if isinstance(result, Sequence):
                return Json([value.to_json() for value in result])
            return Json(result and result.to_json())

        return respond

    routes = [Route(path, endpoint(handler), methods=[method]) for method, path, handler in ROUTES]
    return Starlette(routes=routes, exception_handlers={HTTPException: _no_route, 500: _fault})


async def _no_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else None
    return error_response(NotFound(f"no route {request.method} {request.url.path}"), status)


async def _fault(request: Request, error: Exception) -> Response:
    return error_response(DdmsError(f"internal error: {error!r}; see the daemon's log"))


async def _client_leaves(request: Request) -> NoReturn:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    raise Disconnected("the client left")


async def _body(request: Request) -> AsyncGenerator[bytes]:
    try:
        async with aclosing(request.stream()) as pieces:
            async for piece in pieces:
                yield piece
    except ClientDisconnect:
        raise Disconnected("the upload was cut off") from None


def _text(request: Request, name: str) -> str:
    if value := request.query_params.get(name):
        return value
    raise InvalidRequest(f"the query needs `{name}`")


def _flag(request: Request, name: str, default: bool = False) -> bool:
    value = request.query_params.get(name, str(default)).lower()
    if value not in ("true", "false", "1", "0"):
        raise InvalidRequest(f"`{name}` must be true or false, not {value!r}")
    return value in ("true", "1")


def _seconds(request: Request, name: str, default: float) -> float:
    return parse_duration(value) if (value := request.query_params.get(name)) else default
