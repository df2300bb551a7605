"""Where a Python program's functions, calls and classes are.

The dump has the lines of all but classes. A file must have the same `def` there to be named.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.places import Places
from ddms_server.heap.languages.python.names import PythonWords
from ddms_server.heap.languages.python.objects import FRAME_PREFIX, LONGEST_PATH, MODULE_SUFFIX
from ddms_server.heap.languages.python.source_text import LARGEST_FILE
from ddms_server.heap.objects.interface import Ref, StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Place

_FUNCTIONS = ("builtins.function", "builtins.method", "builtins.code")
_DEFINITION = re.compile(r"(?P<indent>[ \t]*)(?:async\s+)?(?P<kind>def|class)\s+(?P<name>\w+)")


class PythonPlaces(Places):
    def __init__(self, owners: Owners, files: CodeFiles) -> None:
        assert isinstance(owners.words, PythonWords)
        self._words, self._objects, self._files = owners.words, owners.words.objects, files
        self._lines: dict[Path, list[str]] = {}

    def of_code(self, node: int) -> Place | None:
        frame = self._words.place_of(node)
        return frame and self._located(frame, begins=self._objects.class_name(node) in _FUNCTIONS)

    def of_frame(self, frame: StackFrame) -> Place | None:
        return self._located(frame, begins=False)

    def of_class(self, node: int) -> Place | None:
        objects = self._objects
        is_class = objects.is_class(node) and not objects.label(node).startswith(FRAME_PREFIX)
        return self._declaration_of(objects.class_at(node)) if is_class else None

    def of_instance(self, node: int) -> Place | None:
        kind = int(self._objects.graph.kinds[node])
        is_meant = not self._objects.is_class(node) and self._words.origin(node) != Origin.PLATFORM
        return self._declaration_of(kind) if is_meant else None

    def _located(self, frame: StackFrame, *, begins: bool) -> Place | None:
        """Return a frame's place. If its function `begins` there, that is at its decorators."""
        if not frame.file or not frame.line or frame.file.startswith("<"):
            return None
        name, line = frame.function.rpartition(".")[2], frame.line
        found = list(self._files.find(frame.file))
        for path, is_at_its_place in found:
            is_old = is_at_its_place and self._files.predates_process(path)
            is_new = is_at_its_place and self._files.postdates_process(path)
            if is_old or (not is_new and _has(self._lines_of(path), name, line, begins=begins)):
                return Place(str(path), line, frame.function)
        return None if found else Place(frame.file, line, frame.function)

    def _declaration_of(self, kind: int) -> Place | None:
        """Return the one `class` statement of that name, in the module's file as it is now."""
        objects = self._objects
        module = objects.module_of(kind)
        name = objects.classes.names[kind].removesuffix("[]").removeprefix(f"{module}.")
        file = objects.static(module + MODULE_SUFFIX, "__file__")
        recorded = objects.text(file, LONGEST_PATH) if type(file) is Ref else None
        wanted = name.replace(".<locals>", "")
        for path, _ in self._files.find(recorded) if recorded else ():
            lines = [line for own, line in _classes_in(self._lines_of(path)) if own == wanted]
            if len(lines) == 1:
                return Place(str(path), lines[0], name)
        return None

    def _lines_of(self, path: Path) -> list[str]:
        if path not in self._lines:
            content = self._files.read(path, most=LARGEST_FILE) or b""
            self._lines[path] = [
                each.decode("utf-8-sig", "replace") for each in content.splitlines()
            ]
        return self._lines[path]


def _has(lines: list[str], function: str, line: int, *, begins: bool) -> bool:
    """Return whether a line of a file may be in this function; or if it `begins`, be its first."""
    if line > len(lines) or not lines[line - 1].strip():
        return False
    if not function.isidentifier():  # as `<lambda>` and `<module>` are not
        return True
    is_decorated = lines[line - 1].lstrip().startswith("@")
    if is_decorated:
        nearest = next(filter(None, map(_DEFINITION.match, lines[line:])), None)
        return bool(nearest and nearest["name"] == function)
    above = lines[line - 1 : line] if begins else lines[:line]
    return any(each["name"] == function for each in map(_DEFINITION.match, above) if each)


def _classes_in(lines: list[str]) -> Iterator[tuple[str, int]]:
    """Yield each class's name, after those of the definitions round it; and its line."""
    around: list[tuple[int, str]] = []
    for line, found in enumerate(map(_DEFINITION.match, lines), 1):
        if found:
            depth = len(found["indent"])
            around = [*(each for each in around if each[0] < depth), (depth, found["name"])]
            if found["kind"] == "class":
                yield ".".join(name for _, name in around), line
