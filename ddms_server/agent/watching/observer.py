"""What runs in the program's threads, before each line and as each function is left.

It compares the holders' lengths with those at the last event, and charges a change to the line
that has just run. Nothing here may raise, or catch: an exception is a signal handler's.
"""

from __future__ import annotations

import os
import sys
from time import perf_counter

from ..interpreter import unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from .credit import Credit
    from .tally import Tally

CHANGE_COST = 10  # in events
# Seconds between two events. No other thread takes the GIL and hands it back within them.
UNINTERRUPTED = 100e-6 if getattr(sys, "_is_gil_enabled", lambda: True)() else 0


class Observer:
    """It has had every event until the `first_gap`. It `was_cut_short` if its credit ended it."""

    def __init__(self, tallies: list[Tally], credit: Credit, seconds: float) -> None:
        self.tallies, self.credit = tallies, credit
        self.is_over = self.was_cut_short = False
        self.began = self._last_time = perf_counter()
        self.first_gap: float | None = None
        self._deadline = self.began + seconds
        self._last_thread = 0
        self._sized: list[Any] = [each for tally in tallies for each in tally.sized]
        self._lengths = list(map(len, self._sized))
        self._running: dict[int, tuple[CodeType, int]] = {}  # by the address of each frame
        self._of_code: dict[int, list[tuple[str, Tally, int]]] = {}  # by line
        for tally in tallies:
            for at, (_, file, line, _) in enumerate(tally.lines):
                self._of_code.setdefault(line, []).append((_base_name(file), tally, at))

    def note_gap(self) -> None:
        """Record that some events go unseen from now on."""
        self.first_gap = self.first_gap or perf_counter()

    def has_line_in(self, code: CodeType) -> bool:
        """Return whether one of the lines from the code is in this function. For 3.10 and later."""
        name = _base_name(code.co_filename)
        lines = (line for _, _, line in code.co_lines() if line in self._of_code)
        return any(file == name for line in lines for file, _, _ in self._of_code[line or 0])

    def step(self, frame: FrameType, address: int, next_line: int | None) -> bool:
        """Return whether the frame has surely changed a holder. If left, it has no `next_line`."""
        lengths = [*map(len, self._sized)]
        now, thread = perf_counter(), unpatched.get_ident()
        is_sure = False
        if lengths != self._lengths:
            self._lengths = lengths
            is_sure = thread == self._last_thread and now - self._last_time < UNINTERRUPTED
            self._charge(frame, self._running.get(address), is_sure=is_sure)
        if next_line is None:
            self._running.pop(address, None)
        else:
            self._running[address] = frame.f_code, next_line
            if next_line in self._of_code:
                self._count_run(frame.f_code, next_line)
        self._last_thread, self._last_time = thread, now
        self.credit.spent += 1
        if now > self._deadline:
            self.is_over = True
        return is_sure

    def end(self) -> None:
        """Stop, and let go of the program's objects."""
        self.is_over = True
        self._sized, self._lengths = [], []
        self._running.clear()
        for tally in self.tallies:
            tally.length, tally.sized = sum(map(len, tally.sized)), []

    def _charge(self, frame: FrameType, ran: tuple[CodeType, int] | None, *, is_sure: bool) -> None:
        self.credit.spent += CHANGE_COST
        for tally in self.tallies:
            length = sum(map(len, tally.sized))
            if self.is_over or length == tally.length:
                continue
            entries, tally.length = length - tally.length, length
            if ran and ran[0] is frame.f_code:
                tally.note_change(frame, ran[1], entries, is_sure=is_sure)

    def _count_run(self, code: CodeType, line: int) -> None:
        for file, tally, at in self._of_code[line]:
            if code.co_filename.endswith(file):
                tally.runs[at] += 1


def _base_name(path: str) -> str:
    """Return a file's name alone, since the lines from the code may have been read elsewhere."""
    return os.path.basename(path.replace("\\", "/"))
