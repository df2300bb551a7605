"""Finding the maps that may be a script's. Only files and inline maps are read; none is fetched."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.words import file_name
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.lines.sources import path_in

LARGEST_MAP = 256 << 20  # bytes; reading one takes several times that in memory
MOST_FOLDERS = 2000  # searched for maps; a build has far fewer, and a home folder far more

MAP_WORD = "sourceMappingURL="
# Only comments may follow it, or else it is part of a string or of a module that was bundled.
_COMMENT = re.compile(rf"/[/*][#@] ?{MAP_WORD}([^\s'\"`*]+)[ \t]*(?:\*/)?(?:\s++//.*+)*+\s*\Z")
_COMMENT_OPENING = len("//# ")


class FoundMap(NamedTuple):
    """A map that may be a script's.

    `file` has the map, or the script if the map is `inline`. It `is_guess` if it is named after
    another script.
    """

    file: Path
    inline: str | None = None
    is_guess: bool = False


class MapFinder:
    def __init__(self, files: CodeFiles) -> None:
        self._files = files

    def maps_of(self, script: ScriptText) -> Iterator[FoundMap]:
        """Yield the maps that the user has given for a script, and then the one that it names."""
        url = map_url(script.text) or ""
        is_inline = url.startswith("data:")
        names = {f"{file_name(script.file)}.map", "" if is_inline else unquote(file_name(url))}
        given = [path for path in self._given if path.name in names]
        given.sort(key=lambda path: -_shared_folders(path, Path(script.file)))
        yield from map(FoundMap, given)
        if is_inline:
            yield FoundMap(Path(script.file), inline=url)
        elif url and (path := path_beside(Path(script.file), url)) and self._files.status(path):
            yield FoundMap(path)
        if not given and self._given == [self._files.source_maps]:
            yield FoundMap(self._given[0], is_guess=True)

    def content_of(self, found: FoundMap) -> bytes:
        """Return a map's bytes. Raises `ValueError` if they cannot be had."""
        if found.inline:
            kind, _, data = found.inline.partition(",")
            content = unquote_to_bytes(data)
            return base64.b64decode(content + b"==") if kind.endswith(";base64") else content
        if (in_file := self._files.read(found.file, most=LARGEST_MAP)) is None:
            raise ValueError(f"it is no readable file of up to {LARGEST_MAP >> 20} MiB")
        return in_file

    @cached_property
    def _given(self) -> list[Path]:
        """The map that the user has named, or those in the folder."""
        if not (given := self._files.source_maps):
            return []
        return list(self._maps_under(given)) if given.is_dir() else [given]

    def _maps_under(self, top: Path) -> Iterator[Path]:
        for count, (folder, folders, names) in enumerate(os.walk(top)):
            if count == MOST_FOLDERS:
                self._files.note(f"Only {count:,} folders of {top} were searched for source maps.")
                return
            self._files.status(Path(folder))  # which changes when a map appears
            folders[:] = sorted(set(folders) - {"node_modules", ".git"})
            yield from (Path(folder, name) for name in sorted(names) if name.endswith(".map"))


def path_beside(file: Path, url: str) -> Path | None:
    """Return the path that a URL in a file stands for; None if it is of no file on this machine."""
    if url.startswith("file:///"):
        return Path(path_in(url))
    if "://" in url or url.startswith(("//", "\\\\")) or not file.is_absolute():
        return None
    return Path(os.path.normpath(file.parent / unquote(url.partition("?")[0])))


def map_url(text: str) -> str | None:
    """Return the URL of the map that a script names."""
    at = text.rfind(MAP_WORD)
    comment = _COMMENT.search(text, max(at - _COMMENT_OPENING, 0)) if at >= 0 else None
    return comment[1] if comment else None


def _shared_folders(one: Path, other: Path) -> int:
    """Count the folders that two paths have in common at their ends."""
    with suppress(ValueError):
        pairs = zip(one.parent.parts[::-1], other.parent.parts[::-1], strict=False)
        return [mine == theirs for mine, theirs in pairs].index(False)
    return len(one.parts)
