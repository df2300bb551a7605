"""What is seen of one holder: the lines that changed its length, and those of the code that ran."""

from __future__ import annotations

import os
from collections import namedtuple

from ..heap.places import function_of
from . import effects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Tuple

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


# How likely it is that a change was the line's own, and not that of other code which ran meanwhile.
SURE = 2  # believed of any line
LIKELY = 1  # believed of a line that can change some container so
UNSURE = 0  # believed of such a line only if the code shows that the container is the holder's


class _Changes:
    """Counts a line's changes. Its `certainty` is that of the surest."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.times = self.entries = 0
        self.certainty = UNSURE


class Tally:
    """One holder's counts. Its `lines` from the code are each a kind, file, line and function.

    The holder's containers are at the `places` of a `Held`, whose first `lengths` are given.
    """

    def __init__(
        self, places: list[int], lengths: list[int], lines: list[tuple[str, str, int, str]]
    ) -> None:
        self.places, self.lines = places, lines
        self.runs = [0] * len(lines)
        self._length = sum(map(lengths.__getitem__, places))
        self._moved = 0  # entries that came or went, by whatever line
        self._changes: dict[tuple[str, Stack], _Changes] = {}

    def measure(self, lengths: list[int]) -> int:
        """Return how many entries the holder has gained since it was last measured."""
        length = sum(map(lengths.__getitem__, self.places))
        gain, self._length = length - self._length, length
        self._moved += abs(gain)
        return gain

    def note_change(self, frame: FrameType, line: int, entries: int, *, certainty: int) -> None:
        """Count that the holder has gained or lost so many entries while a line ran."""
        key = "adds" if entries > 0 else "removes", _stack_of(frame, line)
        if key not in self._changes and len(self._changes) >= MOST_STACKS:
            return
        if entries < 0:  # a weak reference's callback may have run inside ours, and so unheard
            certainty = min(certainty, LIKELY)
        changes = self._changes.get(key) or self._changes.setdefault(key, _Changes(frame.f_code))
        changes.times += 1
        changes.entries += abs(entries)
        changes.certainty = max(changes.certainty, certainty)

    def result(self, *, has_seen_all: bool) -> tuple[list[SeenLine], bool]:
        """Return the lines that were seen, and whether their counts are whole.

        They are if they explain all of the holder's changes. Only then is one said never to run.
        """
        changes = dict(filter(self._is_true, self._changes.copy().items()))
        explained = sum(each.entries for each in changes.values())
        is_whole = has_seen_all and explained == self._moved
        seen = [SeenLine(kind, each.times, stack) for (kind, stack), each in changes.items()]
        of_code = [
            SeenLine(kind, times, ((file, line, function),))
            for (kind, file, line, function), times in zip(self.lines, self.runs)
        ]
        if not self.places:  # then the code's word for what a line does is all there is
            seen = [each for each in of_code if each.times]
        seen.sort(key=lambda each: (each.kind != "adds", -each.times))
        del seen[MOST_REPORTED:]
        if is_whole and any(each.kind == "adds" for each in seen):  # else no work may have come
            seen += [each for each in of_code if not each.times]
        return seen, is_whole

    def _is_true(self, item: tuple[tuple[str, Stack], _Changes]) -> bool:
        """Return whether the line made the changes, and did not merely wait while another did."""
        (kind, ((file, line, _), *_)), changes = item
        if changes.certainty == SURE:
            return True
        in_code = [(each[0], base_name(each[1]), each[2]) for each in self.lines]
        is_plausible = changes.certainty == LIKELY or (kind, base_name(file), line) in in_code
        return is_plausible and effects.can_do(kind, changes.code, line)


def base_name(path: str) -> str:
    """Return a file's name alone, since the lines from the code may have been read elsewhere."""
    return os.path.basename(path.replace("\\", "/"))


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
