"""What the service needs from a runtime, and what a runtime needs from the service."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Protocol

import trio

from ddms_server.link.connection import Connection
from ddms_server.link.watchdog import Watchdog
from ddms_server.link.watchdog_process import SILENT_SECONDS
from ddms_server.model.errors import NotSupported
from ddms_server.model.values import MAX_NAME, UNNAMED, DumpOptions, HeapFigures, RuntimeKind
from ddms_server.store.intake import Intake, Transfer
from ddms_server.store.store import Origin

ANSWER_TIMEOUT = 10.0
COLLECT_TIMEOUT = 120.0
FIRST_PASS_TIMEOUT = 600.0  # a runtime is silent while it measures its heap


@dataclass(frozen=True)
class Identity:
    name: str = UNNAMED
    pid: int | None = None
    runtime: RuntimeKind = "other"
    vm: str | None = None


class Observer(Protocol):
    def identified(self, runtime: "Runtime") -> None:
        """The runtime is ready to be listed, or its identity has changed."""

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

    def connection(self, stream: trio.SocketStream, address: str) -> Connection:
        return Connection(stream, address, stall_timeout=self.stall_timeout, watchdog=self.watchdog)


class Runtime(ABC):
    """One observed program. Its requests end in a result or a `DdmsError`, never in a hang."""

    is_connected = True  # all the time, so that asking it takes nothing from anyone
    serial: str | None = None  # of its Android device

    def __init__(self, host: Host, address: str) -> None:
        self.id = ""  # given when it is listed
        self.host = host
        self.address = address
        self.identity = Identity()
        self.listed = trio.Event()
        self.is_gone = False
        self.dump_turn = trio.StrictFIFOLock()
        self.asked: tuple[float, DumpOptions] | None = None  # the dump whose turn it is
        self._transfers: list[Transfer] = []

    @abstractmethod
    async def heap(self) -> HeapFigures:
        """The observer hears of the figures too."""

    @abstractmethod
    async def collect(self) -> None: ...

    @abstractmethod
    async def dump(self, options: DumpOptions, task_status: trio.TaskStatus[Transfer]) -> None:
        """Report the transfer once it has begun, and return when it has ended.

        The caller holds `dump_turn`. Later failures are recorded in the dump, not raised.
        """

    @abstractmethod
    def close(self, reason: str) -> None:
        """Let go of the program, which runs on."""

    async def sample(self) -> None:
        """Have the observer hear of the figures, now or soon."""
        await self.heap()

    async def reset(self) -> None:
        raise NotSupported("only a program under `ddms native` has counters to reset")

    def measured(self, figures: HeapFigures, after_gc: bool = False) -> HeapFigures:
        self.host.observer.measured(self, figures, after_gc)
        return figures

    @property
    def is_dumping(self) -> bool:
        return self.dump_turn.locked() or any(not each.has_ended for each in self._transfers)

    def identify(self, **known: Any) -> None:
        """Take in what has been learnt, and have the runtime listed."""
        known = {k: v[:MAX_NAME] if isinstance(v, str) else v for k, v in known.items() if v}
        before, self.identity = self.identity, replace(self.identity, **known)
        if not self.is_gone and (self.identity != before or not self.listed.is_set()):
            self.listed.set()
            self.host.observer.identified(self)

    def origin(self, method: str) -> Origin:
        who, asked = self.identity, self.asked[1] if self.asked else DumpOptions()
        return Origin(
            *(who.name, method, who.pid, who.runtime),
            process_id=self.id,
            address=self.address,
            device=self.serial,
            rule=asked.rule,
            reason=asked.reason,
            labels=asked.labels,
        )

    async def explain_cut(self, cut: str) -> str:
        """A better reason for a dump that ended early, if the runtime can find one."""
        return cut

    async def begin_dump(self, method: str, announced: int | None, gc: bool | None) -> Transfer:
        """`gc` says whether the program collected first, if that is known."""
        self.identify()
        began = trio.current_time()
        waited = began - self.asked[0] if self.asked else 0
        origin = replace(self.origin(method), gc=gc)
        transfer = await self.host.intake.begin(origin, announced, waited=waited)

        async def explain(cut: str) -> str:
            if self.host.watchdog.has_let_go_since(began):
                return f"ddms was stopped for over {SILENT_SECONDS} s, so the program was let go"
            return await self.explain_cut(cut)

        transfer.explain_cut = explain
        self._transfers = [t for t in self._transfers if not t.has_ended] + [transfer]
        return transfer
