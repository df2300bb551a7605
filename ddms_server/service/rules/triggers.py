"""When a rule is due for one process. Nothing here reads a clock or acts."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from ddms_server.model.text import format_duration, format_size
from ddms_server.model.values import HeapFigures
from ddms_server.service.rules.cgroups import CgroupWatch
from ddms_server.service.settings import MAX_DUMPS, Rule

REARM_BELOW = 0.8  # of the threshold
SLICES = 4  # of a growth rule's time
RETRY_PAUSE = 60.0  # after a dump that never began
PREDECESSORS_COUNT_FOR = 24 * 3600.0  # so a crash loop gives at most `max_dumps` a day
# The rests after a collection has shown that only garbage was above the threshold.
FALSE_ALARM_PAUSES = (10.0, 20.0, 40.0, 60.0)
FASTEST_PACE = 0.1
PACE_WHEN_NEAR = 0.5  # for a heap that is new to us, or that rests just under the threshold
NEAR = 0.75  # of the threshold
HIGH_SAMPLES = 5  # in a row, across a collection, to end the rest after a false alarm
EARLY_END_EVERY = 600.0  # at most, since each may cost a healthy program one more collection
BLIND_SAMPLES = 5  # by when the memory of a process on another machine has been asked for


class NoLimit(Exception):
    """The rule is a share of a limit, and the process has none."""


class NoProcessMemory(Exception):
    """The rule is about the process's memory, and that cannot be seen."""


class _Reading(NamedTuple):
    time: float
    allocated: int

    def seconds_until(self, threshold: float, earlier: "_Reading") -> float:
        """If the heap goes on growing as it has since then."""
        grown, left = self.allocated - earlier.allocated, max(threshold - self.allocated, 0)
        return (self.time - earlier.time) * left / grown if grown > 0 else math.inf


