"""The routes. A path that does not begin with a slash is under /v1/."""

import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any, NoReturn
from urllib.parse import urljoin

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from ddms_server.api import dashboard_routes, leak_check_routes, pages, query, questions, watches
from ddms_server.api.downloads import Download, Downloads
from ddms_server.api.responses import NO_STORE, Holding, Json, Stream, error_response, event_stream
from ddms_server.model.errors import DdmsError, Disconnected, InvalidRequest, NotFound
from ddms_server.model.filters import LATEST
from ddms_server.model.probes import LONGEST_WATCH
from ddms_server.model.questions import KINDS, MOST_COMPARED, DiffQuestion, Question
from ddms_server.model.serial import Serializable, to_json
from ddms_server.model.targets import target_or_pid
from ddms_server.model.text import parse_pace
from ddms_server.model.values import DumpOptions
from ddms_server.race import race
from ddms_server.service.connectors.connector import AttachOptions
from ddms_server.service.core import Service
from ddms_server.service.dumps.jobs import RunningJob
from ddms_server.service.trends.finding import find_trend
from ddms_server.timeline.charts import Charts
from ddms_server.timeline.layout import Filter, microseconds
from ddms_server.timeline.trace import trace_pieces

Result = Response | Serializable | Sequence[Serializable] | None
Handler = Callable[[Service, Request], Awaitable[Result]]

ROUTES: list[tuple[str, str, Handler]] = []
OPEN_PATHS = {"/", "/healthz", dashboard_routes.COUNTERSIGN}


def _route(method: str, path: str) -> Callable[[Handler], None]:
    return lambda handler: ROUTES.append((method, urljoin("/v1/", path), handler))


@_route("GET", "status")
async def status(service: Service, request: Request) -> Result:
    return service.status()


@_route("POST", "stop")
async def stop(service: Service, request: Request) -> Result:
    service.stop()
    return service.status()


@_route("GET", "events")
async def events(service: Service, request: Request) -> Result:
    listening = service.journal.events.listen()
    return Holding(listening, partial(event_stream, as_event=lambda event: event))


@_route("GET", "processes")
async def processes(service: Service, request: Request) -> Result:
    return service.registry.processes()


@_route("POST", "attach")
async def attach(service: Service, request: Request) -> Result:
    options = AttachOptions(**query.fields(request, AttachOptions))
    return await service.attach(target_or_pid(query.text(request, "target")), options)


@_route("POST", "detach")
async def detach(service: Service, request: Request) -> None:
    await service.detach(query.text(request, "target"))


@_route("POST", "heap")
async def heap(service: Service, request: Request) -> Result:
    return await service.requests.heap(query.text(request, "target"))


@_route("GET", "watch")
async def watch(service: Service, request: Request) -> Result:
    every = parse_pace(request.query_params.get("every") or "0")
    watching = service.watching(query.text(request, "target"), every)
    return Holding(watching, partial(event_stream, as_event=lambda each: ("heap", each.to_json())))


@_route("POST", "gc")
async def gc(service: Service, request: Request) -> None:
    await service.requests.collect(query.text(request, "target"))


@_route("POST", "reset")
async def reset(service: Service, request: Request) -> None:
    await service.requests.reset(query.text(request, "target"))


@_route("POST", "probes")
async def start_watch(service: Service, request: Request) -> Result:
    target = query.text(request, "target")
    seconds = min(query.seconds(request, "seconds", LONGEST_WATCH), LONGEST_WATCH)
    probes = await watches.probes_in(query.body(request))
    return Holding(service.watches.started(target, probes, seconds), watches.streamed_sightings)


@_route("DELETE", "probes/{id}")
async def end_watch(service: Service, request: Request) -> None:
    service.watches.end(request.path_params["id"])


