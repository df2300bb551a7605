"""A script together with a map that fits it. Places in the script are offsets in its text."""

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.scripts import LONG_LINE
from ddms_server.heap.languages.javascript.source_maps.fit import Fit
from ddms_server.heap.languages.javascript.source_maps.originals import Original, original_of
from ddms_server.heap.languages.javascript.source_maps.segments import ABSENT
from ddms_server.heap.languages.javascript.source_maps.source_map import SourceMap

if TYPE_CHECKING:
    from tree_sitter import Node

    from ddms_server.heap.languages.javascript.lines.syntax import Syntax

HEAD_REACH = 200  # characters before a function's parameters, in which its name must be

_NAME = r"(?:[^\W\d]|[$#])[\w$]*"
_WORD = re.compile(_NAME)
_KEYWORDS = frozenset(
    {"async", "await", "class", "const", "default", "export", "function", "import", "let", "new"}
    | {"return", "static", "this", "var", "enum", "namespace", "abstract", "constructor"}
    | {"private", "protected", "public", "readonly", "get", "set", "for", "if", "super"}
)
_NOT_FUNCTION_NAMES = frozenset(
    {"function", "async", "return", "await", "yield", "default", "else"}
)
# What may stand between a function's name and the place that V8 gives it.
_AFTER_NAME = r"""["']?\s*(?:[=:]\s*(?:async\b\s*)?(?:function\b[\s*]*)?)?\Z"""
_HEAD = re.compile(f"({_NAME}){_AFTER_NAME}")
_INDENT = re.compile(r"[ \t]*")
_BEFORE_CONSTRUCTOR = re.compile(r"\bconstructor\s*\Z")
_BEFORE_NAMELESS = re.compile(r"(?:\basync\s+)?\bfunction[\s*]*\Z")
_DECLARED = re.compile(rf"(?:export |default |async |abstract )*(?:function[ *]+|class )({_NAME})")


class Position(NamedTuple):
    """A place in a source, counted from 0."""

    original: Original
    line: int
    column: int

    def rest_of_line(self, start: int) -> str:
        """Return the source's line from a column on, or nothing if its text is unknown."""
        text = self.original.text
        offset = text.offset_of(self.line, start) if text else None
        if not text or offset is None:
            return ""
        return text.part(offset, min(text.span_of_line(self.line)[1], offset + HEAD_REACH))

    def text_to_show(self) -> str | None:
        """Return the source's line; of a long one, only what follows this position."""
        start = self.column if self.column > LONG_LINE else 0
        return None if self.original.has_changed else self.rest_of_line(start).strip() or None


