"""A source map of version 3, as ECMA-426 defines it."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from ddms_server.heap.formats.source_maps import json_in
from ddms_server.heap.languages.javascript.source_maps.segments import Segments, decoded, joined

# Each source gets a copy of the root. A real map needs under a million characters for that.
MOST_IN_ROOTS = 1 << 26


class Source(NamedTuple):
    """A source file as a map lists it.

    Its `url` includes the map's `sourceRoot`. It `is_ignored` if the bundler tells debuggers to
    skip it.
    """

    url: str
    content: str | None
    is_ignored: bool


@dataclass(frozen=True)
class SourceMap:
    sources: list[Source]
    names: list[str]
    segments: Segments


def parsed(content: bytes) -> SourceMap:
    """Return the map in a file's bytes. Raises `ValueError`, which says what is wrong with it."""
    try:
        return _map_of(json.loads(json_in(content).decode(errors="replace")))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    except KeyError as error:
        raise ValueError(f"it has no {error}") from None
    except (TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError("a part of it has the wrong type") from None


def _map_of(data: dict[str, Any]) -> SourceMap:
    if data["version"] not in (3, "3"):
        raise ValueError("only version 3 can be read")
    if "sections" in data:
        return _map_of_sections(data["sections"])
    sources, names = _sources_of(data), list(map(str, data.get("names") or ()))
    segments = decoded(data["mappings"], source_count=len(sources), name_count=len(names))
    return SourceMap(sources, names, joined([segments]))


def _sources_of(data: dict[str, Any]) -> list[Source]:
    root = data.get("sourceRoot") or ""
    root += "/" if root and not root.endswith("/") else ""
    if len(root) * len(data["sources"]) > MOST_IN_ROOTS:
        raise ValueError("its `sourceRoot` is too long")
    contents = dict(enumerate(data.get("sourcesContent") or ()))
    ignored = set(data.get("ignoreList") or data.get("x_google_ignoreList") or ())
    return [
        Source(
            url=root + url if url and "://" not in url else url or "",
            content=content if isinstance(content := contents.get(index), str) else None,
            is_ignored=index in ignored,
        )
        for index, url in enumerate(data["sources"])
    ]


def _map_of_sections(sections: list[dict[str, Any]]) -> SourceMap:
    """Return one map that joins the maps of a script's sections."""
    sources, names = list[Source](), list[str]()
    parts = [decoded("", source_count=0, name_count=0)]
    for section in sections:
        own, offset = _map_of(section["map"]), section["offset"]
        line, column = int(offset["line"]), int(offset["column"])
        if min(line, column) < 0:
            raise ValueError("a section has a negative offset")
        parts.append(
            own.segments.moved(line=line, column=column, source=len(sources), name=len(names))
        )
        sources += own.sources
        names += own.names
    return SourceMap(sources, names, joined(parts))
