"""Keeping of a line only the names that the program's files bear out.

A program can make a function's name or a script's address from its data, and a line that was seen
to run quotes both.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ddms_server.heap.results import DumpedRuntime
from ddms_server.model.lines import Line, Place

NO_FILE = "(a script that is no file here)"
LARGEST_SOURCE = 64 << 20  # bytes, as for the scripts that lines are read from

# Their places come from class files and symbol tables, which need no source.
_COMPILED = ("jvm", "android", "native")
_MADE_BY_RUNTIME = re.compile(r"<(module|locals|lambda|genexpr|\w{3,4}comp|anonymous)>")

_Place = TypeVar("_Place", bound=Place)


def discreet_lines(lines: list[Line], runtime: DumpedRuntime) -> list[Line]:
    """Return the lines without their source text, and without names that were made from data."""
    check = _verified if runtime in _COMPILED else _borne_out
    lines = [replace(check(line), text=None, callers=[*map(check, line.callers)]) for line in lines]
    if runtime in _COMPILED:
        return lines
    functions = {line.function for line in lines}
    return [line if line.through in functions else replace(line, through=None) for line in lines]


def words_of(text: str) -> set[str]:
    """Return the names and numbers in a text."""
    return set(re.findall(r"[\w$]+", text))


def _verified(place: _Place) -> _Place:
    """Return the place of compiled code, unless it may be in a class that was made from data."""
    return replace(place, file=NO_FILE, function="") if place.is_unverified else place


def _borne_out(place: _Place) -> _Place:
    """Return the place with its file if that is here, and its function if that file spells it."""
    source = _text_of(Path(place.file))
    if source is None:
        return replace(place, file=NO_FILE, function="")
    names = words_of(_MADE_BY_RUNTIME.sub("", place.function))
    return place if names <= words_of(source) else replace(place, function="")


def _text_of(file: Path) -> str | None:
    with suppress(OSError):  # as for an address that is too long to be a path
        if file.is_file() and file.stat().st_size <= LARGEST_SOURCE:
            return file.read_text(encoding="utf-8", errors="replace")
    return None
