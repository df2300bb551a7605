"""Having the daemon watch holders in a program, while the caller makes that work."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from ddms_server.client.transport import PATIENT, Transport
from ddms_server.model import serial
from ddms_server.model.errors import DaemonUnavailable, error_for
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings


def sightings_during(
    work: Callable[[], object],
    transport: Transport,
    *,
    target: str,
    probes: list[Probe],
    seconds: float,
) -> list[Sightings]:
    """Do the work, and return what was seen of each probe's holder in its first `seconds`."""
    body = json.dumps(serial.to_json(probes)).encode()
    lines = transport.stream(
        "POST",
        "probes",
        target=target,
        seconds=f"{seconds:.3f}",
        upload=[body],
        by_line=True,
        timeout=PATIENT,
    )
    with closing(lines):
        message = _next_message(lines)
        if "watch" in message:
            work()
            transport.call("DELETE", f"probes/{message['watch']}")
        while "watch" in message:
            message = _next_message(lines)
    if "error" in message:
        raise error_for(message["code"], message["error"])
    return [Sightings.from_json(each) for each in message["sightings"]]


def _next_message(pieces: Iterator[bytes]) -> dict[str, Any]:
    line = b""
    for piece in pieces:
        if (line := line + piece).endswith(b"\n"):
            return dict(json.loads(line))
    raise DaemonUnavailable("the daemon went away before it had answered")
