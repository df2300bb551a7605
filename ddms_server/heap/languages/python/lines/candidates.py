"""Lines that may be the one to change, and the order in which they are given."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ddms_server.heap.holders.shown_lines import with_own_line_early
from ddms_server.heap.languages.python.lines.outline import Scope, Statement
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Line, LineKind, Place

MOST_ADDING, MOST_REMOVING = 6, 3  # come before the lines that only use the holder


@dataclass(eq=False)
class Candidate:
    """A line that may be the one to change. A plain addition to the holder has the `score` 1."""

    statement: Statement
    line: int
    kind: LineKind
    score: float
    through: str | None = None
    callers: list["Candidate"] = field(default_factory=list)

    @property
    def is_programs(self) -> bool:
        return self.statement.scope.source.origin == Origin.OWN

    @property
    def is_reached(self) -> bool:
        """Return whether the line is the program's own, or a way to it from there is known."""
        return self.is_programs or bool(self.callers)

    @property
    def function(self) -> Scope | None:
        """Return the function whose calls run the line, or which the line decorates."""
        scopes = self.statement.scope.source.scope_at(self.line).outwards()
        return next((scope for scope in scopes if scope.kind == "def"), None)

    @property
    def place(self) -> Place:
        source = self.statement.scope.source
        return Place(source.path, self.line, source.scope_at(self.line).qualified_name)

    def as_line(self) -> Line:
        return self.place.as_line(
            self.kind,
            through=self.through,
            callers=[caller.place for caller in self.callers],
            text=self.statement.scope.source.text_of(self.line),
        )


def in_order(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the best candidate of each line: those that add, those that remove, and the rest."""
    best: dict[tuple[str, int], Candidate] = {}
    # Of a library's equal lines, one that the program is not known to reach may never run.
    for each in sorted(candidates, key=lambda c: (c.kind == "uses", -c.score, not c.is_reached)):
        best.setdefault((each.statement.scope.source.path, each.line), each)
    adding = [each for each in best.values() if each.kind in ("adds", "allocates")]
    removing = [each for each in best.values() if each.kind == "removes"]
    using = [each for each in best.values() if each.kind == "uses"]
    own = next((each for each in adding if each.is_programs), None)
    adding = with_own_line_early(adding, own=own)
    return adding[:MOST_ADDING] + removing[:MOST_REMOVING] + using + adding[MOST_ADDING:]
