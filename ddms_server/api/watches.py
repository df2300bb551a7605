"""A watch over HTTP: reading its probes from the request, and streaming what it has seen."""

import json
from collections.abc import AsyncGenerator

import trio
from starlette.responses import Response

from ddms_server.api.questions import small_body
from ddms_server.api.responses import HEARTBEAT, Stream, error_response
from ddms_server.model import serial
from ddms_server.model.errors import DdmsError, InvalidRequest
from ddms_server.model.probes import MOST_PROBES, Probe, probe_from_json
from ddms_server.service.processes.watches import RunningWatch


async def probes_in(pieces: AsyncGenerator[bytes]) -> list[Probe]:
    """Return the probes of a request's body, or raise `InvalidRequest`."""
    try:
        given = json.loads(await small_body(pieces))
    except (ValueError, RecursionError):
        given = None
    if not serial.fits(list[Probe], given) or not 1 <= len(given) <= MOST_PROBES:
        raise InvalidRequest(f"the request's body must be a list of 1 to {MOST_PROBES} probes")
    return list(map(probe_from_json, given))


def streamed_sightings(running: RunningWatch) -> Response:
    """Return lines of JSON: the watch's id while it lasts, and last an error or the sightings."""
    if isinstance(running.outcome, DdmsError):
        return error_response(running.outcome)

    async def lines() -> AsyncGenerator[bytes]:
        while not running.has_ended.is_set():
            yield _line({"watch": running.id})
            with trio.move_on_after(HEARTBEAT):
                await running.has_ended.wait()
        if isinstance(outcome := running.outcome, DdmsError):
            yield _line({"error": str(outcome), "code": outcome.code})
        else:
            yield _line({"sightings": serial.to_json(outcome)})

    return Stream(lines(), "application/x-ndjson")


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
