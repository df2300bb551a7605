"""A source file as scopes and statements.

The program may be for a later Python than ours, and most of a file is of no interest. So a file is
split up by its brackets and indentation alone, and a statement is parsed when it is asked for.
"""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ddms_server.heap.holders.shown_lines import shown_text
from ddms_server.heap.languages.python import origins
from ddms_server.heap.languages.python.source_text import COMMENT_OR_LITERAL, WORD

LONGEST_STATEMENT = 20_000  # characters; a longer one is a table of data

_DEFINITION = re.compile(r"(?:async\s+)?(def|class)\s+(\w+)")
_LOOP = re.compile(r"(async\s+)?for\b|while\b")
_TYPE_PARAMETERS = re.compile(r"^((?:async\s+)?(?:def|class)\s+\w+)\[.*?\](?=\s*[(:])")
_EMPTIED_LITERAL = re.compile(r'\w*""(?:[\w.-]*"")*')  # an f-string may have quotes inside
_OPENING = re.compile(r"^(@|el(?=if\b)|lazy\s+(?=import\b|from\b))")


@dataclass(eq=False)
class Scope:
    """A module, class or function. Its lines begin with its decorators.

    Its own `statements` are not those of the scopes inside it. They begin with its header.
    """

    source: Source
    kind: Literal["module", "class", "def"]
    name: str
    parent: Scope | None
    first: int
    last: int = 0
    statements: list[Statement] = field(default_factory=list)

    @property
    def qualified_name(self) -> str:
        """Return the name as `__qualname__` has it."""
        if not self.parent or self.parent.kind == "module":
            return self.name
        joint = ".<locals>." if self.parent.kind == "def" else "."
        return self.parent.qualified_name + joint + self.name

    @property
    def header(self) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        """Return a function's definition, without its body."""
        nodes = self.statements[0].nodes if self.kind == "def" else []
        found = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
        return next(found, None)

    @property
    def decorators(self) -> set[str]:
        """Return the words in its decorators."""
        lines = self.source.bare_lines[self.first - 1 : self.statements[0].first - 1]
        return set(WORD.findall(" ".join(lines)))

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def mangled(self, name: str) -> str:
        """Return a name as Python stores it: a private one gets that of its class."""
        owner = next((each for each in self.outwards() if each.kind == "class"), None)
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{owner.name.lstrip('_')}{name}" if owner and is_private else name


@dataclass(eq=False)
class Statement:
    """A simple statement, or the header of a compound one."""

    scope: Scope
    first: int
    last: int
    is_in_loop: bool

    @property
    def runs_once(self) -> bool:
        is_in_function = any(scope.kind == "def" for scope in self.scope.outwards())
        return not is_in_function and not self.is_in_loop

    @property
    def is_decorator(self) -> bool:
        return self.scope.source.bare_lines[self.first - 1].lstrip().startswith("@")

    @cached_property
    def text(self) -> str:
        return "\n".join(self.scope.source.lines[self.first - 1 : self.last]).lstrip()

    @property
    def bare_text(self) -> str:
        return "\n".join(self.scope.source.bare_lines[self.first - 1 : self.last]).strip()

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.text))

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """All the nodes of its syntax tree, outermost first; none if it cannot be parsed."""
        if len(self.text) > LONGEST_STATEMENT:
            return []
        body = "\n pass" if self.bare_text.endswith(":") else ""
        tree = _parsed(self.text + body)
        tree = tree or _parsed(_EMPTIED_LITERAL.sub('""', self.bare_text) + body)
        return list(ast.walk(tree)) if tree else []

    def line_of(self, node: ast.expr | ast.stmt) -> int:
        """Return a node's line in the file. That of a call is the one that names the function."""
        line = node.func.end_lineno if isinstance(node, ast.Call) else None
        return self.first - 1 + (line or node.lineno)


class Source:
    """A source file, divided into scopes and statements.

    `file` is its path as the dump has it, and `path` where it was found. `bare_lines` are the
    `lines` without comments, and with every string literal emptied.
    """

    def __init__(self, text: str, *, file: str, path: str) -> None:
        self.file, self.path = file, path
        self.origin, self.package = origins.of_python_file(file), origins.package_of_file(file)
        self.lines = text.split("\n")
        self.bare_lines = COMMENT_OR_LITERAL.sub(_emptied, text).split("\n")
        self.module = Scope(self, "module", "<module>", None, first=1)
        self.statements: list[Statement] = []
        self._outline()
        self._firsts = [statement.first for statement in self.statements]

    def text_of(self, line: int) -> str:
        return shown_text(self.lines[line - 1])

    def statement_at(self, line: int) -> Statement | None:
        """Return the statement that has a line, or else the last one before it."""
        at = bisect_right(self._firsts, line)
        return self.statements[at - 1] if at else None

    def scope_at(self, line: int) -> Scope:
        """Return the innermost scope that has a line. A decorator's is what it decorates."""
        at = max(bisect_right(self._firsts, line) - 1, 0)
        undecorated = (each for each in self.statements[at:] if not each.is_decorator)
        return next((each.scope for each in undecorated), self.module)

    def mentioning(self, word: str, within: Scope | None = None) -> list[Statement]:
        """Return the statements that have a word, in the file or `within` one of its scopes."""
        scope = within or self.module
        lines = enumerate(self.lines[scope.first - 1 : scope.last], scope.first)
        found = dict.fromkeys(self.statement_at(n) for n, line in lines if word in line)
        return [each for each in found if each and word in each.words]

    def _outline(self) -> None:
        scopes, loops = [(-1, self.module)], list[int]()  # each with its indentation
        decorated_from = None
        for first, last in self._logical_lines():
            line = self.bare_lines[first - 1]
            code = line.lstrip()
            indentation = len(line) - len(code)
            while scopes[-1][0] >= indentation:
                scopes.pop()
            while loops and loops[-1] >= indentation:
                loops.pop()
            if found := _DEFINITION.match(code):
                kind: Literal["def", "class"] = "def" if found[1] == "def" else "class"
                inner = Scope(self, kind, found[2], scopes[-1][1], decorated_from or first)
                scopes.append((indentation, inner))
            elif _LOOP.match(code):
                loops.append(indentation)
            decorated_from = (decorated_from or first) if code.startswith("@") else None
            statement = Statement(scopes[-1][1], first, last, is_in_loop=bool(loops))
            self.statements.append(statement)
            statement.scope.statements.append(statement)
            for _, scope in scopes:
                scope.last = last

    def _logical_lines(self) -> Iterator[tuple[int, int]]:
        """Yield the first and the last line of each statement."""
        first = depth = 0
        for number, line in enumerate(self.bare_lines, 1):
            if not line or line.isspace():
                continue
            first = first or number
            depth += line.count("(") + line.count("[") + line.count("{")
            depth -= line.count(")") + line.count("]") + line.count("}")
            if depth <= 0 and not line.endswith("\\"):
                yield first, number
                first = depth = 0


def _emptied(match: re.Match[str]) -> str:
    """Return a blank stand-in for a comment or a literal, with as many lines."""
    if match[0].startswith("#"):
        return ""
    breaks = "\n" * match[0].count("\n")
    return f'(""{breaks})' if breaks else '""'


def _parsed(statement: str) -> ast.AST | None:
    plain = _TYPE_PARAMETERS.sub(r"\1", _OPENING.sub("", statement))
    try:
        with warnings.catch_warnings(action="ignore"):  # of the program's escapes in strings
            return ast.parse(plain)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
