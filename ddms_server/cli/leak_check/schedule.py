"""How many rounds of work go between two dumps.

A check has up to two series of dumps. The first is short, and is all that a healthy program needs.
If something grows in it, a longer one confirms that, so that a cache has the time to fill.
"""

from dataclasses import dataclass
from math import inf

WARM_UP_RUNS = 2  # the first run loads code, and the second often takes another way through it
STEPS = 2  # between the three dumps that a verdict needs
MOST_STEPS = 5  # of a series that stays undecided

# A step of the first series has several runs, so that what leaks only now and then shows too.
FIRST_STEP_SECONDS, FEWEST_RUNS, MOST_RUNS = 0.5, 2, 25
# A step of the longer series lasts this long, and has enough runs to fill the usual cache of 1,000.
LONG_STEP_SECONDS, MOST_LONG_RUNS = 10.0, 1200
# Nor may a leak gain more than this in it: we would be the cause, and large dumps are slow.
MOST_GAIN = 32 << 20


@dataclass(frozen=True)
class Schedule:
    """`most_rounds` is the user's limit for both series together, if there is one."""

    round_seconds: float
    most_rounds: int | None

    def first_step(self, *, of_runs: bool) -> int:
        """Return the rounds in a step of the first series."""
        if not of_runs:
            return 1
        runs = min(max(self._rounds_in(FIRST_STEP_SECONDS), FEWEST_RUNS), MOST_RUNS)
        if self.most_rounds is None:
            return runs
        return max(min(runs, self.most_rounds // (4 * STEPS)), 1)  # most are left for confirming

    def long_step(self, *, first_step: int, done: int, round_bytes: float, room: int | None) -> int:
        """Return the rounds in a step of the longer series, or 0 if none are left.

        Each round has gained `round_bytes`, and the program has `room` before its limit.
        """
        if self.most_rounds is None:
            wanted = min(max(self._rounds_in(LONG_STEP_SECONDS), 2 * first_step), MOST_LONG_RUNS)
            most_gain = float(MOST_GAIN)
        else:
            wanted, most_gain = (self.most_rounds - done) // STEPS, inf
        if room is not None:
            most_gain = min(most_gain, room / (2 * MOST_STEPS))  # so that half of it is left
        affordable = max(most_gain / max(round_bytes, 1), 1)
        return int(min(wanted, affordable))

    def allows(self, rounds: int) -> bool:
        """Return whether so many rounds in all are within the user's limit."""
        return self.most_rounds is None or rounds <= self.most_rounds

    def _rounds_in(self, seconds: float) -> int:
        return int(seconds / max(self.round_seconds, 1e-6))
