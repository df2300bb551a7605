"""How many events the program can afford. Each costs it about a microsecond."""

from __future__ import annotations

import os
from time import perf_counter, process_time

from ..interpreter import unpatched

# At first, one that has nothing else to do can spare enough to follow some requests through a
# framework. A busy one keeps 95% of its speed even in the shortest watch, of a second.
FIRST_AT_REST, FIRST_IF_BUSY = 100_000, 25_000
PER_SECOND = 15_000

GLANCE = 0.05  # seconds in which to see whether it is busy
BUSY_SHARE = 0.05  # of a processor; far less than a busy program gets on a crowded machine


class Credit:
    """A budget of events, which grows with time.

    Making one waits a moment, to see whether the program is busy. The `reserve` is kept for code
    that has changed a holder.
    """

    def __init__(self) -> None:
        before = process_time()
        unpatched.sleep(GLANCE)
        is_busy = process_time() - before > BUSY_SHARE * GLANCE
        share = _share_of_a_processor() if is_busy else 1
        self._first = share * (FIRST_IF_BUSY if is_busy else FIRST_AT_REST)
        self._per_second = share * PER_SECOND
        self._began = perf_counter()
        self.reserve = self._first / 4
        self.spent = 0

    def left(self) -> float:
        return self._first + self._per_second * (perf_counter() - self._began) - self.spent


def _share_of_a_processor() -> float:
    """Return how much of one a busy program gets, which is less on a crowded machine."""
    try:
        return min((os.cpu_count() or 1) / os.getloadavg()[0], 1)
    except (AttributeError, OSError, ZeroDivisionError):  # Windows has no such figure
        return 1
