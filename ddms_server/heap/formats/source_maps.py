"""Telling JavaScript's source maps from an R8 mapping. The user gives either as the `mapping`."""

import codecs
from pathlib import Path

HEAD_SIZE = 1024  # bytes, in which a map's JSON begins

_GUARD = b")]}"  # begins a first line that keeps a browser from running the file


def are_source_maps(path: Path) -> bool:
    """Return whether a path is a folder, or a file that begins as a source map does."""
    try:
        if not path.is_file():  # a pipe can be read only once
            return path.is_dir()
        with path.open("rb") as file:
            return json_in(file.read(HEAD_SIZE)).lstrip().startswith(b"{")
    except OSError:
        return False


def json_in(content: bytes) -> bytes:
    """Return a map's bytes without what may come before its JSON."""
    content = content.removeprefix(codecs.BOM_UTF8)
    return content[content.find(b"{") :] if content.startswith(_GUARD) else content
