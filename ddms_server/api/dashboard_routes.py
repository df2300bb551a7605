"""What only the dashboard asks for. These routes may change with it."""

from contextlib import aclosing
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response

from ddms_server.api import query
from ddms_server.api.responses import NO_STORE, Json
from ddms_server.model.filters import DumpOrder, DumpSearch
from ddms_server.service import setup
from ddms_server.service.core import Service
from ddms_server.service.dumps.uploads import store_upload
from ddms_server.service.history.overview import ProcessOrder

COUNTERSIGN = "/v1/ui/countersign"  # which needs no token


async def daemon(service: Service, request: Request) -> Response:
    caller = request.state.caller
    keys = await caller.keys_for(request.state.token)
    secrets = keys._asdict() | {"countersign": await caller.countersign()}
    about_caller = {"is_read_only": request.state.is_read_only, "keys": secrets}
    return Json(setup.described(service) | about_caller, headers=NO_STORE)


async def countersign(service: Service, request: Request) -> Response:
    return Json({"countersign": await request.state.caller.countersign()}, headers=NO_STORE)


async def local_programs(service: Service, request: Request) -> Response:
    return Json(await setup.attachable_programs(service))


async def attention(service: Service, request: Request) -> Response:
    return Json(await service.overview.needing_attention(query.words(request), query.page(request)))


async def processes(service: Service, request: Request) -> Response:
    order = query.choice(request, "order", get_args(ProcessOrder))
    words, descending = query.words(request), query.flag(request, "descending")
    return Json(await service.overview.processes(words, order, descending, query.page(request)))


async def process(service: Service, request: Request) -> Response:
    since, until = query.count(request, "since"), query.count(request, "until")
    window = (since, until) if since and until else None
    return Json(await service.overview.process(request.path_params["id"], window))


async def cancel_dump(service: Service, request: Request) -> Response:
    service.requests.withdraw_dumps(query.text(request, "target"))
    return Json(None)


async def dumps(service: Service, request: Request) -> Response:
    page, process_id = query.page(request), request.query_params.get("process")
    wanted = DumpSearch(
        words=query.words(request),
        process_ids=service.overview.ids_of(process_id) if process_id else None,
        order=query.choice(request, "order", get_args(DumpOrder)),
        descending=query.flag(request, "descending", True),
        skip=page.start,
        top=page.stop - page.start,
    )
    found, total = await service.stored.lookup.search(wanted)
    rows, usage = [dump.to_json() for dump in found], await service.stored.lookup.usage()
    return Json({"total": total, "rows": rows, "stored_bytes": usage.bytes})


async def upload(service: Service, request: Request) -> Response:
    service.refuse_if_stopping()
    receipt = service.stored.receipts.issue(request.query_params.get("receipt"))
    try:
        async with aclosing(query.body(request)) as body:
            dump = await store_upload(
                body,
                file_name=query.text(request, "file"),
                size=query.body_size(request),
                address=query.client_address(request),
                intake=service.stored.intake,
                scratch_folder=service.settings.data_dir,
                receipt=receipt,
            )
    finally:
        receipt.ended.set()
    return Json(dump.to_json())


async def abandon_upload(service: Service, request: Request) -> Response:
    dump = await service.stored.receipts.abandon(query.text(request, "receipt"))
    return Json({"dump": dump.to_json() if dump else None})


ROUTES = [
    ("GET", "/v1/ui/daemon", daemon),
    ("GET", COUNTERSIGN, countersign),
    ("GET", "/v1/ui/local-programs", local_programs),
    ("GET", "/v1/ui/attention", attention),
    ("GET", "/v1/ui/processes", processes),
    ("GET", "/v1/ui/processes/{id}", process),
    ("GET", "/v1/ui/dumps", dumps),
    ("POST", "/v1/ui/dump/cancel", cancel_dump),
    ("POST", "/v1/ui/upload", upload),
    ("POST", "/v1/ui/upload/abandon", abandon_upload),
]
