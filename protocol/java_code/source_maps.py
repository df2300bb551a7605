"""The lines of code that Kotlin has inlined, from a class's SMAP (JSR 45)."""

import re
from typing import NamedTuple

_FILE = re.compile(r"^\+ (\d{1,9}) (.+)\n(.+)$", re.MULTILINE)
_NUMBER = r"(\d{1,9})"
_RANGE = re.compile(rf"^{_NUMBER}#{_NUMBER}(?:,{_NUMBER})?:{_NUMBER}(?:,{_NUMBER})?$", re.MULTILINE)

WRITTEN, CALLED = "Kotlin", "KotlinDebug"  # strata: where a line is written, and where inlined


class SourceLine(NamedTuple):
    """A line of a source file, whose class has a `class_path` such as `com/acme/ShopKt`."""

    file_name: str
    class_path: str
    line: int


def source_line(source_map: str, line: int, *, stratum: str) -> SourceLine | None:
    """Return what a line of a class's table stands for, or None if the map does not say."""
    section = source_map.partition(f"*S {stratum}\n")[2].partition("*S ")[0]
    files = {number: (name, path) for number, name, path in _FILE.findall(section)}
    for first, file, count, start, stride in _RANGE.findall(section):
        passed = (line - int(start)) // (int(stride or 1) or 1)
        if 0 <= passed < int(count or 1) and file in files:
            # In the second stratum, all of a range is one call.
            return SourceLine(*files[file], int(first) + (passed if stratum == WRITTEN else 0))
    return None
