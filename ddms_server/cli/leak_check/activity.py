"""Whether a process has done any work, and whether it has finished."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ddms_server.cli.leak_check.subject import Subject
from ddms_server.model.values import HeapFigures

# Of one processor. An idle program's timers, and a daemon's samples of it, take less than this.
IDLE_SHARE = 0.0025
QUIET_SHARE = 0.1  # of one processor; below it, no work is in flight
GLANCE = 0.1  # seconds in which to see whether it is quiet
LONGEST_SETTLING = 2.0  # seconds; a program with traffic of its own never gets quiet
BLIND_SETTLING = 0.5  # seconds, for a program on another machine
OWN_ALLOCATIONS = 64 << 10  # bytes that our own requests may make in a program


@contextmanager
def noting_work(subjects: list[Subject]) -> Iterator[None]:
    """Set `has_worked` of each process that is seen to work during the block."""
    doubted = [each for each in subjects if not each.has_worked]
    figures = [each.read_figures() if each.busy_seconds() is None else None for each in doubted]
    start, times = time.monotonic(), [each.busy_seconds() for each in doubted]
    yield
    least = IDLE_SHARE * (time.monotonic() - start)
    for subject, before, earlier_figures in zip(doubted, times, figures, strict=True):
        if earlier_figures:
            subject.has_worked = _has_allocated(earlier_figures, subject.read_figures())
        else:
            subject.has_worked = _spent_since(subject, before) >= least


def settle(subjects: list[Subject]) -> None:
    """Wait until the work that is in flight has ended, as far as that can be seen."""
    if any(each.busy_seconds() is None for each in subjects):
        time.sleep(BLIND_SETTLING)
        return
    deadline = time.monotonic() + LONGEST_SETTLING
    while time.monotonic() < deadline:
        times = [each.busy_seconds() for each in subjects]
        time.sleep(GLANCE)
        if max(map(_spent_since, subjects, times)) < QUIET_SHARE * GLANCE:
            return


def _spent_since(subject: Subject, before: float | None) -> float:
    """Return the processor time since an earlier reading, or 0 if the process has ended."""
    now = subject.busy_seconds()
    return 0 if now is None or before is None else now - before


def _has_allocated(before: HeapFigures, after: HeapFigures) -> bool:
    change = abs((after.allocated_bytes or 0) - (before.allocated_bytes or 0))
    return change >= OWN_ALLOCATIONS
