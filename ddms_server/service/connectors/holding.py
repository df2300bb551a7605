"""A connector for runtimes that are held while a request uses them, or while they are attached."""

import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import trio

from ddms_server.model import endings
from ddms_server.model.errors import DaemonUnavailable, DdmsError
from ddms_server.race import race
from ddms_server.runtimes.held import HeldRuntime
from ddms_server.runtimes.runtime import Host, Runtime
from ddms_server.service.connectors.connector import AttachOptions, Connector
from ddms_server.service.processes.registry import Registry

RELEASE_TIMEOUT = 5.0

T = TypeVar("T", bound=Hashable)
log = logging.getLogger(__name__)


class _Hold:
    def __init__(self, runtime: HeldRuntime) -> None:
        self.runtime = runtime
        self.users = 0
        self.is_kept = False
        self.is_ending = False
        self.failure: DdmsError | None = DaemonUnavailable(endings.DAEMON_STOPPED)
        self.opened = trio.Event()
        self.released = trio.Event()

    def end_if_unused(self, reason: str) -> None:
        if not self.users and not self.is_kept:
            self.is_ending = True
            self.runtime.close(reason)


class HoldingConnector(Connector[T]):
    def __init__(self, host: Host, registry: Registry, nursery: trio.Nursery) -> None:
        self._host = host
        self._registry = registry
        self._nursery = nursery
        self._holds: dict[T, _Hold] = {}

    @abstractmethod
    def _new_runtime(self, target: T) -> HeldRuntime:
        """Raises a `DdmsError` if there is none."""

    def attached(self) -> list[T]:
        return [target for target, hold in self._holds.items() if hold.is_kept]

    def is_connected(self, target: T) -> bool:
        hold = self._holds.get(target)
        return bool(hold and hold.is_kept and not hold.is_ending)

    @asynccontextmanager
    async def reach(self, target: T) -> AsyncIterator[Runtime]:
        async with self._using(target) as hold:
            yield hold.runtime

    async def attach(self, target: T, options: AttachOptions) -> Runtime | None:
        async with self._using(target) as hold:
            await hold.runtime.prepare()
            hold.is_kept = hold.runtime.is_connected = True
            return hold.runtime

    def detach(self, target: T) -> bool:
        if not (hold := self._holds.get(target)) or not hold.is_kept:
            return False
        hold.is_kept = False
        hold.end_if_unused(endings.DETACHED)
        return True

    @asynccontextmanager
    async def _using(self, target: T, runtime: HeldRuntime | None = None) -> AsyncIterator[_Hold]:
        """A `runtime` that is given is used for a new hold, and released if there is one."""
        while (hold := self._holds.get(target)) and hold.is_ending:
            await hold.released.wait()
        if not hold:
            hold = self._holds[target] = _Hold(runtime or self._new_runtime(target))
            self._nursery.start_soon(self._keep, target, hold)
        hold.users += 1
        try:
            if runtime and runtime is not hold.runtime:
                await runtime.release()
            await hold.opened.wait()
            if hold.failure:
                raise hold.failure
            yield hold
        finally:
            hold.users -= 1
            hold.end_if_unused(endings.REQUEST_OVER)

    async def _keep(self, target: T, hold: _Hold) -> None:
        runtime, reason = hold.runtime, endings.DAEMON_STOPPED
        try:
            await runtime.open()
            hold.failure = None
            hold.opened.set()
            reason = await race(runtime.hold, lambda: self._wait_until_let_go(runtime))
            hold.is_ending = True
            await self._registry.wait_for_dumps(runtime)  # they can tell best how they ended
        except DdmsError as error:
            reason, hold.failure = str(error), error
        except Exception:  # a fault of ours must cost one runtime, not the daemon
            log.exception("internal error while holding %s", target)
            hold.failure = DdmsError(reason := "an internal error; see the daemon's log")
        finally:
            hold.is_ending = True
            hold.opened.set()
            with trio.move_on_after(RELEASE_TIMEOUT, shield=True), suppress(DdmsError):
                await runtime.release()
            await self._registry.remove_when_explained(runtime, reason)
            del self._holds[target]
            hold.released.set()

    async def _wait_until_let_go(self, runtime: HeldRuntime) -> str:
        reason = await runtime.wait_until_closed()
        await self._registry.wait_for_dumps(runtime)
        return reason
