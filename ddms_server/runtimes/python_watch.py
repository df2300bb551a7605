"""Turning probes into a request to the Python agent, and its reply into sightings."""

from ddms_server.model.lines import watched_line
from ddms_server.model.probes import PythonProbe
from ddms_server.model.sightings import Sightings
from protocol import chunks


def begin_request(probes: list[PythonProbe], seconds: float) -> chunks.BeginWatch:
    return chunks.BeginWatch(round(seconds * 1000), tuple(map(_holder, probes)))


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
