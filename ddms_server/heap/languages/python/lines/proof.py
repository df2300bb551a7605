"""Proving that a source file is the code that ran, by the code objects in the dump.

Compiling it again would prove nothing, since each Python compiles differently. But in any, each
function begins at its line, uses names that it spells, and has instructions only where there is
code. From 3.11 they have columns as well.
"""

import re
from collections.abc import Iterable

from ddms_server.heap.languages.python.lines.code_objects import Code
from ddms_server.heap.languages.python.lines.outline import Source
from ddms_server.heap.languages.python.source_text import WORD

_CALL = re.compile(r"(?!assert\b).*\w\((?!\"\"\n)", re.DOTALL)
_OF_PYTEST = "@py"  # begins the names in what pytest has made of an `assert`


def last_proven_line(source: Source, codes: Iterable[Code]) -> int:
    """Return the last line that the code objects vouch for; 0 if they do not fit the source.

    What follows it is a module's own code, which Python drops once it has run.
    """
    last = 0
    for code in codes:
        end = max([code.first_line, *(line for line, _, _ in code.spans)])
        if end > len(source.lines) or not _fits(source, code, end):
            return 0
        last = max(last, end)
    statement = source.statement_at(last)
    if not statement:
        return 0
    # No later function shows whether lines were put into the last one.
    functions = [scope for scope in statement.scope.outwards() if scope.kind == "def"]
    closing = source.statement_at(functions[-1].last) if functions else None
    has_grown = closing and closing.first > last and _CALL.match(closing.bare_text)
    return 0 if has_grown else statement.last


def _fits(source: Source, code: Code, end: int) -> bool:
    if not code.first_line or not _begins_there(source, code):
        return False
    if any(name.startswith(_OF_PYTEST) for name in code.names):
        return True
    spans = (span for span in code.spans if span[0] > code.first_line)
    return _spells_names(source, code, end) and all(_is_code(source, *span) for span in spans)


def _begins_there(source: Source, code: Code) -> bool:
    if not code.name.isidentifier():
        return True
    scope, statement = source.scope_at(code.first_line), source.statement_at(code.first_line)
    is_defined_there = scope.name == code.name and scope.first == code.first_line
    # The compiler also makes functions of annotations, type parameters and type aliases.
    is_implicit = code.name == "__annotate__" or (statement and code.name in statement.words)
    # A decorator may rename the code of its wrapper.
    is_renamed = scope.first == code.first_line and "<locals>" in scope.qualified_name
    return bool(is_defined_there or is_implicit or is_renamed)


def _spells_names(source: Source, code: Code, end: int) -> bool:
    scope, closing = source.scope_at(code.first_line), source.statement_at(end)
    if not closing:
        return not code.names
    if code.name == "<module>":
        scope = source.module
    is_whole = scope.first == code.first_line or scope is source.module
    last = max(closing.last, scope.last if is_whole and code.name != "<lambda>" else 0)
    opening = source.statement_at(code.first_line)
    text = "\n".join(source.lines[(opening.first if opening else 1) - 1 : last])
    words = {*WORD.findall(text), "AssertionError"}  # by which Python 3.8 raises for an `assert`
    unspelt = (name for name in code.names if name.isidentifier() and name not in words)
    return all("__" in name or not name.isascii() for name in unspelt)  # those are respelt


def _is_code(source: Source, line: int, start: int, end: int) -> bool:
    """Return whether a span of a line could be an expression or a statement."""
    text = source.lines[line - 1]
    if not source.bare_lines[line - 1].strip():  # it has no code, unless it is in an f-string
        statement = source.statement_at(line)
        return bool(statement and statement.last > line and '(""\n' in statement.bare_text)
    # Columns count bytes, and within an f-string Python 3.11 has them wrong.
    has_columns = start < end and text.isascii() and text == source.bare_lines[line - 1]
    if not has_columns:
        return True
    is_trimmed = end <= len(text) and text[start] != " " != text[end - 1]
    return is_trimmed and not _splits_word(text, start) and not _splits_word(text, end)


def _splits_word(text: str, column: int) -> bool:
    return 0 < column < len(text) and text[column - 1 : column + 1].isalnum()
