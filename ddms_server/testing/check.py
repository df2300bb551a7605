"""How often to repeat some work, and when to look at the memory.

Dumps and their analysis take seconds, so work that passes takes none. It is repeated in rounds,
and passes once the counters stand still. While they move, each round is twice as long as the last:
noise then counts for ever less, and a bounded cache gets the time to fill. Quick work must also
stand still for one long round, since some leaks come in batches. Work that still gains at the end
is judged by dumps, which name the holder and know the bounds that caches declare.
"""

import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from ddms_server.agent import memory
from ddms_server.testing.counters import Gain, Meter
from ddms_server.testing.outcome import Outcome, Terms

if TYPE_CHECKING:
    from ddms_server.testing.dumps import DumpSeries

T = TypeVar("T")
Repeating = Generator[None, None, T]  # the caller does the work once at each yield

# A first round has this many repeats, or as many as fit its time. A collection costs as much.
FIRST_REPEATS, FIRST_SECONDS = 24, 0.1
FEWEST_REPEATS = 2  # in a round
# A round that confirms a quiet one may be this long. The rest of a pass takes half a second.
CONFIRMING_REPEATS, CONFIRMING_SECONDS = 2000, 0.2
QUIET_ROUNDS = 2  # in a row; in one, something that is freed by chance may hide a leak
# Rounds end here, by when a cache that gains an entry with each repeat has some 12,000 of them.
LONGEST_ROUND = 8192
ROUNDS_SHARE = 0.5  # of the time and the memory; the repeats between dumps have the rest
MOST_BYTES = 512 << 20  # that a leak may take, or half of what is free

FEWEST_DUMPS, MOST_DUMPS = 3, 5
# From dump to dump, the repeats should gain several times the noise of a process's own figures.
TELLING_BYTES = 1 << 20
FEWEST_BETWEEN, MOST_BETWEEN = 50, 2000


