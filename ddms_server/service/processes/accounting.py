"""Dividing the memory of sampled processes into parts, as often as that is cheap."""

import logging
import math
from collections import deque
from dataclasses import dataclass, field

import trio

from ddms_server.service.processes.registry import Entry

# An account walks the process's page tables, and may hold one of its locks. Even if the program
# paid for all of the time that this takes, it would lose only this share of a core.
MOST_SHARE = 0.004
COSTS_KEPT = 3  # the lowest of these counts, since a busy machine or a pause draws one out
SHORTEST_PAUSE = 1.0  # however fast the samples come
LONGEST_PAUSE = 300.0  # as after a program that did not answer
WORKERS = 4  # so that a few programs that do not answer hold up no other
REST_PER_COST = 40  # with which all workers together take a tenth of the daemon's time
LONGEST_REST = 2.0

log = logging.getLogger(__name__)


@dataclass
class _Schedule:
    entry: Entry
    due: float = 0.0
    costs: deque[float] = field(default_factory=lambda: deque(maxlen=COSTS_KEPT))


class Accountant:
    """Divides each sampled process's memory into parts again, in the background.

    A sample that finds the last division too old queues a new one, which later samples then use.
    """

    def __init__(self, nursery: trio.Nursery) -> None:
        self._followed: set[Entry] = set()
        self._queue, waiting = trio.open_memory_channel[_Schedule](math.inf)
        for _ in range(WORKERS):
            nursery.start_soon(self._work, waiting)

    def consider(self, entry: Entry) -> None:
        if entry not in self._followed and entry.runtime.has_account:
            self._followed.add(entry)
            schedule = _Schedule(entry, due=trio.current_time() + SHORTEST_PAUSE / 2)
            entry.on_figures.append(lambda _: self._queue_if_due(schedule))
            entry.on_removal.append(lambda: self._followed.remove(entry))

    def _queue_if_due(self, schedule: _Schedule) -> None:
        if trio.current_time() >= schedule.due:
            schedule.due = math.inf
            self._queue.send_nowait(schedule)

    async def _work(self, waiting: trio.MemoryReceiveChannel[_Schedule]) -> None:
        async for schedule in waiting:
            if schedule.entry.is_dumping:
                schedule.due = 0.0
                continue
            began = trio.current_time()
            await _renew(schedule.entry)
            schedule.costs.append(cost := trio.current_time() - began)
            pause = max(min(schedule.costs) / MOST_SHARE, SHORTEST_PAUSE)
            schedule.due = began + min(pause, LONGEST_PAUSE)
            await trio.sleep(min(cost * REST_PER_COST, LONGEST_REST))


async def _renew(entry: Entry) -> None:
    with entry.lifetime():
        try:
            await entry.runtime.account()
        except Exception:  # a fault of ours must not end the daemon
            log.exception("internal error in the account of %s", entry.runtime.address)
