"""The line that defines a Clojure var. Clojure compiles in memory, so there is no class file."""

from itertools import islice

from ddms_server.heap.languages.java import clojure
from ddms_server.heap.languages.java.lines.code.recorded import LONGEST_PATH
from ddms_server.heap.languages.java.lines.code.sources import Sources
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.lines import Line

MOST_METADATA = 32  # entries; a var has about eight


def definition_of(objects: JavaObjects, var: Ref, sources: Sources) -> Line | None:
    """Return the line that a var's metadata names, with its text if that still defines it."""
    metadata, name = _metadata(objects, var), clojure.name_of_var(objects, var)
    if not (name and "file" in metadata and "line" in metadata):
        return None
    file, line = (
        objects.text(metadata["file"], LONGEST_PATH),
        objects.number(metadata["line"], "value"),
    )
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


def _metadata(objects: JavaObjects, var: Ref) -> dict[str, Ref]:
    table = objects.field(var, "_meta")
    contents = objects.contents(table) if type(table) is Ref else None
    found = {}
    for key, value in islice(contents.entries(0) if contents else (), MOST_METADATA):
        keyword = objects.field(key, "sym", "name") if type(key) is Ref else None
        if type(keyword) is Ref and type(value) is Ref:
            found[objects.text(keyword, clojure.LONGEST_NAME) or ""] = value
    return found
