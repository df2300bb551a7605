"""What is seen of one holder: the lines that changed its length, and those of the code that ran."""

from __future__ import annotations

import os
from collections import namedtuple

from ..heap.places import function_of
from . import containers, effects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Tuple

    Stack = Tuple[Tuple[str, int, str], ...]  # a file, a line and a function; the innermost first

MOST_STACKS = 1000  # that are told apart
MOST_REPORTED = 12
MOST_CLIMBED = 100  # frames, in search of the program's own
MOST_KEPT = 6  # of the innermost, on the way there

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# These run tasks and requests. The program's line beyond them only started the loop.
_DISPATCHERS = {
    ("events.py", "_run"),
    ("runners.py", "run"),
    ("_run.py", "unrolled_run"),
    ("socketserver.py", "serve_forever"),
}

# A line that `adds` or `removes`, by its `kind`. Its stack has only itself if it is from the code.
SeenLine = namedtuple("SeenLine", "kind times stack")


class _Changes:
    """Counts a line's changes. In the `sure` ones, no other thread can have had a part."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.times = self.sure = self.entries = 0


class Tally:
    """`lines` are from the code: each a kind, a file, a line and a function."""

    def __init__(self, found: list[Any], lines: list[tuple[str, str, int, str]]) -> None:
        self.is_measured = bool(found)
        self.lines = lines
        self.runs = [0] * len(lines)
        self.sized: list[Any] = list(map(containers.measurable, found))
        self.length = self._first_length = sum(map(len, self.sized))
        self._changes: dict[tuple[str, Stack], _Changes] = {}

    def note_change(self, frame: FrameType, line: int, entries: int, *, is_sure: bool) -> None:
        """Count that the holder has gained or lost so many entries while a line ran."""
        key = "adds" if entries > 0 else "removes", _stack_of(frame, line)
        if key not in self._changes and len(self._changes) >= MOST_STACKS:
            return
        changes = self._changes.get(key) or self._changes.setdefault(key, _Changes(frame.f_code))
        changes.times += 1
        changes.sure += is_sure
        changes.entries += entries

    def result(self) -> tuple[list[SeenLine], bool]:
        """Return the lines that were seen, and whether they explain all of the holder's change."""
        changes = {key: each for key, each in self._changes.copy().items() if _is_true(key, each)}
        seen = [SeenLine(kind, each.times, stack) for (kind, stack), each in changes.items()]
        of_code = [
            SeenLine(kind, times, ((file, line, function),))
            for (kind, file, line, function), times in zip(self.lines, self.runs)
        ]
        if not self.is_measured:  # then the code's word for what a line does is all there is
            seen = [each for each in of_code if each.times]
        seen.sort(key=lambda each: (each.kind != "adds", -each.times))
        del seen[MOST_REPORTED:]
        if any(each.kind == "adds" for each in seen):  # else the work may have passed unseen
            seen += [each for each in of_code if not each.times]
        explained = sum(each.entries for each in changes.values())
        return seen, self.is_measured and explained == self.length - self._first_length


def _is_true(key: tuple[str, Stack], changes: _Changes) -> bool:
    """Return whether the line made the changes, and did not merely wait while another did."""
    kind, ((_, line, _), *_) = key
    return 2 * changes.sure > changes.times or effects.can_do(kind, changes.code, line)


def _stack_of(frame: FrameType, line: int) -> Stack:
    """Return the places from a line out to the program's own, without the middle of a long way."""
    stack = [(frame.f_code.co_filename, line, function_of(frame.f_code))]
    while len(stack) < MOST_CLIMBED and not _is_own(frame.f_code.co_filename):
        caller = frame.f_back
        if not caller or _is_dispatcher(caller.f_code):
            break
        frame = caller
        stack.append((frame.f_code.co_filename, frame.f_lineno or 0, function_of(frame.f_code)))
    del stack[MOST_KEPT:-2]  # the last two are the program's call, and what it calls
    return tuple(stack)


def _is_dispatcher(code: CodeType) -> bool:
    file = code.co_filename
    return (file.rpartition(os.sep)[2], code.co_name) in _DISPATCHERS and not _is_own(file)


def _is_own(file: str) -> bool:
    return not (file.startswith(("<", _STANDARD_LIBRARY)) or "-packages" in file)
