"""What the service needs from a runtime, and what a runtime needs from the service."""

from abc import ABC, abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import trio

from ddms_server.link.connection import Connection
from ddms_server.link.neighbours import Neighbours
from ddms_server.link.watchdog import Watchdog
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import DdmsError, NotSupported
from ddms_server.model.memory_account import MemoryAccount
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.values import (
    MAX_NAME,
    UNNAMED,
    DumpOptions,
    HeapFigures,
    Process,
    RuntimeKind,
)
from ddms_server.runtimes.arriving import ArrivingDump
from ddms_server.runtimes.metering import Meter
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Intake, Transfer
from ddms_server.store.store import DumpOrigin
from ddms_server.system.memory import Gauge

ANSWER_TIMEOUT = 10.0
COLLECT_TIMEOUT = 120.0
FIRST_PASS_TIMEOUT = 600.0  # a runtime is silent while it measures its heap

NOTHING_TO_RESET = "only a program under `ddms native` has counters to reset"


@dataclass(frozen=True)
class Identity:
    name: str = UNNAMED
    pid: int | None = None
    runtime: RuntimeKind = "other"
    vm: str | None = None


@dataclass(frozen=True)
class RequestedDump:
    """A dump that was asked for, at this `time` by trio's clock."""

    options: DumpOptions
    time: float


class Observer(Protocol):
    def identified(self, runtime: "Runtime") -> None:
        """The runtime is ready to be listed, or its identity has changed."""

    def process_of(self, runtime: "Runtime") -> Process | None:
        """As it was last listed, if it ever was."""

    def measured(
        self, runtime: "Runtime", figures: HeapFigures, after_gc: bool = False
    ) -> None: ...


@dataclass(frozen=True)
class Host:
    intake: Intake
    observer: Observer
    counters: Counter[str]
    stall_timeout: float
    watchdog: Watchdog
    neighbours: Neighbours

    def connection(self, stream: trio.SocketStream, address: str) -> Connection:
        return Connection(stream, address, stall_timeout=self.stall_timeout, watchdog=self.watchdog)


class Runtime(ABC):
    """One observed program. Its requests end in a result or a `DdmsError`, never in a hang."""

    is_connected = True  # all the time, so that asking it takes nothing from anyone
    counts_garbage = False  # in its figures, so that a high one shows nothing until it collects
    can_collect = True  # it has a garbage collector
    samples_collect = False  # each makes it collect, so none is taken that nobody needs
    tells_limit = True  # of its heap, if it has one; known without a sample
    has_own_agent = False  # one of ours runs in it, and has dialled in
    is_hotspot = False  # so that, on this machine, it can be told to dump when it runs out
    has_account = False  # of all its memory, if it is on this machine or can tell of it
    wants_number = False  # after its name, if another process has the same
    serial: str | None = None  # of its Android device

    def __init__(self, host: Host, address: str) -> None:
        self.host = host
        self.address = address
        self.identity = Identity()
        self.listed = trio.Event()
        self._transfers: list[Transfer] = []
        self.meter = Meter()
        self._pid_looked_for: int | None = None

    @abstractmethod
    async def heap(self) -> HeapFigures:
        """The observer hears of the figures too."""

    @abstractmethod
    async def collect(self) -> None: ...

    @abstractmethod
    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        """Report the transfer once it has begun, and return when it has ended.

        The caller asks for one at a time. Later failures are recorded in the dump, not raised.
        """

    @abstractmethod
    def close(self, reason: str) -> None:
        """Let go of the program, which runs on."""

    async def ping(self) -> bool:
        """Return True once it has answered, or False at once if it has no harmless question.

        It may be cancelled with no harm. Raises `TimedOut` if it gives up before the caller does.
        """
        return False

    async def sample(self) -> None:
        """Have the observer hear of the figures, now or soon. It never forces a collection."""
        await self.heap()

    async def sample_at_any_cost(self) -> None:
        """Do what `sample` does, even if the only way is one that makes the program collect."""
        await self.sample()

    def sample_now(self) -> bool:
        """Do what `sample` does, if that needs no waiting. Returns whether it was done."""
        return False

    async def account(self) -> MemoryAccount | None:
        """Return all of the program's memory in parts, or None if it cannot be seen.

        It raises no `DdmsError`, and never makes the program collect.
        """
        with suppress(DdmsError):
            if self.has_account and (survey := await self._survey()):
                self.meter.remember(survey)
                return survey.account()
        return None

    async def refine(self, survey: Survey) -> None:
        """Divide what /proc shows further, by what the runtime knows of itself."""
        survey.settle_malloc()

    async def survey_from_inside(self) -> Survey | None:
        """Return what the runtime alone can tell of its memory, for when /proc does not show it."""
        return None

    async def _survey(self) -> Survey | None:
        self._look_for_process()
        if not self.meter.gauge:
            return await self.survey_from_inside()
        with LocalProcess(self.meter.gauge.pid) as process:
            survey = await Survey.of(process)
        await self.refine(survey)
        return survey

    def _look_for_process(self) -> None:
        """Give the meter its gauge. It is tried once for a pid, since the proof can be slow."""
        if self.has_account and self.identity.pid != self._pid_looked_for:
            self._pid_looked_for = self.identity.pid
            with suppress(DdmsError), self.local_process() as process:
                self.meter.gauge = Gauge(process.pid)

    async def reset(self) -> None:
        raise NotSupported(NOTHING_TO_RESET)

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        """Return what was seen of each probe's holder while `watch.wait()` was awaited.

        The program must end the watch by itself soon after `watch.seconds`, in case we are killed.
        Only the daemon's end cancels this.
        """
        raise NotSupported("a program that is reached in this way cannot be watched")

    def local_process(self) -> LocalProcess:
        """For the caller to close. Raises a `DdmsError` unless it is proven to be that process."""
        raise NotSupported("it is not known to run on this machine")

    def measured(self, figures: HeapFigures, after_gc: bool = False) -> HeapFigures:
        """Tell the observer of the figures, and return them. The process's memory is added."""
        self._look_for_process()
        figures = self.meter.completed(figures)
        self.host.observer.measured(self, figures, after_gc)
        return figures

    @property
    def is_sending(self) -> bool:
        """Whether a dump is on its way to the store, asked for or not."""
        return any(not each.has_ended for each in self._transfers)

    def identify(self, **known: Any) -> None:
        """Take in what has been learnt, and have the runtime listed."""
        known = {k: v[:MAX_NAME] if isinstance(v, str) else v for k, v in known.items() if v}
        before, self.identity = self.identity, replace(self.identity, **known)
        if self.identity != before or not self.listed.is_set():
            self.listed.set()
            self.host.observer.identified(self)

    def origin(self, method: str, options: DumpOptions) -> DumpOrigin:
        process = self.host.observer.process_of(self)
        return DumpOrigin(
            process=process.name if process else self.identity.name,
            method=method,
            pid=self.identity.pid,
            runtime=self.identity.runtime,
            process_id=process.id if process else None,
            address=self.address,
            device=self.serial,
            rule=options.rule,
            reason=options.reason,
            labels=options.labels,
            redacted=options.redact,
        )

    async def begin_dump(
        self, request: RequestedDump, method: str, announced: int | None, gc: bool | None
    ) -> ArrivingDump:
        """`gc` is None if it is unknown."""
        self.identify()
        origin = replace(self.origin(method, request.options), gc=gc)
        waited = trio.current_time() - request.time
        transfer = await self.host.intake.begin(origin, announced, waited=waited)
        self._transfers = [t for t in self._transfers if not t.has_ended] + [transfer]
        return ArrivingDump(transfer, self.host.watchdog, request.time)
