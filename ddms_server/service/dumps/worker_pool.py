"""Which job may have a worker now, and which worker.

Jobs start in order, while the memory that they will need fits in a budget; one by itself always
starts. Jobs on one dump take turns, and so share its build and its worker, which keeps the dump
open for a while. A job that may run long can let the others pass.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import trio

from ddms_server.service.dumps.workers import Worker

MOST_BUSY, MOST_IDLE = 8, 2
IDLE_SECONDS = 60.0
SHARE_OF_FREE_MEMORY = 0.5


@dataclass(eq=False)
class Need:
    """The bytes for a job: `to_open` if no worker has its dump open, and else `when_open`."""

    dump: str
    to_open: int
    when_open: int


@dataclass(eq=False)
class _Lease:
    dump: str
    bytes: int
    keeps_turn: bool = True
    is_dump_gone: bool = False


@dataclass(eq=False)
class _Idle:
    worker: Worker
    dump: str
    waiting: trio.CancelScope


class WorkerPool:
    """With no `budget` it is half of the memory that is free when the first of some jobs starts."""

    def __init__(self, nursery: trio.Nursery, budget: int | None) -> None:
        self._nursery, self._fixed_budget, self._budget = nursery, budget, 0
        self._waiting: list[Need] = []
        self._busy: list[_Lease] = []
        self._idle: list[_Idle] = []
        self._changed = trio.Event()

    @asynccontextmanager
    async def worker_for(self, need: Need) -> AsyncIterator[Worker]:
        """If the block raises or is cancelled, the worker is ended."""
        lease = await self._turn_of(need)
        try:
            worker = self._take_idle(need.dump) or await Worker.start()
            try:
                yield worker
            except BaseException:
                await worker.aclose()
                raise
            self._keep(worker, need.dump)
            if lease.is_dump_gone:
                self.forget(need.dump)
        finally:
            self._busy.remove(lease)
            self._announce()

    def let_others_pass(self, dump: str) -> None:
        for lease in self._busy:
            lease.keeps_turn &= lease.dump != dump
        self._announce()

    def forget(self, dump: str) -> None:
        """End its workers once they are idle, since they keep its space on the disk."""
        for lease in self._busy:
            lease.is_dump_gone |= lease.dump == dump
        for idle in self._idle:
            if idle.dump == dump:
                idle.waiting.cancel()

    def end_idle(self) -> None:
        """End every idle worker. Each may have any dump open that it was ever asked about."""
        for idle in self._idle:
            idle.waiting.cancel()

    async def _turn_of(self, need: Need) -> _Lease:
        self._waiting.append(need)
        try:
            while not (lease := self._lease_if_next(need)):
                await self._changed.wait()
        finally:
            self._waiting.remove(need)
            self._announce()
        self._busy.append(lease)
        return lease

    def _lease_if_next(self, need: Need) -> _Lease | None:
        taken = {lease.dump for lease in self._busy if lease.keeps_turn}
        if need is not next((each for each in self._waiting if each.dump not in taken), None):
            return None
        is_open = need.dump in {each.dump for each in self._busy} | {i.dump for i in self._idle}
        lease = _Lease(need.dump, need.when_open if is_open else need.to_open)
        if not self._busy:
            from ddms_server.system import memory  # most daemons are never asked a question

            self._budget = self._fixed_budget or int(
                memory.free_on_machine() * SHARE_OF_FREE_MEMORY
            )
            return lease
        fits = lease.bytes + sum(each.bytes for each in self._busy) <= self._budget
        return lease if fits and len(self._busy) < MOST_BUSY else None

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def _take_idle(self, dump: str) -> Worker | None:
        """One that has the dump open; or else the oldest, if no other could be kept."""
        usable = [i for i in self._idle if i.worker.is_alive and not i.waiting.cancel_called]
        spare = usable if len(usable) >= MOST_IDLE else []
        for idle in [*(each for each in usable if each.dump == dump), *spare]:
            self._idle.remove(idle)
            idle.waiting.cancel()
            return idle.worker
        return None

    def _keep(self, worker: Worker, dump: str) -> None:
        idle = _Idle(worker, dump, trio.CancelScope())
        self._idle.append(idle)
        for extra in self._idle[:-MOST_IDLE]:
            extra.waiting.cancel()
        self._nursery.start_soon(self._end_unless_taken, idle)

    async def _end_unless_taken(self, idle: _Idle) -> None:
        try:
            with idle.waiting:
                await trio.sleep(IDLE_SECONDS)
        finally:
            if idle in self._idle:
                self._idle.remove(idle)
                await idle.worker.aclose()
