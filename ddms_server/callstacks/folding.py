"""A stack from the user's own frame outwards, with the standard library's frames folded."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, takewhile
from typing import NamedTuple

from ddms_server.callstacks.names import title, with_place
from ddms_server.callstacks.owners import (
    Owner,
    is_allocator,
    is_in_python,
    may_hide_own,
    owner_of,
    runs_python_code,
)
from protocol.pprof import ProfileFrame, Sample

NEARLY_ALL = 0.9
LACKS_LINES = "your code may have been inlined into the library's; build with -g to see it"


class Line(NamedTuple):
    """One frame; or if it is `folded`, the outermost of that many in a row."""

    frame: ProfileFrame
    folded: int = 0


class Stack:
    """`own` is the frame to blame: the innermost of those that are most the user's.

    If none is the user's, it is one that `may_hide_own` code, since that can have been inlined.
    What Python code allocates is not blamed on the extension or the program that called that code.
    """

    def __init__(self, frames: tuple[ProfileFrame, ...]) -> None:
        self.frames = frames
        self._owners = list(map(owner_of, frames))
        self._own_depth, self.may_hide_own = self._depth_to_blame()
        self.own = frames[self._own_depth]

    def _depth_to_blame(self) -> tuple[int, bool]:
        """Return the depth of `own`, and whether the user's code may be inlined there."""
        blamable = list(takewhile(lambda frame: not runs_python_code(frame), self.frames))
        best_owner = max(self._owners[: len(blamable)], default=Owner.STANDARD)
        if best_owner > Owner.STANDARD:
            return self._entry_of_extension(self._owners.index(best_owner)), False
        for depth, frame in enumerate(blamable):
            if may_hide_own(frame):
                return depth, True
        for depth, frame in enumerate(self.frames):
            if is_in_python(frame) and frame.is_named and not is_allocator(frame):
                return depth, False
        return 0, False

    def _entry_of_extension(self, depth: int) -> int:
        """Return the depth of the function through which Python entered the frame's extension.

        With no line to go to, a user knows that function better than its helpers. A frame that
        has a line, or that Python did not call, keeps its depth.
        """
        inner = self.frames[depth]
        if inner.file:
            return depth
        entry = depth
        for outer, frame in enumerate(self.frames[depth:], depth):
            if is_in_python(frame):
                return entry
            is_as_good = frame.is_named and self._owners[outer] >= self._owners[depth]
            if is_as_good and frame.module == inner.module:
                entry = outer
        return depth

    @property
    def title(self) -> str:
        return with_place(title(self.own.function), self.own.place)

    @property
    def callee(self) -> str | None:
        """The function through which `own` allocates."""
        return self.frames[self._own_depth - 1].function if self._own_depth else None

    @property
    def outwards(self) -> tuple[ProfileFrame, ...]:
        """`own`, and its callers."""
        return self.frames[self._own_depth :]

    @property
    def identity(self) -> tuple[tuple[str, str, int], ...]:
        """The same for stacks that differ only below `own`, or in their addresses."""
        return tuple((frame.function, frame.file, frame.line) for frame in self.outwards)

    @cached_property
    def lines(self) -> list[Line]:
        """Innermost first. What `own` calls is one line, and the program's start-up is left out."""
        depth, lines = self._own_depth, []
        if depth:
            lines.append(Line(self.frames[depth - 1], depth))
        callers = zip(self._owners[depth + 1 : self._end], self.frames[depth + 1 :], strict=False)
        lines += [Line(self.own), *_folded(callers)]
        return lines[:-1] if lines[-1].folded else lines

    @property
    def _end(self) -> int:
        """Past `main`. In Rust that is not the user's, and only starts the runtime."""
        for depth, frame in enumerate(self.outwards, self._own_depth):
            if frame.function == "main":
                is_rusts = "lang_start" in self.frames[depth - 1].function
                return depth if is_rusts else depth + 1
        return len(self.frames)

    def in_one_line(self, most: int = 6) -> str:
        """Outermost first, down to `own`."""
        names = [title(line.frame.function) for line in self.lines if not line.folded]
        if len(names) > most:
            names[most:] = ["..."]
        return " -> ".join(reversed(names))


@dataclass
class Finding:
    """The stacks that are the same from `own` outwards. `stack` is the largest of them."""

    stack: Stack
    live_bytes: int
    live_allocations: int
    allocated_bytes: int = 0
    bytes_by_callee: Counter[str | None] = field(default_factory=Counter)

    @property
    def lines(self) -> list[Line]:
        """Those of `stack`, but with what `own` calls only if that holds for nearly all of it."""
        lines, callee, sizes = self.stack.lines, self.stack.callee, self.bytes_by_callee
        return lines[1:] if callee and sizes[callee] < NEARLY_ALL * sizes.total() else lines


def findings(held: Iterable[Sample]) -> list[Finding]:
    """`held` is ordered by magnitude, and so is the result."""
    found: dict[object, Finding] = {}
    for sample in held:
        stack = Stack(sample.frames)
        finding = found.setdefault((sample.heap, stack.identity), Finding(stack, 0, 0))
        finding.live_bytes += sample.live_bytes
        finding.live_allocations += sample.live_allocations
        finding.allocated_bytes += sample.allocated_bytes
        finding.bytes_by_callee[stack.callee] += abs(sample.live_bytes)
    return sorted(found.values(), key=lambda each: -abs(each.live_bytes))


def _folded(frames: Iterable[tuple[Owner, ProfileFrame]]) -> Iterator[Line]:
    for is_standard, group in groupby(frames, key=lambda each: each[0] == Owner.STANDARD):
        run = [frame for _, frame in group]
        if is_standard:
            yield Line(run[-1], len(run))
        else:
            yield from map(Line, run)