class Trigger:
    """`next_sample_within` says how soon, after the last sample, the rule needs another."""

    def __init__(self, rule: Rule, now: float) -> None:
        self.rule = rule
        self.left = rule.max_dumps or (math.inf if rule.every else MAX_DUMPS)
        self.created = now
        self._firings = deque[float](maxlen=rule.max_dumps or MAX_DUMPS)  # predecessors' too
        self.next_sample_within = math.inf
        self._threshold = 0.0
        self._latest: _Reading | None = None
        self._without_garbage: _Reading | None = None  # as nearly as is known
        self._high = deque[int](maxlen=HIGH_SAMPLES)
        self._next_early_end = now
        self._false_alarms = 0
        self.quiet_until = now + (rule.every or 0)
        self._is_armed = True
        self._cgroup = CgroupWatch(REARM_BELOW)
        self._blind_samples = 0
        self._floors = deque[int](maxlen=SLICES + 1)
        self._floor: int | None = None
        self._slice_end = now + rule.over / SLICES

    @property
    def has_history(self) -> bool:
        return bool(self._firings or self._floors)

    @property
    def has_firings(self) -> bool:
        return bool(self._firings)

    @property
    def binds_until(self) -> float:
        """After this time, its firings would hold back no successor."""
        if not self._firings:
            return -math.inf
        return max(self.quiet_until, self._firings[-1] + PREDECESSORS_COUNT_FOR)

    def fired_before(self, time: float) -> bool:
        return bool(self._firings) and self._firings[-1] <= time

    def succeed(self, predecessor: "Trigger") -> None:
        """Be bound by the cooldown and the recent dumps of a process that this one replaces."""
        self._firings.extend(predecessor._firings)
        self.quiet_until = max(self.quiet_until, predecessor.quiet_until)

    def check(self, now: float, figures: HeapFigures) -> str | None:
        """Take in a sample, and give the reason to dump if there is one."""
        used, limit = self._measured(figures)
        if used is None:
            self._blind_samples += 1
            if self.rule.measure == "process" and self._blind_samples > BLIND_SAMPLES:
                raise NoProcessMemory
            return None
        reason = None
        if self.rule.above:
            cgroup_reason = self._cgroup.check(now, figures, self.rule.above)
            reason = self._above(used, limit) or cgroup_reason
            self._end_rest_if_it_stays_high(now, used)
            self._set_pace(_Reading(now, used))
        elif self.rule.growth:
            reason = self._grown(now, used)
        return reason if self.left and now >= self.quiet_until else None

    def fire(self, now: float) -> None:
        self.left -= 1
        self._is_armed, self._false_alarms, self._next_early_end = False, 0, now
        self._cgroup.is_armed = False
        self._firings.append(now)
        self._floors.clear()
        self.rest(now)  # for a successor, should the dump kill the process

    def rest(self, now: float) -> None:
        """The dump is over, and the cooldown begins."""
        self.quiet_until = now + max(self.rule.cooldown, self.rule.every or 0)
        if self.left != math.inf and len(self._firings) == self._firings.maxlen:
            self.quiet_until = max(self.quiet_until, self._firings[0] + PREDECESSORS_COUNT_FOR)

    def try_again(self, now: float) -> None:
        """No dump began. The try counts, but the heap need not fall before the next."""
        self._is_armed = self._cgroup.is_armed = True
        self.rest(now)
        if not self.rule.every:  # a schedule already sets the next attempt
            self.quiet_until = max(self.quiet_until, now + RETRY_PAUSE)

    def stand_down(self, now: float) -> float:
        """A false alarm cost the program a collection. Gives the seconds of rest.

        The rest ends early if what survives collections is about to reach the threshold.
        """
        pause = FALSE_ALARM_PAUSES[min(self._false_alarms, len(FALSE_ALARM_PAUSES) - 1)]
        if (live := self._latest) and (earlier := self._without_garbage):
            pause = min(pause, max(live.seconds_until(self._threshold, earlier), FASTEST_PACE))
            if live.allocated > (earlier.allocated + self._threshold) / 2:  # so it was not wasted
                self._next_early_end = now
        self._without_garbage = live
        self._false_alarms += 1
        self.quiet_until = now + pause
        return pause

    def _measured(self, figures: HeapFigures) -> tuple[int | None, int | None]:
        """Return the bytes that the rule is about, and their limit.

        A heap with no limit of its own runs out when its process does.
        """
        is_share = self.rule.above and self.rule.above.is_percent
        has_only_process_limit = figures.process_limit_bytes and not figures.max_bytes
        if self.rule.measure == "process" or (is_share and has_only_process_limit):
            return figures.process_bytes, figures.process_limit_bytes
        return figures.allocated_bytes, figures.max_bytes

    def _above(self, allocated: int, limit: int | None) -> str | None:
        assert self.rule.above
        if (threshold := self.rule.above.in_bytes(limit)) is None:
            raise NoLimit
        self._threshold = threshold
        self._is_armed |= allocated < threshold * REARM_BELOW
        if self._is_armed and allocated > threshold:
            of_limit = f" of {format_size(limit)}" if limit and self.rule.above.is_percent else ""
            is_close = format_size(allocated) == format_size(threshold)
            shown = f"{allocated:,} bytes" if is_close else format_size(allocated)
            whose = "the process's " if self.rule.measure == "process" else ""
            return f"{whose}{shown} is above {self.rule.above}{of_limit}"
        return None

    def _end_rest_if_it_stays_high(self, now: float, allocated: int) -> None:
        """The runtime's own collections then fail to bring it down, so it is not just garbage."""
        if allocated > self._threshold:
            self._high.append(allocated)
        else:
            self._high.clear()
        has_collected = any(later < earlier for earlier, later in pairwise(self._high))
        is_resting = self._false_alarms and now < self.quiet_until
        stays_high = has_collected and len(self._high) == HIGH_SAMPLES
        if is_resting and stays_high and now >= self._next_early_end:
            self.quiet_until, self._next_early_end = now, now + EARLY_END_EVERY

    def _set_pace(self, reading: _Reading) -> None:
        """So that two samples come before the heap reaches the threshold."""
        earlier, self._latest = self._latest, reading
        if not self._without_garbage or reading.allocated < self._without_garbage.allocated:
            self._without_garbage = reading
        is_near = not earlier or self._false_alarms or reading.allocated > self._threshold * NEAR
        pace = PACE_WHEN_NEAR if is_near else math.inf
        if earlier:
            pace = min(pace, reading.seconds_until(self._threshold, earlier) / 2)
        pace = min(pace, self._cgroup.seconds_left / 2)
        if not self._false_alarms or reading.time < self._next_early_end:
            pace = max(pace, self.quiet_until - reading.time)
        elif self._high:
            pace = FASTEST_PACE
        can_fire = self.left and self._is_armed
        self.next_sample_within = max(pace, FASTEST_PACE) if can_fire else math.inf

    def _grown(self, now: float, allocated: int) -> str | None:
        """By the lowest sample of each slice, which garbage and spikes do not raise."""
        self._floor = allocated if self._floor is None else min(self._floor, allocated)
        if now >= self._slice_end:
            self._floors.append(self._floor)
            self._floor, self._slice_end = None, now + self.rule.over / SLICES
        floors = self._floors
        is_steady = len(floors) > SLICES and all(a < b for a, b in pairwise(floors))
        if is_steady and (growth := floors[-1] - floors[0]) >= (self.rule.growth or 0):
            how = f"{format_size(growth)} in {format_duration(self.rule.over)}"
            return f"it grew by {how}, from {format_size(floors[0])} to {format_size(floors[-1])}"
        return None
