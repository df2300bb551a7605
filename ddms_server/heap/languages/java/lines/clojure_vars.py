"""The lines of a Clojure var. Clojure compiles in memory, so there is no class file to read."""

import re
from itertools import islice
from pathlib import Path

from ddms_server.heap.languages.java import clojure
from ddms_server.heap.languages.java.lines.code.recorded import LONGEST_PATH
from ddms_server.heap.languages.java.lines.code.sources import Sources
from ddms_server.heap.languages.java.lines.known_calls import ADDING, REMOVING
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.lines import Line, LineKind

MOST_METADATA = 32  # entries; a var has about eight
LONGEST_ROW = 400  # characters that are searched; a longer row is data

_UPDATES = "swap!|swap-vals!|vswap!|reset!|alter|commute|send|send-off"
_ADDING = {"assoc", "assoc-in", "conj", "into", "merge", "concat"}
_REMOVING = {"dissoc", "disj", "pop", "empty"}
_DEFINITION = re.compile(r"\(def\S*\s+(?:\^\S+\s+)*([^\s()]+)")


def definition_of(objects: JavaObjects, var: Ref, sources: Sources) -> Line | None:
    """Return the line that a var's metadata names, with its text if that still defines it."""
    metadata, name = _metadata(objects, var), clojure.name_of_var(objects, var)
    if not (name and "file" in metadata and "line" in metadata):
        return None
    file = objects.text(metadata["file"], LONGEST_PATH)
    line = objects.number(metadata["line"], "value")
    if not file or line < 1 or file.startswith("NO_SOURCE"):
        return None
    symbol = name.partition("/")[2]
    for path in sources.scripts_named(file):
        text = sources.text(path, line) or ""
        if "(def" in text and symbol in text + (sources.text(path, line + 1) or ""):
            return Line(str(path), line, name, kind="uses", text=text)
        sources.note_edit(path)
        return None
    return Line(file, line, name, kind="uses")


def changes_of(definition: Line, sources: Sources) -> list[Line]:
    """Return the lines of a var's file that change its atom, ref or collection, as their text says.

    Those that add come first. Only the text is known, so the file must be older than the process.
    """
    path, namespace, symbol = Path(definition.file), *definition.function.split("/", 1)
    if not definition.text or not sources.is_older_than_process(path):
        return []
    change = re.compile(rf"\((?:{_UPDATES})\s+{re.escape(symbol)}\s+\(?([^\s()]*)")
    method = re.compile(rf"\(\.(\w+)\s+(?:\^\S+\s+)?{re.escape(symbol)}[\s)]")
    found, function = [], namespace
    for number, row in enumerate(sources.lines_of(path), start=1):
        code = row[:LONGEST_ROW].partition(";")[0]
        if code.startswith("("):
            defined = _DEFINITION.match(code)
            function = f"{namespace}/{defined[1]}" if defined else namespace
        if match := change.search(code) or method.search(code):
            text = sources.text(path, number)
            found.append(Line(str(path), number, function, kind=_kind_of(match[1]), text=text))
    return sorted(found, key=lambda line: line.kind != "adds")


def _kind_of(operation: str) -> LineKind:
    if operation in _ADDING | ADDING:
        return "adds"
    return "removes" if operation in _REMOVING | REMOVING else "uses"


def _metadata(objects: JavaObjects, var: Ref) -> dict[str, Ref]:
    table = objects.field(var, "_meta")
    contents = objects.contents(table) if type(table) is Ref else None
    found = {}
    for key, value in islice(contents.entries(0) if contents else (), MOST_METADATA):
        keyword = objects.field(key, "sym", "name") if type(key) is Ref else None
        if type(keyword) is Ref and type(value) is Ref:
            found[objects.text(keyword, clojure.LONGEST_NAME) or ""] = value
    return found
