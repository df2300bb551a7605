"""Turning the stacks that a watch has seen into the lines to show."""

from dataclasses import fields, replace

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import Located
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Line, Place
from ddms_server.model.sightings import Sightings

MOST_ALLOCATING = 2  # more would crowd out the lines that the code has shown


def sighted_lines(owners: Owners, files: CodeFiles, seen: list[Sightings]) -> list[Sightings]:
    """Return the sightings, with each stack as its innermost line and the program's own call."""
    open_reader = language_of(owners.objects.runtime).code_reader
    reader = open_reader(owners, files) if open_reader else None

    def locate(place: Place) -> Located:
        found = reader.locate(place) if reader else None
        if not found:
            frame = StackFrame(function=place.function, file=place.file, line=place.line, locals=[])
            found = Located(place, origin=owners.words.origin_of_frame(frame))
        if found.place.file.startswith("<"):  # made while it ran, so nobody can change it
            found = found._replace(origin=Origin.PLATFORM)
        return found._replace(text=None) if owners.objects.is_redacted else found

    def all_shown(lines: list[Line]) -> list[Line]:
        stacks = [_Stack(line, list(map(locate, (line, *line.callers)))) for line in lines]
        stacks = [stack for stack in stacks if not stack.is_all_platforms]
        ends = [line for stack in stacks for line in stack.ends()]
        between = [line for stack in stacks if (line := stack.helpers_user())]
        commonest = [line for line in between if line.address == between[0].address]
        return _with_few_allocating(_summed(ends + commonest))

    return [replace(each, lines=all_shown(each.lines)) for each in seen]


class _Stack:
    """A line that was seen, and its frames from the innermost outwards."""

    def __init__(self, seen: Line, frames: list[Located]) -> None:
        self._seen, self._frames = seen, frames
        origins = [each.origin for each in frames]
        self._inner = next((at for at, its in enumerate(origins) if its != Origin.PLATFORM), 0)
        self._own = origins.index(Origin.OWN) if Origin.OWN in origins else self._inner

    @property
    def is_all_platforms(self) -> bool:
        """Return whether no frame is of code that a user could change, as in asyncio's own task.

        Code with no file may be theirs, as under `python -c`.
        """
        has_files = not any(each.place.file.startswith("<") for each in self._frames)
        return has_files and all(each.origin == Origin.PLATFORM for each in self._frames)

    def ends(self) -> list[Line]:
        """Return the innermost line that is not the platform's, and the program's call of it."""
        ends = sorted({self._inner, self._own})
        return [self._line_at(at) for at in ends if not self._frames[at].is_stale]

    def helpers_user(self) -> Line | None:
        """Return the library's line that leads to the innermost from another package, or file.

        The innermost may be only a helper, such as a cache's `put`, or be misused by that library.
        """
        frames, helper = self._frames, self._frames[self._inner]
        inside_own = range(self._inner, self._own)
        between = [at for at in inside_own if frames[at].origin == Origin.LIBRARY]
        in_other_files = [at for at in between if frames[at].place.file != helper.place.file]
        in_other_packages = [at for at in between if frames[at].package not in ("", helper.package)]
        if self._seen.kind != "adds" or not in_other_files:
            return None
        at = (in_other_packages or in_other_files)[0]
        return None if frames[at].is_stale else self._line_at(at)

    def _line_at(self, at: int) -> Line:
        seen, frames = self._seen, self._frames
        callers = frames[at + 1 : self._own + 1]
        return replace(
            seen,
            **vars(_bare(frames[at].place)),
            text=frames[at].text or (None if at else seen.text),
            through=(frames[at - 1].place.function or None) if at else seen.through,
            callers=[_bare(each.place) for each in callers if not each.is_stale],
        )


def _with_few_allocating(lines: list[Line]) -> list[Line]:
    """Return the lines, with only the commonest of those that allocate."""
    allocating = [line for line in lines if line.kind == "allocates"]
    allocating.sort(key=lambda line: line.count or 0, reverse=True)
    return [line for line in lines if line.kind != "allocates"] + allocating[:MOST_ALLOCATING]


def _bare(place: Place) -> Place:
    return Place(**{each.name: getattr(place, each.name) for each in fields(Place)})


def _summed(lines: list[Line]) -> list[Line]:
    """Return each line once, with all its counts, and the callers by which it was first listed."""
    by_place: dict[tuple[str, str, str], Line] = {}
    for line in lines:
        key = line.address, line.kind, line.evidence
        if first := by_place.get(key):
            line = replace(first, count=(first.count or 0) + (line.count or 0))
        by_place[key] = line
    return list(by_place.values())
