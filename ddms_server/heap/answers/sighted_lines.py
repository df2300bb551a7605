"""What a runtime has seen of a holder, as the lines to show."""

from dataclasses import replace

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import Located
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Line, Place
from ddms_server.model.probes import Sightings

MOST_ALLOCATING = 2  # more would crowd out the lines that the code has shown


def sighted_lines(owners: Owners, files: CodeFiles, seen: list[Sightings]) -> list[Sightings]:
    """Return the sightings with lines to show. A library's line is followed by the program's."""
    open_reader = language_of(owners.objects.runtime).code_reader
    reader = open_reader(owners, files) if open_reader else None

    def locate(place: Place) -> Located:
        found = reader.locate(place) if reader else None
        if not found:
            frame = StackFrame(function=place.function, file=place.file, line=place.line, locals=[])
            found = Located(place, origin=owners.words.origin_of_frame(frame))
        return found._replace(text=None) if owners.objects.is_redacted else found

    def shown(line: Line) -> list[Line]:
        return _lines_of(line, stack=[locate(place) for place in (line, *line.callers)])

    def all_shown(lines: list[Line]) -> list[Line]:
        return _with_few_allocating(_summed([part for line in lines for part in shown(line)]))

    return [replace(each, lines=all_shown(each.lines)) for each in seen]


def _lines_of(seen: Line, stack: list[Located]) -> list[Line]:
    """Return the innermost line that is not the platform's, and the program's own call of it."""
    origins = [each.origin for each in stack]
    inner = next((at for at, origin in enumerate(origins) if origin != Origin.PLATFORM), 0)
    own = origins.index(Origin.OWN) if Origin.OWN in origins else inner

    def line_at(at: int) -> Line:
        place = _bare(stack[at].place)
        return replace(
            seen,
            **vars(place),
            text=stack[at].text or (None if at else seen.text),
            through=stack[at - 1].place.function or None if at else seen.through,
            callers=[_bare(each.place) for each in stack[at + 1 : own + 1]],
        )

    return [line_at(inner)] if own == inner else [line_at(inner), line_at(own)]


def _with_few_allocating(lines: list[Line]) -> list[Line]:
    """Return the lines, with only the commonest of those that allocate."""
    allocating = [line for line in lines if line.kind == "allocates"]
    allocating.sort(key=lambda line: line.count or 0, reverse=True)
    return [line for line in lines if line.kind != "allocates"] + allocating[:MOST_ALLOCATING]


def _bare(place: Place) -> Place:
    return Place(place.file, place.line, place.function, column=place.column)


def _summed(lines: list[Line]) -> list[Line]:
    """Return each line once, with all its counts, and the callers by which it was first listed."""
    by_place: dict[tuple[str, str, str], Line] = {}
    for line in lines:
        key = line.address, line.kind, line.evidence
        if first := by_place.get(key):
            line = replace(first, count=(first.count or 0) + (line.count or 0))
        by_place[key] = line
    return list(by_place.values())
