"""A process under check: its dumps, its figures and its processor time."""

import ipaddress
import time
from collections.abc import Callable
from contextlib import suppress

from ddms_server.cli.render import output
from ddms_server.client.blocking import POLL
from ddms_server.client.for_commands import CommandClient
from ddms_server.local.activity import ProcessorTime, processor_time, uses_port
from ddms_server.model.errors import DdmsError, NotFound
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.targets import (
    AdbTarget,
    PidTarget,
    describe,
    is_pid,
    matching,
    parse_target,
)
from ddms_server.model.text import Address
from ddms_server.model.values import Dump, HeapFigures, Process

STARTING = 3.0  # seconds for a program that was started just before the check to be listed


class Subject:
    """A process under check. Its `series` has the dumps being compared, earliest first.

    It `is_near` if its daemon runs on this machine.
    """

    def __init__(
        self,
        client: CommandClient,
        target: str,
        *,
        name: str,
        labels: dict[str, str],
        is_near: bool,
    ) -> None:
        self.name = name
        self.series: list[Dump] = []
        self._client, self._target, self._labels, self._is_near = client, target, labels, is_near
        self._local_pid: int | None = None
        self.figures = client.heap(target)

    def dump(self) -> None:
        """Add a dump to the series. Raises `DdmsError` if it is no longer the same process."""
        with output.dump_progress(f"dumping {self.name}") as progress:
            dump = self._client.dump(self._target, labels=self._labels, progress=progress)
        if self.series and dump.pid != self.series[-1].pid:
            raise DdmsError("it was restarted during the check")
        if not self.series and self._is_near:
            self._local_pid = _pid_on_this_machine(dump)
        self.series.append(dump)

    def delete(self, dumps: list[Dump]) -> None:
        """Delete dumps early. One that a user is reading is left for the end of the check."""
        for dump in dumps:
            with suppress(DdmsError):
                self._client.remove(dump, from_archive=True)

    def watch_holders(
        self, probes: list[Probe], *, seconds: float, work: Callable[[], object]
    ) -> list[Sightings]:
        return self._client.watch_holders(self._target, probes, seconds=seconds, work=work)

    def read_figures(self) -> HeapFigures:
        """Return the heap's figures now; or the last ones, if the process has gone."""
        with suppress(DdmsError):
            self.figures = self._client.heap(self._target)
        return self.figures

    def room(self) -> int | None:
        """Return the bytes that the process may gain before a limit, or None if none is known."""
        now = self.read_figures()
        in_all = now.cgroup_bytes or now.process_bytes
        pairs = [(now.max_bytes, now.allocated_bytes), (now.process_limit_bytes, in_all)]
        return min((max(most - used, 0) for most, used in pairs if most and used), default=None)

    def processor_time(self) -> ProcessorTime | None:
        """Return the process's time so far; None before its first dump, or if it is remote."""
        if not self._local_pid:
            return None
        # V8's helpers, which collect while it is idle, have no names to tell them by.
        return processor_time(self._local_pid, main_thread_only=self.figures.runtime == "node")


def subjects_of(
    client: CommandClient, target: str, labels: dict[str, str], *, is_near: bool
) -> list[Subject]:
    """Return the processes that TARGET stands for: with a name, all its workers too."""
    if parse_target(target) or is_pid(target):
        return [Subject(client, target, name=target, labels=labels, is_near=is_near)]
    named = _listed_as(client, target)
    names = [process.name for process in named]
    return [
        Subject(
            client,
            process.id,
            name=process.name if names.count(process.name) == 1 else describe([process]),
            labels=labels,
            is_near=is_near,
        )
        for process in named
    ]


def _listed_as(client: CommandClient, target: str) -> list[Process]:
    """Return the processes that a name, id or address stands for, once there are any."""
    deadline = time.monotonic() + STARTING
    while True:
        listed = client.processes()
        if named := matching(listed, target) or [p for p in listed if target in (p.id, p.address)]:
            return named
        if time.monotonic() > deadline:
            connected = describe(listed) or "none"
            raise NotFound(f"no process matches {target!r}; connected: {connected}")
        time.sleep(POLL)


def _pid_on_this_machine(dump: Dump) -> int | None:
    """Return the pid of the dump's process, or None if that runs elsewhere."""
    target = parse_target(dump.address or "")
    if isinstance(target, PidTarget):
        return target.pid
    if not dump.pid or isinstance(target, AdbTarget):
        return None
    with suppress(ValueError, DdmsError):
        address = target.address if target else Address.parse(dump.address or "")
        is_loopback = address.host == "localhost" or ipaddress.ip_address(address.host).is_loopback
        if is_loopback and uses_port(dump.pid, address.port):  # a tunnel may have the port
            return dump.pid
    return None
