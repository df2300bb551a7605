"""Telling an edit that moved no code, by the literals and attributes that a function writes.

A dump has no instructions, so a changed operator, local variable or comment leaves no trace.
"""

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from ddms_server.heap.languages.python.lines.code_objects import Code
from ddms_server.heap.languages.python.lines.outline import Source, Statement
from ddms_server.heap.languages.python.source_text import COMMENT_OR_LITERAL

LARGEST_SMALL_INT = 255  # from Python 3.14, one up to this is part of its instruction
LARGEST_INT = 2**63 - 1  # that a dump has the value of

_NUMBER_OR_ATTRIBUTE = re.compile(r"\b\d[\w.]*|(?<=\.)\w+")
_PLAIN_TEXT = re.compile(r"[ -~]+")
# The compiler may drop part of a statement that has one of these.
_DECIDED = re.compile(
    r"\b(if|while|and|or|not|assert)[ (]+(True|False|None|[\d\"])|__debug__"
    r"|(True|False|None|[\d\"])[ )]*\b(and|or)\b|^(case|type)\b"
)


def is_compiled_from(source: Source, codes: list[Code], *, has_small_ints: bool) -> bool:
    """Return whether each function has the literals and attributes that its statements write.

    Without `has_small_ints`, the code is of a Python that keeps those out of its constants.
    """
    codes = sorted(codes, key=lambda code: code.first_line)
    first_lines = [code.first_line for code in codes]
    for code in codes:
        for statement in _statements_of(source, code):
            first = bisect_left(first_lines, statement.first)
            inner = codes[first : bisect_right(first_lines, statement.last)]  # such as lambdas
            known = {text for each in (code, *inner) for text in (*each.names, *each.constants)}
            if _is_plainly_among(statement, known):
                continue
            written = _written_in(statement.nodes[0], has_small_ints) if statement.nodes else ()
            if not all(_is_among(value, known) for value in written):
                return False
    return True


def _statements_of(source: Source, code: Code) -> set[Statement]:
    """Return the statements in a function's or a module's body that surely became instructions."""
    scope = source.module if code.name == "<module>" else source.scope_at(code.first_line)
    if scope.name != code.name or scope.kind == "class":
        return set()
    own = set(scope.statements if scope.kind == "module" else scope.statements[1:])
    own.intersection_update(source.statement_at(line) for line, _, _ in code.spans)
    return {each for each in own if not each.is_decorator and not _DECIDED.search(each.bare_text)}


def _is_plainly_among(statement: Statement, known: set[str]) -> bool:
    """Return whether a quick scan, with no parsing, finds its literals and attributes known."""
    quoted = COMMENT_OR_LITERAL.finditer(statement.text)
    texts = [found[found.lastindex] for found in quoted if found.lastindex]
    return known.issuperset(texts + _NUMBER_OR_ATTRIBUTE.findall(statement.bare_text))


def _is_among(value: str | float, known: set[str]) -> bool:
    if not isinstance(value, str):
        return str(value) in known
    # The compiler joins a format's parts, and mangles a private name.
    return not _PLAIN_TEXT.fullmatch(value) or any(value in each for each in known)


def _written_in(node: ast.AST, has_small_ints: bool) -> Iterator[str | float]:
    """Yield the texts, numbers and attributes below a node that the compiler keeps as they are."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Constant(value=bool()):
            return
        case ast.Constant(value=int(number)):
            if (has_small_ints or number > LARGEST_SMALL_INT) and number <= LARGEST_INT:
                yield number
        case ast.Constant(value=str() | float() as value):
            yield value
        case ast.Attribute(attr=name):
            yield name
        case ast.AnnAssign(target=target, value=assigned):
            children = [target, assigned] if assigned else []
        case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod(), right=arguments):
            children = [arguments]
        case ast.Slice() | ast.Assert():
            return
    if not _may_be_folded(node):
        for child in children:
            yield from _written_in(child, has_small_ints)


def _may_be_folded(node: ast.AST) -> bool:
    """Return whether the compiler may work a node out, as it does `60 * 60`, or drop it."""
    can_fold = isinstance(node, ast.BinOp | ast.UnaryOp | ast.Subscript | ast.Expr)
    return can_fold and not any(isinstance(each, ast.Name) for each in ast.walk(node))
