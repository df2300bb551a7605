"""A script's text, counted as V8 counts it."""

import re
from bisect import bisect_right
from functools import cached_property

_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")
_LINE_END = re.compile("\r\n?|[\n\u2028\u2029]")
_WIDE_SPACES = "\xa0\ufeff\u2028\u2029"
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_TYPESCRIPT = re.compile(r"\.[cm]?ts$")


class ScriptText:
    """The text of one script, with its lines.

    `file` is a path that opens if there is one, and otherwise the script's name. `text` has one
    item for each UTF-16 unit, so that its offsets are V8's; `part` gives text to show. Lines and
    columns count from 0, as a snapshot's do.
    """

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.text = text if text.isascii() else _BEYOND_16_BITS.sub(_as_surrogates, text)

    @property
    def is_typescript(self) -> bool:
        return bool(_TYPESCRIPT.search(self.file))

    def offset_of(self, line: int, column: int) -> int | None:
        """Return the offset of a place, or None if the text has no such line or column."""
        if not 0 <= line < len(self.line_starts):
            return None
        start, end = self.span_of_line(line)
        return start + column if start + column <= end else None

    def place_of(self, offset: int) -> tuple[int, int]:
        """Return the line and the column of an offset."""
        line = bisect_right(self.line_starts, offset) - 1
        return line, offset - self.line_starts[line]

    def span_of_line(self, line: int) -> tuple[int, int]:
        """Return the offsets at which a line and the next one begin."""
        starts = self.line_starts
        return starts[line], starts[line + 1] if line + 1 < len(starts) else len(self.text)

    def part(self, start: int, end: int) -> str:
        """Return the text between two offsets, with its pairs of surrogates joined again."""
        units = self.text[start:end].encode("utf-16-le", "surrogatepass")
        return units.decode("utf-16-le", "replace")

    @cached_property
    def as_ascii(self) -> bytes:
        """The text with one byte for each unit: a space or `_` for each that is not ASCII."""
        text = self.text
        for space in _WIDE_SPACES:
            text = text.replace(space, " ")
        return _NOT_ASCII.sub("_", text).encode() if not text.isascii() else text.encode()

    @cached_property
    def line_starts(self) -> list[int]:
        """The offset at which each line begins."""
        # A plain character is found several times faster than a choice of them.
        has_rare_ends = any(each in self.text for each in "\r\u2028\u2029")
        ends = _LINE_END.finditer(self.text) if has_rare_ends else re.finditer("\n", self.text)
        return [0, *(each.end() for each in ends)]


def _as_surrogates(character: re.Match[str]) -> str:
    high, low = divmod(ord(character[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)
