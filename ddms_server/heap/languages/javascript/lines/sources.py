"""Finding the text of a snapshot's scripts in files, since it has only the beginning of each."""

import re
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.code_files import CodeFile, CodeFiles
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.lines.constants import constants_of, spells_all
from ddms_server.heap.languages.javascript.lines.proof import STRING_OVERHEAD, Function, Imprint
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.objects import WHOLE_TEXT, JavaScriptObjects
from ddms_server.heap.objects.origins import Origin

LARGEST_SCRIPT = 64 << 20  # bytes; several times the largest bundles
MOST_CHECKED = 100  # functions of a script; an edit moves all those that follow it
MOST_READ = 500  # functions of a script whose constants are compared, in about 0.1 s
WIDEST_CHARACTER = 3  # bytes, since some versions of V8 cut a string's text by its UTF-8

_URL = re.compile(r"(?P<scheme>[a-z][a-z+.-]+)://[^/]*(?P<path>[^?#]*)", re.IGNORECASE)
_SCRIPT_FILE = re.compile(r"\.[cm]?[jt]sx?$")
_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"  # of the byte order, which some loaders drop


class Sources:
    """Gives a script's text only if that is the code that ran. Nothing is fetched."""

    def __init__(self, objects: JavaScriptObjects, files: CodeFiles) -> None:
        self._objects, self._nodes, self._files = objects, objects.nodes, files
        self._texts: dict[int, ScriptText | None] = {}

    def text_of(self, script_id: int) -> ScriptText | None:
        """Return a script's proven text, or None. The user is told if its file has changed."""
        if script_id not in self._texts:
            self._texts[script_id] = self._find(script_id)
        return self._texts[script_id]

    def is_stale(self, script_id: int) -> bool:
        """Return whether a script's file is here, and has other code than ran."""
        name = self._objects.scripts.names.get(script_id, "")
        is_wanted = origins.of_script(name) != Origin.PLATFORM
        return is_wanted and not self.text_of(script_id) and bool(self._candidates(name))

    def written_text_of(self, script_id: int) -> ScriptText | None:
        """Return the file from which a loader compiled a script, unless it has changed since."""
        files = self._candidates(self._objects.scripts.names.get(script_id, ""))
        loaded = next((each for each in files if each.is_at_its_place), None)
        if not loaded or self._is_too_new(loaded, files):
            return None
        content = self._files.read(loaded.path, most=LARGEST_SCRIPT)
        text = content.decode("utf-8-sig", "replace") if content else ""
        return ScriptText(str(loaded.path), text) if text else None

    def likely_text_of(self, script_id: int) -> str | None:
        """Return the text of a script's own file, unproven; None if it is missing or too new."""
        name = self._objects.scripts.names[script_id]
        files = self._candidates(name)
        if not files:
            script = self.text_of(script_id)
            return script.text if script else None
        if self._is_too_new(files[-1], files):
            return None
        content = self._files.read(files[-1].path, most=LARGEST_SCRIPT)
        return None if content is None else content.decode(errors="replace")

    def mentions(self, script_id: int, word: str) -> bool:
        """Return whether a script may have a word. This is much quicker than proving its text."""
        if script_id in self._texts:
            script = self._texts[script_id]
            return script is not None and word in script.text
        files = self._candidates(self._objects.scripts.names.get(script_id, ""))
        contents = (self._files.read(each.path, most=LARGEST_SCRIPT) for each in files)
        return any(word.encode(errors="replace") in each for each in contents if each)

    def script_in(self, file: str) -> int | None:
        """Return the id of a script whose text has been found in a file."""
        return next((each for each, own in self._texts.items() if own and own.file == file), None)

    def functions_in(self, script_id: int) -> Array:
        """Return the rows of the snapshot's locations for a script's functions."""
        first, end = self._function_rows[:, 1].searchsorted([script_id, script_id + 1])
        return self._function_rows[first:end]

    @cached_property
    def _function_rows(self) -> Array:
        rows = self._objects.scripts.function_locations()
        return rows.take(rows[:, 1].argsort(kind="stable"), axis=0)

    def _find(self, script_id: int) -> ScriptText | None:
        name = self._objects.scripts.names.get(script_id, "")
        if origins.of_script(name) == Origin.PLATFORM:
            return None
        imprint, files = self._imprint(script_id, name), self._candidates(name)
        for file in files:
            script = self._proven(file, imprint)
            if script and (imprint.is_whole or not self._is_edited(script_id, script, file, files)):
                return script
        if files and _SCRIPT_FILE.search(files[0].path.name):
            self._files.note(
                f"{files[0].path} has changed since the program loaded it, or was compiled as it "
                "was loaded, so it is not searched for lines. Name the code that ran with --code."
            )
        if files or not imprint.is_whole:
            return None
        script = ScriptText(path_in(name), imprint.beginning)
        return script if imprint.has_its_functions(script) else None

    def _candidates(self, name: str) -> list[CodeFile]:
        url = _URL.match(name)
        is_local = not url or url["scheme"] == "file"
        found = self._files.find(path_in(name) if is_local or not url else unquote(url["path"]))
        return [
            each for each in found if (is_local or not each.is_at_its_place) and each.path.is_file()
        ]

    def _proven(self, file: CodeFile, imprint: Imprint) -> ScriptText | None:
        if (content := self._files.read(file.path, most=LARGEST_SCRIPT)) is None:
            return None
        text = content.decode(errors="replace")
        if not imprint.beginning.startswith(_MARK):
            text = text.removeprefix(_MARK)
        script = ScriptText(str(file.path), text)
        return script if imprint.fits(script) else None

    def _is_edited(
        self, script_id: int, script: ScriptText, file: CodeFile, others: list[CodeFile]
    ) -> bool:
        """Return whether a file that fits a script's imprint is still not the code that ran."""
        if self._is_too_new(file, others) or self._files.differs_from_original(file, others):
            return True
        if file.is_at_its_place or self._objects.is_redacted:
            return False
        return not spells_all(script, self._constants_by_offset(script_id, script))

    def _constants_by_offset(self, script_id: int, script: ScriptText) -> dict[int, list[str]]:
        rows = self.functions_in(script_id)
        _, firsts = np.unique(rows[:, 2] << 32 | rows[:, 3], return_index=True)
        read = rows[firsts[:: len(firsts) // MOST_READ + 1]].tolist()
        return {
            offset: constants_of(self._nodes, node)
            for node, _, line, column in read
            if (offset := script.offset_of(line, column)) is not None
        }

    def _is_too_new(self, file: CodeFile, others: list[CodeFile]) -> bool:
        """Return whether a file is the one that was loaded, and has been written to since."""
        if CodeFile(file.path, is_at_its_place=True) not in others:
            return False
        if self._files.postdates_process(file.path):
            return True
        dump_time = _time_of(self._objects.index.dump.path)
        return file.is_at_its_place and _time_of(file.path) > dump_time > 0

    def _imprint(self, script_id: int, name: str) -> Imprint:
        nodes, rows = self._nodes, self.functions_in(script_id)
        checked = rows[:: len(rows) // MOST_CHECKED + 1].tolist()
        functions = [Function(nodes.name(node), line, column) for node, _, line, column in checked]
        source = self._objects.scripts.string_of_script(int(rows[0, 0]), "source")
        if source is None:
            return Imprint(name, "", is_whole=False, size=None, functions=functions)
        beginning = "" if self._objects.is_redacted else nodes.name(source)
        is_whole = 0 < len(beginning.encode(errors="replace")) < WHOLE_TEXT - WIDEST_CHARACTER
        size = int(nodes.tables.own_sizes[source])
        is_inline = size > (len(beginning) if beginning else 2 * STRING_OVERHEAD)
        size_if_known = size if is_inline and not is_whole else None
        return Imprint(name, beginning, is_whole, size_if_known, functions)


def path_in(name: str) -> str:
    """Return the path that a `file:` URL stands for; any other name as it is."""
    url = _URL.match(name)
    if not url or url["scheme"] != "file":
        return name
    return re.sub(r"^/(?=[A-Za-z]:)", "", unquote(url["path"]))


def _time_of(path: Path) -> float:
    try:
        return path.stat().st_mtime if path.is_file() else 0
    except OSError:
        return 0
