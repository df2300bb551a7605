"""The watches of holders that are under way. Each lasts as long as its client wants it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio

from ddms_server.model.errors import DdmsError
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.race import race
from ddms_server.runtimes.watch import Watch
from ddms_server.service.processes.requests import Requests


@dataclass
class RunningWatch:
    """A watch that a client has asked for. It has an `outcome` once it `has_ended`."""

    watch: Watch
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    has_ended: trio.Event = field(default_factory=trio.Event)
    outcome: list[Sightings] | DdmsError = field(default_factory=list)


class Watches:
    def __init__(self, requests: Requests, nursery: trio.Nursery) -> None:
        self._requests, self._nursery = requests, nursery
        self._running: dict[str, RunningWatch] = {}

    @asynccontextmanager
    async def started(
        self, target: str, probes: list[Probe], seconds: float
    ) -> AsyncIterator[RunningWatch]:
        """Start a watch, and yield it once it has begun or ended. Leaving the block ends it."""
        running = RunningWatch(Watch(seconds))

        async def run() -> None:
            try:
                running.outcome = await self._requests.watch_holders(target, probes, running.watch)
            except DdmsError as error:
                running.outcome = error
            except Exception as error:  # a fault of ours must cost one watch, not the daemon
                running.outcome = DdmsError(f"internal error: {error!r}")
            running.has_ended.set()

        self._running[running.id] = running
        self._nursery.start_soon(run)
        try:
            await race(running.watch.has_begun.wait, running.has_ended.wait)
            yield running
        finally:
            running.watch.end()
            del self._running[running.id]

    def end(self, watch_id: str) -> None:
        """Have a watch end now, unless it is over."""
        if running := self._running.get(watch_id):
            running.watch.end()