class LeakCheck:
    """One check. Do the work once for each item of the iterator, and then read `outcome`.

    The work should have been done once already, so that what it sets up is in place. `announce` is
    told of each step as it begins. Whatever it keeps counts as the work's gain.
    """

    def __init__(self, terms: Terms, announce: Callable[[str], None] = lambda _: None) -> None:
        self.outcome = Outcome("unknown", "The check was not finished.")
        self._terms = terms
        self._announce = announce
        self._fewest_between = FEWEST_BETWEEN
        self._most_bytes = min(MOST_BYTES, (memory.headroom() or 2 * MOST_BYTES) // 2)
        self._meter = Meter()
        self._seconds_spent = 0.0
        self._last_length, self._last_seconds = 0, 0.0  # of a round

    def repeats(self) -> Repeating[None]:
        """Yield whenever the work is to be done. Close the iterator if the work fails."""
        tracer = threading.gettrace()
        threading.settrace(None)  # coverage keeps a tracer, with native memory, for each new thread
        try:
            self.outcome = yield from self._rounds()
        finally:
            threading.settrace(tracer)

    def _rounds(self) -> Repeating[Outcome]:
        """Return the outcome, from the counters alone if they come to rest."""
        length = yield from self._round(FEWEST_REPEATS, most=FIRST_REPEATS, seconds=FIRST_SECONDS)
        if self._seconds_spent * (1 + QUIET_ROUNDS) > self._terms.seconds:
            return Outcome("unknown", self._why_too_slow())
        rounds = quiet_rounds = 0
        while quiet_rounds < QUIET_ROUNDS:
            self._announce("repeating it until its memory stands still")
            length = yield from self._confirm(length) if quiet_rounds else self._round(length)
            rounds += 1
            quiet_rounds = quiet_rounds + 1 if self._meter.gain.is_quiet_for(length) else 0
            if not quiet_rounds and rounds >= QUIET_ROUNDS:
                longer = min(2 * length, self._repeats_within(ROUNDS_SHARE))
                if not length <= longer <= LONGEST_ROUND:
                    return (yield from self._judge_by_dumps())
                length = longer
        return Outcome("steady")

    def _confirm(self, length: int) -> Repeating[int]:
        """Do the round that follows a quiet one of this length, and return its own length."""
        done = yield from self._round(length, most=CONFIRMING_REPEATS, seconds=CONFIRMING_SECONDS)
        self._fewest_between = max(self._fewest_between, done)  # so that no step lacks a batch
        return done

    def _round(self, fewest: int, *, most: int = 0, seconds: float = 0) -> Repeating[int]:
        """Do the `fewest` repeats, then up to the `most` that fit the time. Return their number."""
        began, done = monotonic(), 0
        while done < fewest or (done < most and monotonic() < began + seconds):
            yield
            done += 1
        self._end_round(done, began)
        return done

    def _end_round(self, length: int, began: float) -> None:
        """Count a round's time, and then read the meter, so that the reading includes all."""
        self._last_length, self._last_seconds = length, monotonic() - began
        self._seconds_spent += self._last_seconds
        self._meter.read()

    def _why_too_slow(self) -> str:
        each = self._last_seconds / self._last_length
        return f"At {each:.2g} s a run, it is too slow to repeat; allow it more `seconds`."

    def _repeats_within(self, share: float) -> int:
        """Return how many more repeats, like the last, fit this share of the time and memory."""
        seconds_left = share * self._terms.seconds - self._seconds_spent
        bytes_left = share * self._most_bytes - self._meter.whole_gain.bytes
        rounds_in_time = seconds_left / max(self._last_seconds, 1e-9)
        rounds_in_memory = bytes_left / max(self._meter.gain.bytes, 1)
        return int(min(rounds_in_time, rounds_in_memory) * self._last_length)

    def _repeats_between_dumps(self) -> int:
        """Return enough repeats for a clear gain, as far as they fit."""
        telling = TELLING_BYTES * self._last_length // max(self._meter.gain.bytes, 1)
        wanted = min(max(telling, self._fewest_between), MOST_BETWEEN)
        fitting = self._repeats_within(1) // (FEWEST_DUMPS - 1)
        return max(min(wanted, fitting), FEWEST_REPEATS)

    def _judge_by_dumps(self) -> Repeating[Outcome]:
        """Return the verdict of three dumps; or of more, while it is unknown and they fit."""
        from ddms_server.testing.dumps import DumpSeries, NoAnswer

        between = self._repeats_between_dumps()
        self._meter.let_go()
        gains: list[Gain] = []
        with closing(DumpSeries(self._terms, repeats=between)) as dumps:
            try:
                self._announce("taking dumps, since its memory keeps rising")
                dumps.take()
                while True:
                    self._announce(f"{between:,} more repeats, and a dump")
                    self._meter.read()
                    yield from self._round(between)
                    gains.append(self._meter.gain)
                    dumps.take()
                    if len(dumps) < FEWEST_DUMPS:
                        continue
                    self._announce(f"comparing {len(dumps)} dumps")
                    outcome = dumps.judge(gains)
                    if outcome.verdict == "growing":
                        self._announce("it leaks; watching which lines add")
                        return (yield from _with_watched_lines(outcome, dumps, gains))
                    is_last = len(dumps) == MOST_DUMPS or self._repeats_within(1) < between
                    if outcome.verdict != "unknown" or is_last:
                        return outcome
            except NoAnswer as error:
                return Outcome("unknown", f"Its memory does not come to rest, and {error}.")


def _with_watched_lines(
    outcome: Outcome, dumps: "DumpSeries", gains: list[Gain]
) -> Repeating[Outcome]:
    """Return the outcome of a leak again, with the lines that were seen to add, if any were."""
    from ddms_server.testing.dumps import NoAnswer
    from ddms_server.testing.watching import watched_repeats

    seen = (yield from watched_repeats(dumps.probes)) if dumps.probes else []
    with suppress(NoAnswer):
        return dumps.judge(gains, seen) if any(each.lines for each in seen) else outcome
    return outcome
