"""What the searches for one holder's lines have in common."""

import ast
import re
from collections.abc import Iterable, Iterator

from ddms_server.heap.holders.words import Words
from ddms_server.heap.languages.python.lines.candidates import Candidate
from ddms_server.heap.languages.python.lines.clues import Clues
from ddms_server.heap.languages.python.lines.effects import name_called
from ddms_server.heap.languages.python.lines.meanings import Meanings
from ddms_server.heap.languages.python.lines.namespaces import Namespaces
from ddms_server.heap.languages.python.lines.outline import Statement
from ddms_server.heap.languages.python.lines.sources import Sources
from ddms_server.heap.languages.python.lines.trail import Trail
from ddms_server.model.lines import LineKind

MOST_STATEMENTS = 150  # are looked at for one name
MOST_HINTS = 6  # names by which files are chosen; each takes a pass over the index
CLUE_WORTH = 0.5  # is added to a score for the strongest clue
ONCE = 0.3  # of its score is left to a line that runs only once, when its module is imported

_MANGLED = re.compile(r"_[^_]\w*?(__\w*[^_]_?)")


class Search:
    """The trail to one holder, what expressions mean on it, and the clues that it gives."""

    def __init__(self, trail: Trail, spaces: Namespaces, sources: Sources, words: Words) -> None:
        self.trail, self.spaces, self.sources = trail, spaces, sources
        self.meanings = Meanings(trail, spaces, sources)
        self.clues = Clues(self.meanings, words)
        names = [step.name for step in reversed(trail.held_by) if step.name]
        self._hints = [*list(self.clues.words)[: MOST_HINTS // 2], *names][:MOST_HINTS]

    def mentioning(self, name: str, *, near: Iterable[str] = ()) -> Iterator[Statement]:
        """Yield the statements that have a name, from the files that it is `near` onwards."""
        private = _MANGLED.fullmatch(name)
        spellings = [name, private[1]] if private else [name]
        files = {*near, self.spaces.main_file} - {""}
        count = 0
        for source in self.sources.using(name, near=files, hints=self._hints):
            for statement in (each for word in spellings for each in source.mentioning(word)):
                yield statement
                if (count := count + 1) >= MOST_STATEMENTS:
                    return

    def calls_named(self, name: str) -> Iterator[tuple[Statement, ast.Call]]:
        """Yield the calls of whatever has this name, beginning in the files of what piles up."""
        for statement in self.mentioning(name, near=self.clues.files):
            for node in statement.nodes:
                if isinstance(node, ast.Call) and name_called(node) == name:
                    yield statement, node

    def candidate(
        self,
        statement: Statement,
        node: ast.expr | ast.stmt,
        kind: LineKind,
        score: float,
        *,
        through: str | None = None,
    ) -> Candidate:
        """Return a node's line. Its score rises with the clues that point to it."""
        if kind != "uses":
            score *= 1 + CLUE_WORTH * self.clues.strength_in(statement)
            score *= ONCE if statement.runs_once else 1
        return Candidate(statement, statement.line_of(node), kind, score, through)
