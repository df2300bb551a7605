"""Watching, in the tests' own process, which lines add to the holders of a leak."""

from collections.abc import Generator
from contextlib import suppress
from time import monotonic

from ddms_server.agent.interpreter import threads
from ddms_server.agent.link.session import AgentError
from ddms_server.agent.watching.watch import Holder, Seen, Watch
from ddms_server.model.lines import watched_line
from ddms_server.model.probes import LONGEST_WATCH, PythonProbe
from ddms_server.model.sightings import Sightings

# Each repeat does the same, so a few show it all. No further one begins after these seconds.
MOST_REPEATS, SECONDS = 3, 1.0


def watched_repeats(probes: list[PythonProbe]) -> Generator[None, None, list[Sightings]]:
    """Yield for each repeat of the work, and return what was seen of each holder, if anything."""
    if not (watch := _started(probes)):
        return []
    try:
        deadline = monotonic() + SECONDS
        for _ in range(MOST_REPEATS):
            yield
            if monotonic() > deadline:
                break
    finally:
        watch.end()
    return list(map(_sightings, watch.results()))


def _sightings(seen: Seen) -> Sightings:
    lines = [watched_line(*line, is_whole=seen.is_whole) for line in seen.lines]
    return Sightings(lines, seen.seconds)


def _started(probes: list[PythonProbe]) -> Watch | None:
    started: list[Watch] = []

    def start() -> None:
        with suppress(AgentError):
            started.append(Watch(list(map(_holder, probes)), LONGEST_WATCH))

    threads.run_apart(start)
    return started[0] if started else None


def _holder(probe: PythonProbe) -> Holder:
    lines = [(each.kind, each.file, each.line, each.function) for each in probe.lines]
    return Holder(probe.container_ids, probe.way_ids, lines)
