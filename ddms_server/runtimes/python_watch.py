"""Turning probes into a request to the Python agent, and its reply into sightings."""

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.lines import watched_line
from ddms_server.model.probes import PythonProbe
from ddms_server.model.sightings import Sightings
from protocol import ProtocolError, chunks


def begin_request(probes: list[PythonProbe], seconds: float) -> chunks.BeginWatch:
    """Return the request. Raises `InvalidRequest` if the wire has no room for a probe."""
    request = chunks.BeginWatch(round(seconds * 1000), tuple(map(_holder, probes)))
    try:
        request.encode()
    except ProtocolError:
        raise InvalidRequest("a probe has a number out of range, or too long a list") from None
    return request


def sightings_in(reply: chunks.WatchEnded) -> list[Sightings]:
    return list(map(_sightings, reply.holders))


def _holder(probe: PythonProbe) -> chunks.WatchedHolder:
    lines = (chunks.CodeLine(e.kind, e.file, e.line, e.function) for e in probe.lines)
    return chunks.WatchedHolder(tuple(probe.container_ids), tuple(probe.way_ids), tuple(lines))


def _sightings(seen: chunks.SeenHolder) -> Sightings:
    lines = []
    for each in seen.lines:
        if stack := [(at.file, at.line, at.function) for at in each.stack]:
            lines.append(watched_line(each.kind, each.times, stack, is_whole=seen.is_whole))
    return Sightings(lines, seen.milliseconds / 1000, list(seen.notes))