@_route("POST", "dump")
async def dump(service: Service, request: Request) -> Result:
    wait = query.seconds(request, "wait", math.inf)
    options = DumpOptions(**query.fields(request, DumpOptions), labels=query.labels(request))
    target = query.text(request, "target")
    begun = await race(
        lambda: service.requests.dump(target, options), lambda: _client_leaves(request)
    )
    return await service.stored.lookup.get(begun.dump.id, wait)


@_route("POST", "runs/{token}/finish")
async def finish_run(service: Service, request: Request) -> Result:
    return await service.runs.finish(request.path_params["token"])


@_route("GET", "dumps")
async def dumps(service: Service, request: Request) -> Result:
    wanted, limit = query.dump_filter(request), query.count(request, "limit")
    found = await service.stored.lookup.dumps(wanted, limit, lambda d: json.dumps(d.to_json()))
    return Response(f"[{', '.join(found)}]", media_type="application/json")


@_route("POST", "dumps")
async def import_dump(service: Service, request: Request) -> Result:
    async with aclosing(query.body(request)) as body:
        service.refuse_if_stopping()
        name, labels = query.text(request, "name"), query.labels(request)
        size, address = query.body_size(request), query.client_address(request)
        taken = query.moment(request, "taken")
        return await service.stored.add(
            name, size, body, address=address, labels=labels, taken=taken
        )


@_route("GET", "dumps/{id}")
async def get_dump(service: Service, request: Request) -> Result:
    lookup, dump_id = service.stored.lookup, request.path_params["id"]
    if dump_id == LATEST:
        return await lookup.find(request.query_params.get("process") or LATEST)
    return await lookup.get(dump_id, query.seconds(request, "wait", 0))


@_route("DELETE", "dumps/{id}")
async def remove(service: Service, request: Request) -> Result:
    from_archive = query.flag(request, "from_archive")
    return await service.stored.files.remove(request.path_params["id"], from_archive=from_archive)


@_route("POST", "dumps/{id}/fetch")
async def fetch(service: Service, request: Request) -> Result:
    return await service.stored.files.fetch(request.path_params["id"])


@_route("GET", "dumps/{id}/file")
async def download(service: Service, request: Request) -> Result:
    return Download(request.app.state.downloads, request.path_params["id"])


@_route("POST", "dumps/{id}/verify")
async def verify(service: Service, request: Request) -> Result:
    return await service.stored.files.verify(request.path_params["id"])


@_route("POST", "dumps/{id}/compress")
async def compress(service: Service, request: Request) -> Result:
    return await service.stored.files.compress(request.path_params["id"])


@_route("POST", "dumps/{id}/analyze")
async def analyze(service: Service, request: Request) -> Result:
    dump = await service.stored.lookup.find_stored(request.path_params["id"])
    return Json(await service.stored.reports.kept_or_made(dump))


@_route("GET", "trend")
async def trend(service: Service, request: Request) -> Result:
    query.text(request, "process")  # holders of unrelated programs cannot be compared
    wanted, label = query.dump_filter(request), request.query_params.get("by") or None
    return Json(await find_trend(service.stored, wanted, label))


@_route("POST", "dumps/{id}/diff")
async def diff(service: Service, request: Request) -> Result:
    query.text(request, "before")  # there must be one at least
    dumps = *request.query_params.getlist("before"), request.path_params["id"]
    return await _answer(service, request, DiffQuestion(), *dumps)


async def question(kind: type[Question[Any]], service: Service, request: Request) -> Result:
    asked = questions.from_query(request, kind)
    return await _answer(service, request, asked, request.path_params["id"])


ROUTES += [
    (method, f"/v1/dumps/{{id}}/{name}", partial(question, kind))
    for name, kind in KINDS.items()
    if name not in ("analyze", "diff")  # their routes are above
    for method in ("GET", "POST")
]


@_route("POST", "jobs")
async def start_job(service: Service, request: Request) -> Result:
    asked = await questions.from_body(query.body(request))
    dumps, which = request.query_params.getlist("dump"), query.count(request, "which") or 1

    @asynccontextmanager
    async def started() -> AsyncIterator[RunningJob]:
        with await _start_job(service, asked, dumps, which) as job:
            yield job

    return Holding(started(), questions.streamed_answer)


