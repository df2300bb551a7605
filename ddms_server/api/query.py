"""Arguments travel in the query, since a name may hold any character."""

from starlette.requests import Request

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.filters import DumpFilter, parse_labels
from ddms_server.model.text import parse_duration, parse_moment
from ddms_server.timeline.layout import Filter


def text(request: Request, name: str) -> str:
    if value := request.query_params.get(name):
        return value
    raise InvalidRequest(f"the query needs `{name}`")


def flag(request: Request, name: str, default: bool = False) -> bool:
    value = request.query_params.get(name, str(default)).lower()
    if value not in ("true", "false", "1", "0"):
        raise InvalidRequest(f"`{name}` must be true or false, not {value!r}")
    return value in ("true", "1")


def seconds(request: Request, name: str, default: float) -> float:
    return parse_duration(value) if (value := request.query_params.get(name)) else default


def count(request: Request, name: str) -> int | None:
    if not (value := request.query_params.get(name)):
        return None
    if not (value.isascii() and value.isdecimal() and len(value) < 19):
        raise InvalidRequest(f"`{name}` must be a whole number, not {value!r}")
    return int(value)


def labels(request: Request) -> dict[str, str]:
    return parse_labels(request.query_params.getlist("label"))


def dump_filter(request: Request) -> DumpFilter:
    given = request.query_params
    return DumpFilter(
        process=given.get("process") or None,
        host=given.get("host") or None,
        labels=labels(request),
        since=parse_moment(given["since"]) if given.get("since") else None,
    )


def timeline_filter(request: Request) -> Filter:
    given = request.query_params
    ends = {end: parse_moment(given[end]) for end in ("since", "until") if given.get(end)}
    return Filter.of(**ends, process=given.get("process") or None)
