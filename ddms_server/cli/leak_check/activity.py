"""Whether the processes have done any work, and whether they have finished it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ddms_server.cli.leak_check.subject import Subject
from ddms_server.local.activity import ProcessorTime
from ddms_server.model.values import HeapFigures

# Of one processor. An idle server's timers and a daemon's samples take up to 0.03%, and two small
# requests in each second 0.1%.
IDLE_SHARE = 0.0005
IDLE_SHARE_OF_COMMAND = 0.0002  # lower, since most of a command's time may be its own start
WAKING = 20e-6  # seconds: the least that a program spends when a run wakes it
OWN_ALLOCATIONS = 64 << 10  # bytes that our own requests may make in a program
OWN_ALLOCATIONS_IN_V8 = 512 << 10  # which counts them by pages of 256 KiB

GLANCE = 0.1  # seconds in which to see whether it is quiet
STIRRING = 150e-6  # seconds of work in a glance; more than one timer's waking takes
LONGEST_SETTLING = 3.0  # seconds; a program that leaks timers never comes to rest
BLIND_SETTLING = 0.5  # seconds, for a program whose work cannot be seen


class Activity:
    """Watches the processes' work. `idle_steps` counts the steps in which none of them did any."""

    def __init__(self) -> None:
        self.idle_steps = 0
        self._at_rest: dict[Subject, float] = {}

    def note_rest(self, subjects: list[Subject]) -> None:
        """Measure how much each process works by itself, while no command is running."""
        if all(each.processor_time() for each in subjects):
            first, second = _glance(subjects), _glance(subjects)
            self._at_rest = {each: min(first[each], second[each]) for each in subjects}

    def settle(self, subjects: list[Subject]) -> None:
        """Wait until the processes are at rest again, but not for long."""
        if not self._at_rest:
            time.sleep(BLIND_SETTLING)
            return
        deadline = time.monotonic() + LONGEST_SETTLING
        while time.monotonic() < deadline:
            spent = _glance(subjects)
            if all(spent[each] < 2 * self._at_rest[each] + STIRRING for each in subjects):
                return

    @contextmanager
    def watching_step(self, subjects: list[Subject], *, runs: int | None) -> Iterator[None]:
        """Record whether any process works during the block. `runs` is None with no command."""
        is_any_afar = not all(each.processor_time() for each in subjects)
        if runs and is_any_afar:  # only a command's success shows work that leaves a heap as it was
            yield
            return
        start, readings = time.monotonic(), {each: _read(each) for each in subjects}
        yield
        seconds = time.monotonic() - start
        least = (
            max(IDLE_SHARE_OF_COMMAND * seconds, WAKING * runs) if runs else IDLE_SHARE * seconds
        )
        spans = [(readings[each], _read(each)) for each in subjects]
        has_run = sum(_own_work(before, after) for before, after in spans) >= least
        if not has_run and not any(_has_allocated_afar(before, after) for before, after in spans):
            self.idle_steps += 1


class _Reading(NamedTuple):
    figures: HeapFigures
    time: ProcessorTime | None  # None for a process on another machine


def _read(subject: Subject) -> _Reading:
    """Return a reading. The figures come first, so that the time includes asking for them."""
    is_asked = subject.figures.runtime == "node" or not subject.processor_time()
    figures = subject.read_figures() if is_asked else subject.figures
    return _Reading(figures, subject.processor_time())


def _own_work(before: _Reading, after: _Reading) -> float:
    """Return the seconds of work between two readings, but for answers to the daemon's samples."""
    if not (before.time and after.time):
        return 0
    answering = (after.figures.answering_seconds or 0) - (before.figures.answering_seconds or 0)
    return max(after.time.work_since(before.time) - answering, 0)


def _has_allocated_afar(before: _Reading, after: _Reading) -> bool:
    """Return whether a process whose time cannot be read has changed the size of its heap."""
    change = (after.figures.allocated_bytes or 0) - (before.figures.allocated_bytes or 0)
    own = OWN_ALLOCATIONS_IN_V8 if before.figures.runtime == "node" else OWN_ALLOCATIONS
    return not before.time and abs(change) >= own


def _glance(subjects: list[Subject]) -> dict[Subject, float]:
    """Wait for a moment, and return the seconds that each process has worked in it."""
    times = {each: each.processor_time() for each in subjects}
    time.sleep(GLANCE)
    return {each: _work_since(each, times[each]) for each in subjects}


def _work_since(subject: Subject, earlier: ProcessorTime | None) -> float:
    """Return the seconds of its work since an earlier reading, or 0 if they cannot be read."""
    now = subject.processor_time()
    return now.work_since(earlier) if now and earlier else 0
