"""The words that a Python source file spells."""

import re
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ddms_server.heap.languages.python.source_text import COMMENT_OR_LITERAL, WORD

LARGEST_FILE = 8 << 20

_LIST_OF_NAMES = re.compile(r"[\w\s,]+")  # as in `__slots__`, or the fields of a namedtuple


@dataclass
class Spelt:
    """`identifiers` stand in the code itself, and `quoted` names in its string literals."""

    identifiers: set[str] = field(default_factory=set)
    quoted: set[str] = field(default_factory=set)

    def add_code(self, text: str) -> None:
        self.identifiers.update(WORD.findall(text))

    def add_literals(self, literals: Iterable[str]) -> None:
        lists = filter(_LIST_OF_NAMES.fullmatch, literals)
        self.quoted.update(WORD.findall(" ".join(lists)))


def read_source(path: str) -> Spelt | None:
    """Return what the file spells, or None unless it is a Python file that can be read here.

    It is not parsed: that takes many times as long, and it may be for a later Python.
    """
    file = Path(path)
    try:
        is_source = file.is_absolute() and file.suffix == ".py" and file.is_file()
        if not is_source or file.stat().st_size > LARGEST_FILE:
            return None
        with tokenize.open(file) as opened:
            pieces = COMMENT_OR_LITERAL.split(opened.read())
    except (OSError, ValueError, SyntaxError, LookupError):
        return None
    step = COMMENT_OR_LITERAL.groups + 1  # each piece of code is followed by the groups
    spelt = Spelt()
    spelt.add_code(" ".join(pieces[::step]))
    del pieces[::step]
    spelt.add_literals(filter(None, pieces))
    return spelt