@_route("GET", "jobs")
async def jobs(service: Service, request: Request) -> Result:
    return service.stored.jobs.statuses()


@_route("DELETE", "jobs/{id}")
async def cancel_job(service: Service, request: Request) -> Result:
    return service.stored.jobs.cancel(request.path_params["id"])


@_route("GET", "timeline")
async def timeline(service: Service, request: Request) -> Result:
    pieces = trace_pieces(service.journal.timeline.region, query.timeline_filter(request))
    return Stream(service.stored.pacer.each(pieces), "application/json")


@_route("DELETE", "timeline")
async def clear_timeline(service: Service, request: Request) -> None:
    service.journal.clear()


@_route("GET", "charts")
async def charts(service: Service, request: Request) -> Result:
    now = microseconds()
    since = now - round(min(query.seconds(request, "span", 600) * 1e6, now))
    charts = Charts(since, now)
    blocks = service.journal.timeline.region.read(Filter(since))
    while True:
        async with service.stored.pacer.slice():
            if (events := next(blocks, None)) is None:
                break
            for event in events:
                charts.add(event)
    return Json({"now": now // 1000, "processes": charts.to_json()})


@_route("POST", "tickets")
async def ticket(service: Service, request: Request) -> Result:
    return Json({"ticket": request.state.tickets.issue(query.text(request, "path"))})


@_route("GET", "token")
async def token(service: Service, request: Request) -> Result:
    contact = request.state.contact
    chosen = contact.read_token if query.flag(request, "read_only") else contact.token
    return Json({"token": chosen}, headers=NO_STORE)


@_route("GET", "/healthz")
async def health(service: Service, request: Request) -> Result:
    service.refuse_if_stopping()
    return Json({"status": "ok"})


@_route("GET", "/metrics")
async def prometheus(service: Service, request: Request) -> Result:
    from ddms_server.service.telemetry import metrics  # most daemons are never scraped

    return Response(await metrics.exposition(service), media_type=metrics.CONTENT_TYPE)


@_route("GET", "/")
async def dashboard(service: Service, request: Request) -> Result:
    return HTMLResponse(pages.dashboard_page(), headers=pages.HEADERS)


ROUTES += dashboard_routes.ROUTES + leak_check_routes.ROUTES


def build_app(service: Service) -> Starlette:
    def endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            try:
                result = await handler(service, request)
            except DdmsError as error:
                return error_response(error)
            return result if isinstance(result, Response) else Json(to_json(result))

        return respond

    routes = [Route(path, endpoint(handler), methods=[method]) for method, path, handler in ROUTES]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_route, 500: _fault})
    app.state.downloads = Downloads(service.stored)
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else None
    return error_response(NotFound(f"no route {request.method} {request.url.path}"), status)


async def _fault(request: Request, error: Exception) -> Response:
    return error_response(DdmsError(f"internal error: {error!r}; see the daemon's log"))


async def _start_job(
    service: Service, asked: Question[Any], names: Sequence[str], which: int = 1
) -> RunningJob:
    is_diff = isinstance(asked, DiffQuestion)
    if not (2 <= len(names) <= MOST_COMPARED if is_diff else len(names) == 1):
        raise InvalidRequest(
            f"the query needs `dump` once, or for a diff 2 to {MOST_COMPARED} dumps"
        )
    dumps = [await service.stored.lookup.find(name) for name in names]
    return service.stored.jobs.start(asked, dumps, which)


async def _answer(
    service: Service, request: Request, asked: Question[Any], *dumps: str
) -> Response:
    with await _start_job(service, asked, dumps) as job:
        return questions.plain_answer(await race(job.reply, lambda: _client_leaves(request)))


async def _client_leaves(request: Request) -> NoReturn:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    raise Disconnected("the client left")
