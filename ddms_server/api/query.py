"""Reading a request. Arguments travel in the query, since a name may hold any character."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from ddms_server.model import serial
from ddms_server.model.errors import Disconnected, InvalidRequest
from ddms_server.model.filters import DumpFilter, parse_labels
from ddms_server.model.text import Address, parse_duration, parse_moment
from ddms_server.timeline.layout import Filter

PAGE, LONGEST_PAGE = 20, 500
MOST_WORDS, LONGEST_SEARCH = 8, 1000

T = TypeVar("T")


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


def moment(request: Request, name: str) -> datetime | None:
    given = request.query_params.get(name)
    return parse_moment(given) if given else None


def count(request: Request, name: str) -> int | None:
    if not (value := request.query_params.get(name)):
        return None
    if not (value.isascii() and value.isdecimal() and len(value) < 19):
        raise InvalidRequest(f"`{name}` must be a whole number, not {value!r}")
    return int(value)


def fields(request: Request, kind: type) -> dict[str, Any]:
    """Return, by key, the query's values for a dataclass's fields, other than those of text."""
    values = {}
    for field in serial.fields_of(kind):
        if field.key not in request.query_params:
            continue
        if parse := field.metadata.get("parse"):
            values[field.key] = parse(request.query_params[field.key])
        elif field.types[0] is bool:
            values[field.key] = flag(request, field.key)
        elif field.types[0] is int:
            values[field.key] = count(request, field.key)
    return values


def choice(request: Request, name: str, choices: Sequence[T]) -> T:
    """Return the choice that the query names, or the first if it names none."""
    given = request.query_params.get(name) or choices[0]
    if given not in choices:
        raise InvalidRequest(f"`{name}` must be one of {', '.join(map(str, choices))}")
    return choices[choices.index(given)]


def page(request: Request) -> slice:
    skip, top = count(request, "skip") or 0, count(request, "top") or PAGE
    if top > LONGEST_PAGE:
        raise InvalidRequest(f"`top` may be {LONGEST_PAGE} at most")
    return slice(skip, skip + top)


def words(request: Request) -> list[str]:
    search = request.query_params.get("search", "")
    if len(found := search.split()) > MOST_WORDS or len(search) > LONGEST_SEARCH:
        raise InvalidRequest(f"a search has up to {MOST_WORDS} words, and {LONGEST_SEARCH} letters")
    return found


def labels(request: Request) -> dict[str, str]:
    return parse_labels(request.query_params.getlist("label"))


def dump_filter(request: Request) -> DumpFilter:
    given = request.query_params
    return DumpFilter(
        process=given.get("process") or None,
        host=given.get("host") or None,
        labels=labels(request),
        since=moment(request, "since"),
    )


def timeline_filter(request: Request) -> Filter:
    given = request.query_params
    ends = {end: parse_moment(given[end]) for end in ("since", "until") if given.get(end)}
    return Filter.of(**ends, process=given.get("process") or None)


def client_address(request: Request) -> str | None:
    return request.client and str(Address(*request.client))


def body_size(request: Request) -> int | None:
    return int(length) if (length := request.headers.get("content-length")) else None


async def body(request: Request) -> AsyncGenerator[bytes]:
    try:
        async with aclosing(request.stream()) as pieces:
            async for piece in pieces:
                yield piece
    except ClientDisconnect:
        raise Disconnected("the upload was cut off") from None
