"""Telling whether a file has the code that ran, from the little that a snapshot has of a script."""

import re
from typing import NamedTuple

from ddms_server.heap.languages.javascript.lines.script_text import ScriptText

# The most that a string takes beside its characters: its header, and rounding up to 8 bytes.
STRING_OVERHEAD = 16 + 7
LEAST_HEADER = 12  # with compressed pointers, as in a browser
LEAST_FUNCTIONS = 3  # must be in their places, if nothing else is known of a script
NAME_REACH = 80  # characters before a function's parameters, in which its name is looked for

_NOT_PLAIN = re.compile(r"[^ -~\n]+")  # V8 garbles some of these as it writes a snapshot
# V8 places a function at its parameters, a class at its keyword, and initialisers at a member.
_FUNCTION_START = re.compile(r"[({\[*]|(?<![\w$])[\w$#'\"]|[^ -~\s]")
_DECLARED_NAME = re.compile(r"\bfunction[ *]+([\w$]+) ?$", re.ASCII)
_SOURCE_URL = "\n\n//# sourceURL="  # and the name, which Node appends when it strips types


class Function(NamedTuple):
    name: str
    line: int
    column: int


class Imprint(NamedTuple):
    """What a snapshot has of a script.

    That is the `beginning` of its source, which may be all of it; the `size` of that string in
    bytes, if it is known; and where some of its `functions` are.
    """

    name: str
    beginning: str
    is_whole: bool
    size: int | None
    functions: list[Function]

    def fits(self, script: ScriptText) -> bool:
        """Return whether everything that is known of the script is true of this text."""
        is_known = self.beginning or self.size or len(self.functions) >= LEAST_FUNCTIONS
        has_its_text = is_known and self._has_its_beginning(script) and self._has_its_size(script)
        return bool(has_its_text) and self.has_its_functions(script)

    def has_its_functions(self, script: ScriptText) -> bool:
        return all(_is_in_place(each, script) for each in self.functions)

    def _has_its_beginning(self, script: ScriptText) -> bool:
        ran = _NOT_PLAIN.sub("", self.beginning)
        written = _NOT_PLAIN.sub("", script.text[: 2 * len(self.beginning) + 1])
        if script.is_typescript and ran:
            return _is_stripped_from(written, ran.partition(_SOURCE_URL)[0])
        return written == ran if self.is_whole else written.startswith(ran)

    def _has_its_size(self, script: ScriptText) -> bool:
        if self.size is None:
            return True
        lengths = [len(script.text)]
        if script.is_typescript:
            names = (self.name, f"file://{self.name}", self.name.removeprefix("file://"))
            lengths += [len(script.text) + len(_SOURCE_URL + name) for name in names]
        spare = (self.size - width * length for length in lengths for width in (1, 2))
        return any(LEAST_HEADER <= each <= STRING_OVERHEAD for each in spare)


def _is_in_place(function: Function, script: ScriptText) -> bool:
    offset = script.offset_of(function.line, function.column)
    if offset is None:
        return False
    if offset == 0:  # the script's own code
        return True
    declared = _DECLARED_NAME.search(script.text, max(offset - NAME_REACH, 0), offset)
    if declared and script.text.startswith("(", offset) and function.name:
        return declared[1] == function.name
    return bool(_FUNCTION_START.match(script.text, offset))


def _is_stripped_from(written: str, ran: str) -> bool:
    """Return whether the code that ran is the written one with its types blanked out.

    Words are compared, since a blank has as many characters as the type had bytes.
    """
    words = iter(re.findall(r"\w+", written))
    *whole_words, _ = re.findall(r"\w+", ran) or [""]
    return all(word in words for word in whole_words)
