"""Asking processes for their heap figures, again and again."""

import heapq
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from ddms_server.model.errors import DdmsError, NotFound, NotSupported
from ddms_server.model.targets import describe
from ddms_server.model.values import HeapFigures
from ddms_server.service.processes.registry import Entry
from ddms_server.service.settings import ANDROID_SAMPLE_EVERY, SAMPLE_EVERY

FIRST_SAMPLE_AFTER = 1.0  # an agent that only pushes a dump has begun by then
WATCH_BACKLOG = 1024
SLOTS = 32  # in each period, so that one waking of the daemon serves many processes
SAMPLES_PER_TURN = 64  # so that requests are not kept waiting behind their answers
EARLIEST_SHARE = 0.75  # of the pace that a watcher asked for: samples come a little unevenly

log = logging.getLogger(__name__)


@dataclass
class _Schedule:
    entry: Entry
    due: float = math.inf
    watches: list[float] = field(default_factory=list)  # the pace that each has asked for
    is_asking: bool = False
    complaint: str | None = None  # the last that was logged


class Sampler:
    """A process is sampled while it is watched, named, or costs little to ask.

    A sample that forces a collection is taken only while it is watched, or `is_awaited` by a rule.

    One task keeps time for all. Most samples are one small write, which it does itself; any other
    gets a task for as long as it takes.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        every: float | None,
        is_named: Callable[[Entry], bool],
        is_awaited: Callable[[Entry], bool],
    ) -> None:
        self._nursery = nursery
        self._every = every
        self._is_named = is_named
        self._is_awaited = is_awaited
        self._schedules: dict[str, _Schedule] = {}  # by process id
        # A heap of times and process ids. A time that is no longer its schedule's is passed over.
        self._queue: list[tuple[float, str]] = []
        self._pause = trio.CancelScope()
        nursery.start_soon(self._keep_time)

    def consider(self, entry: Entry) -> None:
        if entry.process.id not in self._schedules and self._own_pace(entry) < math.inf:
            self._start(entry)

    def pace_of(self, entry: Entry) -> float:
        """The seconds between its samples, which are infinite if it is not sampled."""
        schedule = self._schedules.get(entry.process.id)
        return min([self._own_pace(entry), *schedule.watches]) if schedule else math.inf

    def hurry(self, entry: Entry, within: float) -> None:
        """Bring the next sample forward, unless asking costs the program something."""
        if entry.runtime.is_connected and (schedule := self._schedules.get(entry.process.id)):
            self._bring_forward(schedule, trio.current_time() + within)

    @contextmanager
    def watch(
        self, entry: Entry, every: float | None, first: HeapFigures
    ) -> Iterator[trio.MemoryReceiveChannel[HeapFigures]]:
        """Give `first`, and then its figures until it goes: all, or about `every` seconds apart."""
        sender, figures = trio.open_memory_channel[HeapFigures](WATCH_BACKLOG)

        due, least_gap = 0.0, (every or 0) * EARLIEST_SHARE

        def pass_on(sample: HeapFigures) -> None:
            nonlocal due
            now = trio.current_time()
            if now >= due and sender.statistics().current_buffer_used < WATCH_BACKLOG:
                due = now + least_gap
                sender.send_nowait(sample)

        if entry.reason_for_removal is not None:
            raise NotFound(f"{entry.runtime.address} has gone")
        schedule = self._schedules.get(entry.process.id) or self._start(entry)
        schedule.watches.append(every := every or self._usual_pace(entry))
        self._bring_forward(schedule, trio.current_time() + every)
        pass_on(first)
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
        is_wanted = entry.runtime.is_connected or self._is_named(entry)
        is_too_dear = entry.runtime.samples_collect and not self._is_awaited(entry)
        if self._every == 0 or not is_wanted or is_too_dear:
            return math.inf
        return self._usual_pace(entry)

    def _start(self, entry: Entry) -> _Schedule:
        schedule = self._schedules[entry.process.id] = _Schedule(entry)
        entry.on_removal.append(lambda: self._schedules.pop(entry.process.id, None))
        self._bring_forward(schedule, trio.current_time() + FIRST_SAMPLE_AFTER)
        return schedule

    def _bring_forward(self, schedule: _Schedule, due: float) -> None:
        if due < schedule.due:
            schedule.due = due
            self._enqueue(schedule)

    def _enqueue(self, schedule: _Schedule) -> None:
        if not schedule.is_asking:  # else when the answer has come
            heapq.heappush(self._queue, (schedule.due, schedule.entry.process.id))
            if schedule.due < self._pause.deadline:
                self._pause.deadline = schedule.due

    async def _keep_time(self) -> None:
        while True:
            self._pause = trio.CancelScope(deadline=self._queue[0][0] if self._queue else math.inf)
            with self._pause:
                await trio.sleep_forever()
            for _ in range(SAMPLES_PER_TURN):
                if not self._queue or self._queue[0][0] > trio.current_time():
                    break
                due, process_id = heapq.heappop(self._queue)
                schedule = self._schedules.get(process_id)
                if schedule and schedule.due == due and not schedule.is_asking:
                    self._sample(schedule)

    def _sample(self, schedule: _Schedule) -> None:
        entry, pace = schedule.entry, self.pace_of(schedule.entry)
        if pace == math.inf:
            del self._schedules[entry.process.id]
            return
        due = max(schedule.due + pace, trio.current_time() + pace / 2)
        schedule.due = due - math.remainder(due, pace / SLOTS)
        if not (entry.is_dumping or entry.runtime.sample_now()):
            schedule.is_asking = True
            self._nursery.start_soon(self._ask, schedule, pace)
        self._enqueue(schedule)

    async def _ask(self, schedule: _Schedule, pace: float) -> None:
        entry = schedule.entry
        with entry.lifetime():
            try:
                if schedule.watches or self._is_awaited(entry):
                    await entry.runtime.sample_at_any_cost()
                else:
                    await entry.runtime.sample()
            except Exception as error:
                if str(error) != schedule.complaint:
                    schedule.complaint, is_fault = str(error), not isinstance(error, DdmsError)
                    who = describe([entry.process])
                    log.info("cannot sample %s: %s", who, error, exc_info=is_fault)
                if isinstance(error, NotSupported):
                    self._schedules.pop(entry.process.id, None)
                    return
                schedule.due = trio.current_time() + pace
        schedule.is_asking = False
        self._enqueue(schedule)