class MappedScript:
    def __init__(
        self, script: ScriptText, source_map: SourceMap, map_file: Path, files: CodeFiles
    ) -> None:
        self.script, self._map, self._segments = script, source_map, source_map.segments
        self._map_file, self._files = map_file, files
        self._originals: dict[int, Original] = {}

    @cached_property
    def fit(self) -> Fit:
        segments = self._segments
        return Fit(self.script, segments.lines, segments.columns, segments.names != ABSENT)

    @cached_property
    def syntax(self) -> "Syntax":
        from ddms_server.heap.languages.javascript.lines.syntax import Syntax

        return Syntax(self.script)

    def ends_alike(self) -> bool:
        """Return whether the map ends in the script's second half, as a quick test of its fit."""
        if not len(self._segments.keys):
            return False
        end = self.script.offset_of(*self._segments.last_place)
        return end is not None and 2 * end >= len(self.script.text)

    def offset_of_code(self, line: int, column: int | None) -> int | None:
        """Return the offset of a place; with no column, that of the line's first code."""
        offset = self.script.offset_of(line, column or 0)
        indent = _INDENT.match(self.script.text, offset or 0)
        return indent.end() if indent and offset is not None and column is None else offset

    def may_name(self, name: str) -> bool:
        """Return whether anything in the sources may have a name."""
        contents = (source.content or "" for source in self._map.sources)
        return name in self._map.names or any(name in each for each in contents)

    def position_of(self, offset: int) -> Position | None:
        """Return where the code at an offset was written; None for what the build has added."""
        return self._position(self._segments.covering(*self.script.place_of(offset)))

    def name_at(self, offset: int) -> str | None:
        """Return the original of the name that begins at an offset, if the map tells it."""
        segment = self._segments.beginning_at(*self.script.place_of(offset))
        if segment is None or not (position := self._position(segment)):
            return None
        word = _WORD.match(position.rest_of_line(position.column))
        written = word[0] if word and word[0] not in _KEYWORDS else None
        if (index := self._segments.names[segment]) == ABSENT:
            return written
        named = self._map.names[index]
        # A minifier names what it was given, which a bundler may have renamed, as to `cart_items`.
        return written if written and written in named else named

    def function_name(self, offset: int, name: str) -> str:
        """Return the original name of the function or class that V8 places at an offset."""
        if name.startswith("<") or not (offset or name):  # V8's own, or the script itself
            return name
        at = self._where_named(offset, name) if name else None
        return (at is not None and self.name_at(at)) or self._dropped_name(offset) or name

    def name_of_function_round(self, offset: int) -> str | None:
        """Return the original name of the innermost function round an offset that has one."""
        node: Node | None = self.syntax.node_at(offset)
        while node:
            parameters = node.child_by_field_name("parameters")
            if node.type == "arrow_function":
                parameters = parameters or node.child_by_field_name("parameter")
            if parameters and (name := self._name_before(parameters.start_byte)):
                return name
            node = node.parent
        return None

    def _name_before(self, parameters: int) -> str:
        head = _HEAD.search(self.script.text, max(parameters - HEAD_REACH, 0), parameters)
        name = head[1] if head and head[1] not in _NOT_FUNCTION_NAMES else ""
        return name if name == "constructor" else self.function_name(parameters, name)

    def _where_named(self, offset: int, name: str) -> int | None:
        """Return the offset of a function's name. V8 places a class at its constructor, if any."""
        text, start = self.script.text, max(offset - HEAD_REACH, 0)
        word = rf"(?<![\w$]){re.escape(name)}(?![\w$])"
        if own := re.compile(rf"class\s+({word})").match(text, offset):
            return own.start(1)
        if _BEFORE_CONSTRUCTOR.search(text, start, offset):
            return self._where_class_is_named(offset, word)
        found = re.compile(word + _AFTER_NAME).search(text, start, offset)
        return found.start() if found else None

    def _where_class_is_named(self, constructor: int, word: str) -> int | None:
        text, keyword = self.script.text, constructor
        after, before = re.compile(rf"class\s+({word})"), re.compile(rf"({word})\s*=\s*\Z")
        while (keyword := text.rfind("class", 0, keyword)) >= 0:
            found = after.match(text, keyword)
            if found := found or before.search(text, max(keyword - HEAD_REACH, 0), keyword):
                return found.start(1)
        return None

    def _dropped_name(self, offset: int) -> str | None:
        """Return the name of a function or a class that a minifier has left with none."""
        head = _BEFORE_NAMELESS.search(self.script.text, max(offset - HEAD_REACH, 0), offset)
        keyword = head.start() if head else offset
        position = self._position(self._segments.beginning_at(*self.script.place_of(keyword)))
        declared = _DECLARED.match(position.rest_of_line(position.column)) if position else None
        return declared[1] if declared and declared[1] != "extends" else None

    def _position(self, segment: int | None) -> Position | None:
        segments = self._segments
        if segment is None or (index := int(segments.sources[segment])) == ABSENT:
            return None
        if not self.fit.is_good_near(segment):
            return None
        if index not in self._originals:
            self._originals[index] = original_of(self._map, index, self._map_file, self._files)
        line, column = segments.source_lines[segment], segments.source_columns[segment]
        return Position(self._originals[index], int(line), int(column))
