"""Where a class is declared, and where a line of one of its methods is."""

import re
from pathlib import Path

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.java.class_names import simple_name
from ddms_server.heap.languages.java.lines.code.class_path import ClassPath
from ddms_server.heap.languages.java.lines.code.program import Program
from ddms_server.heap.languages.java.lines.code.sources import Sources
from ddms_server.heap.languages.java.lines.locating import Locator
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.model.lines import Place
from protocol.errors import ProtocolError
from protocol.java_code.classes import Method

MOST_ABOVE = 300  # lines between a class's keyword and its first code, with comments and fields


class Declarations:
    def __init__(self, objects: JavaObjects, files: CodeFiles) -> None:
        self._class_path = ClassPath(objects, files)
        program = Program(objects, self._class_path)
        self._sources = Sources(program)
        self._locator = Locator(objects, program, self._sources)
        self._frames: dict[Place, Place] = {}

    def of_class(self, name: str) -> Place | None:
        """Return the line with a class's keyword. A class file has only that of its first code."""
        if not (lines := self._lines_in(name)):
            return None
        line, method = min(lines, key=lambda each: each[0])
        file, own_name = self._sources.at(method, line).place.file, simple_name(name)
        heading = re.compile(
            rf"\b(class|interface|enum|record|object|trait) {re.escape(own_name)}\b"
        )
        upwards = range(line, max(line - MOST_ABOVE, 0), -1) if Path(file).is_absolute() else ()
        headings = (at for at in upwards if heading.search(self._code_at(Path(file), at)))
        return Place(file, next(headings, line), own_name)

    def of_frame(self, frame: Place) -> Place:
        """Return the place of a frame whose function is named in full. Many threads share one."""
        if frame not in self._frames:
            self._frames[frame] = self._locator.locate(frame).place
        return self._frames[frame]

    def _lines_in(self, class_name: str) -> list[tuple[int, Method]]:
        """Return each line that has code of a class, with its method."""
        file = self._class_path.class_file(class_name)
        methods = file.methods if file and file.source_file else []
        try:
            return [(line, each) for each in methods for _, line in each.body.lines if line]
        except ProtocolError:
            return []

    def _code_at(self, path: Path, line: int) -> str:
        text = self._sources.text(path, line) or ""
        return "" if text.startswith(("*", "/")) else text
