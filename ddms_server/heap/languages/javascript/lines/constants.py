"""Telling an edit that moved no code, by the names and literals in functions' bytecode.

A snapshot has no instructions, so a changed number, operator or comment leaves no trace.
"""

import re
from collections.abc import Iterable, Iterator

from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.lines.syntax import CLASSES, FUNCTIONS, Syntax, lineage
from ddms_server.heap.objects.snapshot.nodes import SnapshotNodes

LONGEST_PARSED = 200_000  # characters, which take under 0.1 s; a longer script is searched whole

_BYTECODE_FIELDS = ("function_data", "trusted_function_data")
_POOL = "(constant pool)"
_BOILERPLATES = ("", "system / ObjectBoilerplateDescription")  # of object literals, by version
# What V8 writes into a function that loops, spreads, imports, or has a class or a `using`.
_IMPLIED = {"next", "done", "value", "return", "throw", "length", "prototype", "constructor"}
_IMPLIED |= {"default", "anonymous", "name", "get", "set", "this", "undefined", "Infinity"}
_PLAIN = re.compile(r"[ -~\n]*")  # V8 garbles other characters as it writes a snapshot
_WORD = re.compile(r"[A-Za-z_]\w*")
_JOINT = re.compile(r"""["'`]\s*\+\s*["'`]|\\\r?\n""")  # of two strings that become one
_CODED_CHARACTER = re.compile(r"\\[xu0-7]")


def constants_of(nodes: SnapshotNodes, closure: int) -> list[str]:
    """Return the strings in a function's bytecode; none if it has not been compiled."""

    def parts_of(wholes: Iterable[int], *names: str) -> Iterator[int]:
        for whole in wholes:
            parts = nodes.edges(whole).targets.tolist()
            yield from (each for each in parts if not names or nodes.name(each) in names)

    if not (shared := nodes.inner(closure, "shared")):
        return []
    codes = filter(None, (nodes.inner(shared, field) for field in _BYTECODE_FIELDS))
    # A function that has run often has machine code there, which leads to its bytecode.
    bytecodes = (nodes.inner(each, "interpreter_data") or each for each in codes)
    pools = list(parts_of(bytecodes, _POOL))
    literals = list(parts_of(pools, *_BOILERPLATES))
    strings = (each for each in parts_of(pools + literals) if nodes.type_name(each) == "string")
    return list(map(nodes.name, strings))


def spells_all(script: ScriptText, constants_by_offset: dict[int, list[str]]) -> bool:
    """Return whether the text of the function at each offset has the words of its constants."""
    is_short = len(script.text) <= LONGEST_PARSED
    syntax = Syntax(script) if is_short else None
    joined = dict[tuple[int, int], str]()  # by span, since many functions may share one
    for offset, constants in constants_by_offset.items():
        start, end = span = _span_at(syntax, offset) or (0, len(script.text))
        if span not in joined:
            joined[span] = _JOINT.sub("", script.text[start:end])
        plain = " ".join(filter(_PLAIN.fullmatch, constants))
        words = set(_WORD.findall(plain)) - _IMPLIED
        is_spelt = all(word in joined[span] for word in words)
        if not is_spelt and not _CODED_CHARACTER.search(joined[span]):
            return False
    return True


def _span_at(syntax: Syntax | None, offset: int) -> tuple[int, int] | None:
    """Return the offsets round the function or the class that V8 places at an offset."""
    if not syntax or not offset or syntax.root.has_error:
        return None
    named = (each for each in lineage(syntax.node_at(offset)) if each.is_named)  # and no keyword
    return next((each.byte_range for each in named if each.type in FUNCTIONS | CLASSES), None)
