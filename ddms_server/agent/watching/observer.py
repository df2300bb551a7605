"""What runs in the program's threads, before each line and as each function is left.

It compares the holders' lengths with those at the last event, and charges a change to the line
that has just run. Nothing here may raise, or catch: an exception is a signal handler's.
"""

from __future__ import annotations

import sys
from time import perf_counter

from ..interpreter import threads, unpatched
from .tally import LIKELY, SURE, UNSURE, base_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .containers import Held
    from .credit import Credit
    from .tally import Tally

CHANGE_COST = 10  # in events
# Seconds between two events. Another thread needs longer to take the GIL, work, and hand it back.
UNINTERRUPTED = 15e-6
HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


class Observer:
    """Measures the holders at each event. It has had every event, unless it `has_gap`.

    It `has_missed` some if a line that is known to change a holder may have done so unheard.
    The program `is_alone` while it has not been seen to have several threads.
    """

    def __init__(self, held: Held, tallies: list[Tally], credit: Credit, seconds: float) -> None:
        self.tallies, self.credit = tallies, credit
        self.is_over = self.has_gap = self.has_missed = False
        self.is_alone = threads.is_program_alone()
        self.began = self._last_time = perf_counter()
        self._deadline = self.began + seconds
        self._last_thread = 0
        self._held = held
        self._lengths = list(map(len, held.sized))
        self._running: dict[int, tuple[CodeType, int]] = {}  # by the address of each frame
        self._of_code: dict[int, list[tuple[str, Tally, int]]] = {}  # by line
        for tally in tallies:
            for at, (_, file, line, _) in enumerate(tally.lines):
                self._of_code.setdefault(line, []).append((base_name(file), tally, at))

    def free_dropped(self) -> None:
        """Keep no container alive that the program has dropped. Its successor is not watched."""
        if self._held.free_dropped():
            self.has_missed = True

    def has_line_in(self, code: CodeType) -> bool:
        """Return whether one of the lines from the code is in this function. For 3.10 and later."""
        name = base_name(code.co_filename)
        lines = (line for _, _, line in code.co_lines() if line in self._of_code)
        return any(file == name for line in lines for file, _, _ in self._of_code[line or 0])

    def step(self, frame: FrameType, address: int, next_line: int | None) -> bool:
        """Return whether the frame has likely changed a holder. If left, it has no `next_line`."""
        now, thread = perf_counter(), unpatched.get_ident()
        if thread != self._last_thread and threads.is_in_ours():  # which is traced like any other
            return False
        previous, self._last_thread = self._last_thread, thread
        self.free_dropped()
        lengths = [*map(len, self._held.sized)]
        certainty = UNSURE
        if lengths != self._lengths:
            self._lengths = lengths
            if previous == thread == self._last_thread:  # else another has had an event
                certainty = self._certainty_after(now - self._last_time)
            self._charge(self._last_line_run(frame, address), certainty)
            now = perf_counter()
        if next_line is None:
            self._running.pop(address, None)
        else:
            self._running[address] = frame.f_code, next_line
            if next_line in self._of_code:
                self._count_run(frame.f_code, next_line)
        self.credit.spent += 1
        if now > self._deadline:
            self.is_over = self.has_missed = True
        self._last_time = now
        return certainty != UNSURE

    def end(self) -> None:
        """Stop, and let go of the program's objects."""
        self.is_over = True
        lengths = list(map(len, self._held.sized))
        for tally in self.tallies:
            tally.measure(lengths)
        self._held.free_all()
        self._running.clear()

    def _certainty_after(self, seconds: float) -> int:
        """Return how sure a change is, if this thread had the last event, so long ago."""
        if not (HAS_GIL or self.is_alone):
            return UNSURE
        if seconds < UNINTERRUPTED:
            return LIKELY if self.has_gap else SURE
        return UNSURE if self.has_gap and not self.is_alone else LIKELY

    def _last_line_run(self, frame: FrameType, address: int) -> tuple[FrameType, int] | None:
        """Return the frame and the line that ran before this event, if they were heard.

        In a frame that was just entered, that is the caller's line, as in `log(SEEN.pop())`.
        """
        code, line = self._running.get(address, (None, 0))
        if code is frame.f_code:
            return frame, line
        caller = frame.f_back
        if caller and id(caller) in self._running:
            return caller, caller.f_lineno or 0
        return None

    def _charge(self, ran: tuple[FrameType, int] | None, certainty: int) -> None:
        self.credit.spent += CHANGE_COST
        for tally in self.tallies:
            lengths = [*map(len, self._held.sized)]  # anew, since another thread may have run
            entries = 0 if self.is_over else tally.measure(lengths)
            if entries and ran:
                tally.note_change(*ran, entries, certainty=certainty)

    def _count_run(self, code: CodeType, line: int) -> None:
        for file, tally, at in self._of_code[line]:
            if code.co_filename.endswith(file):
                tally.runs[at] += 1
