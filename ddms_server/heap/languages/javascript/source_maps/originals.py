"""The sources of a map: which file each is, and the text from which the script was built."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.lines.sources import LARGEST_SCRIPT
from ddms_server.heap.languages.javascript.source_maps.finding import path_beside
from ddms_server.heap.languages.javascript.source_maps.fit import Fit
from ddms_server.heap.languages.javascript.source_maps.segments import ABSENT
from ddms_server.heap.languages.javascript.source_maps.source_map import Source, SourceMap
from ddms_server.heap.objects.origins import Origin

PROJECT_DEPTH = 4  # folders above a map; `.next/server/app/api` is as deep as builds go

# As in `webpack://shop/./src/cart.ts?5a1f`, and `turbopack:///[project]/src/cart.ts`.
_BUNDLERS_URL = re.compile(r"[a-z][\w+.-]+://[^/]*/(?:\[project\]/)?(?P<path>[^?]*)")
_BUNDLERS_OWN = re.compile(r"webpack://[^/]*/(webpack/|external )|\[turbopack\]")
_SOURCE_FILE = re.compile(r"\.([cm]?[jt]sx?|vue|svelte|astro|coffee|cljs?|kt|scala|dart|res)$")
_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"


class Original(NamedTuple):
    """One of the source files from which a script was built.

    `file` opens if the source is here. If that `has_changed`, no line may be given from it.
    """

    file: str
    origin: Origin
    text: ScriptText | None
    has_changed: bool = False


def original_of(source_map: SourceMap, index: int, map_file: Path, files: CodeFiles) -> Original:
    """Return one of a map's sources. The user is told if its file has changed."""
    source = source_map.sources[index]
    name = _name_of(source.url)
    is_foreign = source.is_ignored or _BUNDLERS_OWN.match(source.url) or _is_a_librarys(name)
    origin = Origin.LIBRARY if is_foreign else Origin.OWN
    changed = []
    for path in _paths_for(source.url, map_file, files):
        # Without its content, nothing proves a file; and a map must not have any other quoted.
        is_wanted = source.content or _SOURCE_FILE.search(path.name)
        if not is_wanted or (content := files.read(path, most=LARGEST_SCRIPT)) is None:
            continue
        text = ScriptText(str(path), content.decode("utf-8-sig", "replace"))
        if _has_content(text, source) if source.content else _fits(text, source_map, index):
            return Original(str(path), origin, text)
        changed.append(path)
    if changed:
        files.note(
            f"{changed[0]} has changed since {map_file.name} was built, so no lines are given "
            "from it. Name the code that was built with --code."
        )
    built_from = ScriptText(name, source.content.removeprefix(_MARK)) if source.content else None
    return Original(name, origin, built_from, has_changed=bool(changed))


def _name_of(url: str) -> str:
    """Return a source's path, without what a bundler has put round it."""
    if url.startswith("file:///"):
        return str(path_beside(Path(), url))
    bundlers = _BUNDLERS_URL.match(url)
    return unquote(bundlers["path"] if bundlers else url).removeprefix("./")


def _is_a_librarys(name: str) -> bool:
    return bool(origins.package_of_script(name))


def _paths_for(url: str, map_file: Path, files: CodeFiles) -> Iterator[Path]:
    """Yield where a source may be: in the code that the user has named, or else by its map."""
    name = _name_of(url)
    for path, is_at_its_place in files.find(name):
        # Many a library's file is called `index.js`, as the program's own may be.
        if not is_at_its_place and (not _is_a_librarys(name) or "node_modules" in path.parts):
            yield path
    if beside := path_beside(map_file, url):
        yield beside
    elif map_file.is_absolute():  # a bundler's URL begins at the project, and does not say where
        for folder in map_file.parents[:PROJECT_DEPTH]:
            yield Path(os.path.normpath(folder / name.lstrip("/\\")))


def _has_content(text: ScriptText, source: Source) -> bool:
    """Return whether a file has the text that is in the map, but for the ends of its lines."""
    in_file = text.part(0, len(text.text))
    in_map = (source.content or "").removeprefix(_MARK)
    return in_file.rstrip().splitlines() == in_map.rstrip().splitlines()


def _fits(text: ScriptText, source_map: SourceMap, index: int) -> bool:
    segments = source_map.segments
    own = np.flatnonzero(segments.sources == index)
    lines, columns = segments.source_lines[own], segments.source_columns[own]
    return Fit(text, lines, columns, is_named=segments.names[own] != ABSENT).is_good
