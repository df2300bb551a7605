"""The command line's client. What it adds to `Client` is not public, and may change."""

from collections.abc import Callable
from typing import Any

from ddms_server.client.blocking import Client
from ddms_server.client.questions import ask
from ddms_server.client.transport import PATIENT
from ddms_server.client.watching import sightings_during
from ddms_server.model.probes import Probe
from ddms_server.model.questions import Answer, Question
from ddms_server.model.sightings import Sightings
from ddms_server.model.values import Dump


class CommandClient(Client):
    def ask(
        self, question: Question[Any], *dumps: str, progress: Callable[[str], object]
    ) -> Answer:
        """Return the whole answer, with its total and notes. `progress` is told of each stage."""
        return ask(self._transport, question, *dumps, progress=progress)

    def watch_holders(
        self, target: str, probes: list[Probe], *, seconds: float, work: Callable[[], object]
    ) -> list[Sightings]:
        """Return what was seen of each probe's holder during the work, or its first `seconds`."""
        return sightings_during(
            work, self._transport, target=target, probes=probes, seconds=seconds
        )

    def fetch(self, dump: Dump) -> Dump:
        """Return the dump's record, once the daemon has its file back from the archive."""
        return self._with_file(dump)

    def dashboard(self, *, once: bool, read_only: bool = False, page: str = "") -> str:
        """Return the dashboard's address. With `once` it has a ticket in place of the token."""
        return self._transport.dashboard(once=once, read_only=read_only, page=page)

    def finish_run(self, token: str) -> list[Dump]:
        """Say that the command of a `ddms run` has ended, and return the dumps that it left."""
        stored = self._call("POST", f"runs/{token}/finish", timeout=PATIENT)
        return [Dump.from_json(each) for each in stored]
