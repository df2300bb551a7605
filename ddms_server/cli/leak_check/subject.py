"""A process under check: its dumps, whether it has worked, and what a dump costs it."""

import ipaddress
from contextlib import suppress

from ddms_server.cli.render import output
from ddms_server.client.blocking import Client
from ddms_server.local.activity import busy_seconds
from ddms_server.model.errors import DdmsError, NotFound
from ddms_server.model.targets import PidTarget, describe, is_pid, matching, parse_target
from ddms_server.model.text import Address
from ddms_server.model.values import Dump, HeapFigures


class Subject:
    """`series` has the dumps that are being compared, earliest first."""

    def __init__(self, client: Client, target: str, labels: dict[str, str], *, is_near: bool):
        self.series: list[Dump] = []
        self.has_worked = False
        self._client, self._target, self._labels, self._is_near = client, target, labels, is_near
        self.figures = client.heap(target)

    @property
    def name(self) -> str:
        return self.series[-1].process if self.series else self._target

    @property
    def is_on_this_machine(self) -> bool:
        """Return whether its pid is one of this machine's. That is unknown before a dump."""
        return self._is_near and bool(self.series) and _is_local(self.series[-1])

    def dump(self) -> None:
        """Add a dump to the series. Raises `DdmsError` if it is no longer the same process."""
        with output.dump_progress(f"dumping {self.name}") as progress:
            dump = self._client.dump(self._target, labels=self._labels, progress=progress)
        if self.series and dump.pid != self.series[-1].pid:
            raise DdmsError(f"{self.name} was restarted during the check; check it again")
        self.series.append(dump)

    def delete(self, dumps: list[Dump]) -> None:
        for dump in dumps:
            self._client.remove(dump, from_archive=True)

    def read_figures(self) -> HeapFigures:
        self.figures = self._client.heap(self._target)
        return self.figures

    def room(self) -> int | None:
        """Return the bytes that it may gain before its first limit, or None if none is known."""
        now = self.read_figures()
        in_all = now.cgroup_bytes or now.process_bytes
        pairs = [(now.max_bytes, now.allocated_bytes), (now.process_limit_bytes, in_all)]
        return min((max(most - used, 0) for most, used in pairs if most and used), default=None)

    def busy_seconds(self) -> float | None:
        """Return its processor time so far, or None unless it runs on this machine."""
        return busy_seconds(self.series[-1].pid or 0) if self.is_on_this_machine else None


def subjects_of(
    client: Client, target: str, labels: dict[str, str], *, is_near: bool
) -> list[Subject]:
    """Return the processes that TARGET stands for: with a name, all its workers too."""
    targets = [target]
    if not parse_target(target) and not is_pid(target):
        listed = client.processes()
        named = matching(listed, target) or [p for p in listed if target in (p.id, p.address)]
        if not named:
            raise NotFound(
                f"no process matches {target!r}; connected: {describe(listed) or 'none'}"
            )
        targets = [process.id for process in named]
    return [Subject(client, each, labels, is_near=is_near) for each in targets]


def _is_local(dump: Dump) -> bool:
    """Return whether the daemon reached the process by its pid, or was dialled on loopback."""
    if not dump.pid:
        return False
    if target := parse_target(dump.address or ""):
        return isinstance(target, PidTarget)
    with suppress(ValueError, DdmsError):
        is_loopback = ipaddress.ip_address(Address.parse(dump.address or "").host).is_loopback
        return is_loopback and dump.runtime != "android"
    return False
