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
# A step of the longer series ends after this long, or when it could fill the usual cache of 1,000.
LONG_STEP_SECONDS, MOST_LONG_RUNS = 10.0, 1200
# Nor may a leak gain more than this in it: we would be the cause, and large dumps are slow.
MOST_GAIN = 32 << 20
# A leak is watched for this long, or one run: enough for a count, and little beside the series.
WATCHED_SECONDS = 1.0


@dataclass(frozen=True)
class Schedule:
    """Decides how many rounds each step of a check has.

    `most_rounds` is the user's limit for both series together, if there is one. `run_seconds` is
    how long the command took when it was warm, or None if there is no command.
    """

    run_seconds: float | None
    most_rounds: int | None

    @property
    def first_step(self) -> int:
        """Return the rounds in a step of the first series."""
        if self.run_seconds is None:
            return 1
        fitting = int(FIRST_STEP_SECONDS / max(self.run_seconds, 1e-6))
        runs = min(max(fitting, FEWEST_RUNS), MOST_RUNS)
        if self.most_rounds is None:
            return runs
        return max(min(runs, self.most_rounds // (4 * STEPS)), 1)  # most are left for confirming

    def long_step(self, *, done: int, round_bytes: float, room: int | None) -> int:
        """Return the most rounds in a step of the longer series, or 0 if none are left.

        Each round has gained `round_bytes`, and the program has `room` before its limit.
        """
        if self.most_rounds is None:
            wanted, most_gain = MOST_LONG_RUNS, float(MOST_GAIN)
        else:
            wanted, most_gain = (self.most_rounds - done) // STEPS, inf
        if room is not None:
            most_gain = min(most_gain, room / (2 * MOST_STEPS))  # so that half of it is left
        affordable = max(most_gain / max(round_bytes, 1), 1)
        return int(min(wanted, affordable))

    def is_long_enough(self, *, rounds: int, seconds: float) -> bool:
        """Return whether the first step of the longer series may end here.

        Only the clock can tell, since many a leak makes each run slower than the last.
        """
        is_longer = rounds >= 2 * self.first_step
        return self.most_rounds is None and is_longer and seconds >= LONG_STEP_SECONDS

    def allows(self, rounds: int) -> bool:
        """Return whether so many rounds in all are within the user's limit."""
        return self.most_rounds is None or rounds <= self.most_rounds
