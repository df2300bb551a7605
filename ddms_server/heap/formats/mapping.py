"""An R8 or ProGuard mapping file, read backwards."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from ddms_server.model.errors import InvalidRequest, cause_of

_CLASS = re.compile(r"(\S+)\s*->\s*(\S+?)\s*:")
_FIELD = re.compile(r"(\S+)\s+([^\s(]+)\s*->\s*(\S+)")
# Such as `a.b`, `com.example.c0` or `q1.A`; but one or two capitals in a real package are a choice.
_MINIFIED = re.compile(r"(.*\.)?[a-z][a-z0-9]?|[A-Za-z][a-z0-9]?\.[A-Za-z][A-Za-z0-9]?")
MANY_MINIFIED = 20


def look_minified(class_names: Collection[str]) -> bool:
    """Return whether many of a dump's classes, or a tenth of a few, have names as R8 gives them.

    Nested classes count once: each function of `clojure.java.io` is one, and the name is a choice.
    """
    outer_names = (name.partition("$")[0] for name in class_names)
    short_names = {name for name in outer_names if len(name) < 3 or "." in name[-3:]}
    count = sum(bool(_MINIFIED.fullmatch(name)) for name in short_names)
    return count >= MANY_MINIFIED or count > len(class_names) / 10


class MappedField(NamedTuple):
    """As in the source."""

    type: str
    name: str


class Mapping:
    """With no file it changes nothing, and is false."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._classes: dict[str, str] = {}
        self._fields: dict[str, dict[str, list[MappedField]]] = {}
        if path is not None:
            try:
                with Path(path).open(encoding="utf-8-sig") as file:
                    self._read(file, path)
            except (OSError, UnicodeError) as error:
                raise InvalidRequest(f"cannot read {path} as UTF-8: {cause_of(error)}") from None

    def __bool__(self) -> bool:
        return bool(self._classes)

    def class_name(self, name: str) -> str:
        element = name.rstrip("[]")
        return self._classes.get(element, element) + name[len(element) :]

    def fields_of(self, name: str) -> dict[str, list[MappedField]]:
        """By their name in the dump, which fields of different types may share."""
        return self._fields.get(name, {})

    def _read(self, lines: Iterable[str], path: object) -> None:
        fields: dict[str, list[MappedField]] | None = None
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line or line.startswith("#") or (fields is not None and "(" in line):
                continue
            if found := _CLASS.fullmatch(line):
                self._classes[found[2]] = found[1]
                fields = self._fields[found[2]] = {}
            elif fields is not None and (found := _FIELD.fullmatch(line)):
                name = found[2].rpartition(".")[2]  # R8 qualifies a field that it moved
                fields.setdefault(found[3], []).append(MappedField(found[1], name))
            else:
                raise InvalidRequest(
                    f"line {number} of {path} is not R8 or ProGuard output: {line[:60]!r}; "
                    "give the build's mapping.txt"
                )
        if fields is None:
            raise InvalidRequest(f"{path} maps no class; give the build's mapping.txt")
