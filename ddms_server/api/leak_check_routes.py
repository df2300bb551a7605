"""The dashboard's "Check for leaks". The read-only token may use none of these routes."""

from starlette.requests import Request
from starlette.responses import Response

from ddms_server.api import query
from ddms_server.api.responses import NO_STORE, Json
from ddms_server.model.errors import InvalidRequest, NotFound
from ddms_server.service.core import Service
from ddms_server.service.history.history import History
from ddms_server.service.processes.leak_checks import LeakCheck

USUAL_ROUND = 5.0  # seconds, as for `ddms leaks`
SHORTEST_ROUND, LONGEST_ROUND = 0.01, 86_400.0


async def start(service: Service, request: Request) -> Response:
    service.refuse_if_stopping()
    history, every = _history(service, request), query.seconds(request, "every", USUAL_ROUND)
    if not SHORTEST_ROUND <= every <= LONGEST_ROUND:
        raise InvalidRequest("`every` must be between 10ms and a day")
    if not service.registry.with_id(history.subject.id):
        raise NotFound("the process has gone, so it cannot be checked")
    check = service.leak_checks.start(
        history.id, target=history.subject.id, every=every, contact=request.state.contact
    )
    return Json(check.progress())


async def progress(service: Service, request: Request) -> Response:
    check = await _latest(service, request)
    return Json(check and check.progress(), headers=NO_STORE)


async def answer(service: Service, request: Request) -> Response:
    check = await _check(service, request)
    return Json(check.answer, headers=NO_STORE)


async def cancel(service: Service, request: Request) -> Response:
    check = await _check(service, request)
    check.cancelled.set()
    return Json(check.progress())


def _history(service: Service, request: Request) -> History:
    if history := service.journal.histories.get(request.path_params["id"]):
        return history
    raise NotFound("the daemon has no history of that process")


async def _latest(service: Service, request: Request) -> LeakCheck | None:
    return await service.leak_checks.latest(_history(service, request).id, service.stored.lookup)


async def _check(service: Service, request: Request) -> LeakCheck:
    if check := await _latest(service, request):
        return check
    raise NotFound("the daemon has no check of that process")


ROUTES = [
    ("POST", "/v1/ui/leak-checks/{id}", start),
    ("GET", "/v1/ui/leak-checks/{id}", progress),
    ("GET", "/v1/ui/leak-checks/{id}/answer", answer),
    ("DELETE", "/v1/ui/leak-checks/{id}", cancel),
]
