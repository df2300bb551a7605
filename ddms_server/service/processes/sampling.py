"""Asking processes for their heap figures, again and again."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from ddms_server.model.errors import DdmsError, NotSupported
from ddms_server.model.targets import describe
from ddms_server.model.values import HeapFigures
from ddms_server.service.processes.registry import Entry
from ddms_server.service.settings import ANDROID_SAMPLE_EVERY, SAMPLE_EVERY

FIRST_SAMPLE_AFTER = 1.0  # an agent that only pushes a dump has begun by then
WATCH_BACKLOG = 1024
SLOTS = 32  # in each period, so that one waking of the daemon serves many processes
EARLIEST_SHARE = 0.75  # of the pace that a watcher asked for: samples come a little unevenly

log = logging.getLogger(__name__)


@dataclass
class _Schedule:
    watches: list[float] = field(default_factory=list)
    pause: trio.CancelScope = field(default_factory=trio.CancelScope)


class Sampler:
    """A process is sampled while it is watched, named, or costs little to ask."""

    def __init__(
        self, nursery: trio.Nursery, every: float | None, is_named: Callable[[Entry], bool]
    ) -> None:
        self._nursery = nursery
        self._every = every
        self._is_named = is_named
        self._schedules: dict[Entry, _Schedule] = {}

    def consider(self, entry: Entry) -> None:
        if entry not in self._schedules and self._own_pace(entry) < math.inf:
            self._start(entry)

    def pace_of(self, entry: Entry) -> float:
        """The seconds between its samples, which are infinite if it is not sampled."""
        schedule = self._schedules.get(entry)
        return min([self._own_pace(entry), *schedule.watches]) if schedule else math.inf

    def hurry(self, entry: Entry, within: float) -> None:
        """Bring the next sample forward, unless asking costs the program something."""
        if entry.runtime.is_connected and (schedule := self._schedules.get(entry)):
            schedule.pause.deadline = min(schedule.pause.deadline, trio.current_time() + within)

    @contextmanager
    def watch(
        self, entry: Entry, every: float | None
    ) -> Iterator[trio.MemoryReceiveChannel[HeapFigures]]:
        """Its figures until it goes: all of them, or about `every` seconds apart."""
        sender, figures = trio.open_memory_channel[HeapFigures](WATCH_BACKLOG)

        due, least_gap = 0.0, (every or 0) * EARLIEST_SHARE

        def pass_on(sample: HeapFigures) -> None:
            nonlocal due
            now = trio.current_time()
            if now >= due and sender.statistics().current_buffer_used < WATCH_BACKLOG:
                due = now + least_gap
                sender.send_nowait(sample)

        schedule = self._schedules.get(entry) or self._start(entry)
        schedule.watches.append(every := every or self._usual_pace(entry))
        schedule.pause.deadline = min(schedule.pause.deadline, trio.current_time() + every)
        entry.on_figures.append(pass_on)
        entry.on_removal.append(sender.close)
        try:
            yield figures
        finally:
            schedule.watches.remove(every)
            if entry.reason_for_removal is None:
                entry.on_figures.remove(pass_on)
                entry.on_removal.remove(sender.close)

    def _usual_pace(self, entry: Entry) -> float:
        return self._every or (SAMPLE_EVERY if entry.runtime.is_connected else ANDROID_SAMPLE_EVERY)

    def _own_pace(self, entry: Entry) -> float:
        if self._every != 0 and (entry.runtime.is_connected or self._is_named(entry)):
            return self._usual_pace(entry)
        return math.inf

    def _start(self, entry: Entry) -> _Schedule:
        schedule = self._schedules[entry] = _Schedule()
        schedule.pause.deadline = trio.current_time() + FIRST_SAMPLE_AFTER
        self._nursery.start_soon(self._keep_sampling, entry, schedule)
        return schedule

    async def _keep_sampling(self, entry: Entry, schedule: _Schedule) -> None:
        complaint = None
        with entry.lifetime():
            while True:
                with schedule.pause:
                    await trio.sleep_forever()
                if (pace := self.pace_of(entry)) == math.inf:
                    break
                due = max(schedule.pause.deadline + pace, trio.current_time() + pace / 2)
                schedule.pause = trio.CancelScope(deadline=due - math.remainder(due, pace / SLOTS))
                try:
                    if not entry.is_dumping:
                        await entry.runtime.sample()
                except Exception as error:
                    if str(error) != complaint:
                        complaint, is_fault = str(error), not isinstance(error, DdmsError)
                        who = describe([entry.process])
                        log.info("cannot sample %s: %s", who, error, exc_info=is_fault)
                    if isinstance(error, NotSupported):
                        break
                    schedule.pause.deadline = trio.current_time() + pace
        del self._schedules[entry]
