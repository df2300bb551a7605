"""The objects of a JavaScript program, with the names and places that its source maps give."""

import re
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import Located
from ddms_server.heap.index.index import Index
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.lines.sources import Sources, path_in
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.languages.javascript.scripts import LONG_LINE, is_context
from ddms_server.heap.languages.javascript.source_maps.maps import SourceMaps
from ddms_server.heap.languages.javascript.source_maps.variables import (
    SLOW_TO_PARSE,
    Scope,
    Variables,
)
from ddms_server.heap.objects.interface import BuiltAs, StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.objects.snapshot.nodes import is_plain_object
from ddms_server.model.lines import Place

# A loader may have compiled such a file, and then V8's places are of a text that nobody has.
_COMPILED_FILE = re.compile(r"\.([cm]?ts|[jt]sx)$")


class MappedObjects(JavaScriptObjects):
    """JavaScript objects that are shown with their original names.

    The index keeps the names that ran, as do `nodes`, `class_name`, `edge_name` and `fields`.
    Raises `InvalidRequest` if the user has given a map that is damaged.
    """

    def __init__(self, index: Index, files: CodeFiles) -> None:
        super().__init__(index)
        self.sources = Sources(self, files)
        self.maps = SourceMaps(self.scripts, self.sources, files)
        self._variables = Variables(self, self.maps)
        self._functions: dict[tuple[int, int, int, str], StackFrame | None] = {}
        self.maps.check_given()

    def locate(self, seen: Place) -> Located | None:
        """Return where a place in a script was written; None unless a map tells it.

        Its `file` is the script's name, URL or path. With no column, its line's first code counts.
        """
        script_id = self.id_of_script(seen.file)
        if script_id is None or not (mapped := self.maps.of(script_id)):
            return None
        offset = mapped.offset_of_code(seen.line - 1, seen.column and seen.column - 1)
        if offset is None or not (position := mapped.position_of(offset)):
            return None
        function = seen.function
        if self.scripts.is_minified(script_id) or len(mapped.script.text) < SLOW_TO_PARSE:
            written = mapped.name_of_function_round(offset)
            if written and not function.endswith(f".{written}"):  # V8 may add its class
                function = written
        frame = self._frame_at(script_id, offset, name=function, built_name=seen.function)
        assert frame.file and frame.line
        place = Place(frame.file, frame.line, frame.function, column=frame.column)
        return Located(place, origins.of_frame(frame), position.text_to_show())

    def place_of(self, node: int) -> StackFrame | None:
        built, where = super().place_of(node), self.scripts.location_of(node)
        if not built or not where:
            return None
        if _COMPILED_FILE.search(built.file or "") and self.sources.is_stale(where.script_id):
            return built._replace(line=None, column=None)
        return self._function_at(*where, name=built.function) or built

    def own_name(self, node: int) -> str:
        name, kind = super().own_name(node), self.nodes.type_name(node)
        is_instance = (
            kind == "object" and not is_plain_object(name) and name == self.nodes.name(node)
        )
        is_named = kind == "closure" or (is_instance and not self.nodes.inner(node, "function"))
        where = self.scripts.location_of(node) if is_named else None
        place = where and self._function_at(*where, name=name)
        return place.function if place else name

    def label(self, node: int) -> str:
        name = self.own_name(node)
        if name == super().own_name(node):
            return super().label(node)
        return f"Function {name}" if self.nodes.type_name(node) == "closure" else name

    def kind_in_source(self, kind: int) -> str:
        name = self.graph.kind_names[kind]
        if not self.scripts.has_minified_code:
            return name
        rows = self.tables.locations[self.graph.kinds[self.tables.locations[:, 0]] == kind]
        if not len(rows) or (rows[:, 1:] != rows[0, 1:]).any():
            return name
        return self.class_in_source(int(rows[0, 0]))

    def declaration(self, context: int, variable: str) -> StackFrame | None:
        return self._declared(self._variables.of_context(context), variable)

    def declaration_of_export(self, code: int, name: str) -> StackFrame | None:
        where = self.scripts.location_of(code)
        return self._declared(where and self._variables.exported_by(where.script_id), name)

    def name_in_source(self, node: int, field: str) -> str:
        declared = self.declaration(node, field) if is_context(self.class_name(node)) else None
        return declared.function if declared else field

    def allocation_stack(self, node: int) -> list[StackFrame]:
        return [self._traced(frame) or frame for frame in super().allocation_stack(node)]

    def named(self, name: str) -> Array:
        if len(found := super().named(name)):
            return found
        return self._originally(name.removeprefix("Function "), self.nodes.of_type("closure"))

    def renamed_instances(self, class_name: str) -> Array:
        return self._originally(class_name, self.nodes.of_type("object"))

    def _originally(self, name: str, nodes: Array) -> Array:
        """Return those of the nodes whose function or class has this name in the source."""
        rows = self.tables.locations[np.isin(self.tables.locations[:, 0], nodes)]
        scripts = np.unique(rows[:, 1]).tolist()
        knowing = [each for each in scripts if (its := self.maps.of(each)) and its.may_name(name)]
        rows = rows[np.isin(rows[:, 1], knowing)]
        places = np.column_stack([rows[:, 1:], self.tables.names[rows[:, 0]]])
        _, firsts, which = np.unique(places, axis=0, return_index=True, return_inverse=True)
        is_meant = [self.own_name(node) == name for node in rows[firsts, 0].tolist()]
        return np.asarray(rows[np.array(is_meant, bool)[which.ravel()], 0])

    def _traced(self, frame: StackFrame) -> StackFrame | None:
        script_id = self.id_of_script(frame.file or "")
        if script_id is None or not (frame.line and frame.column):
            return None
        line, column = frame.line - 1, frame.column - 1
        return self._function_at(script_id, line, column, name=frame.function) or frame._replace(
            column=self.scripts.column_to_show(script_id, line, column)
        )

    def _function_at(self, script_id: int, line: int, column: int, name: str) -> StackFrame | None:
        key = script_id, line, column, name
        if key not in self._functions:
            mapped, found = self.maps.of(script_id), None
            if mapped and (offset := mapped.script.offset_of(line, column)) is not None:
                original = mapped.function_name(offset, name)
                found = self._frame_at(script_id, offset, name=original, built_name=name)
            self._functions[key] = found
        return self._functions[key]

    def _declared(self, scope: Scope | None, variable: str) -> StackFrame | None:
        mapped = scope and self.maps.of(scope.script_id)
        if not scope or not mapped or (offset := scope.offsets.get(variable)) is None:
            return None
        original = mapped.name_at(offset) or variable
        return self._frame_at(scope.script_id, offset, name=original, built_name=variable)

    def _frame_at(self, script_id: int, offset: int, *, name: str, built_name: str) -> StackFrame:
        """Return where a mapped script's code was written; else where it is in the script."""
        mapped, script = self.maps.of(script_id), self.scripts.names[script_id]
        assert mapped
        position = mapped.position_of(offset)
        origin = position.original.origin if position else Origin.OWN
        built_as = BuiltAs(built_name, script, origin)
        if position and not position.original.has_changed:
            file, line = position.original.file, position.line
            shown = position.column + 1 if position.column > LONG_LINE else None
        else:
            file, (line, column) = mapped.script.file, mapped.script.place_of(offset)
            shown = self.scripts.column_to_show(script_id, line, column)
        return StackFrame(name, file, line + 1, [], column=shown, built_as=built_as)

    def id_of_script(self, file: str) -> int | None:
        """Return the script of a name or a URL, or the one whose text was found in a file."""
        return self._ids_by_path.get(path_in(file)) or self.sources.script_in(file)

    @cached_property
    def _ids_by_path(self) -> dict[str, int]:
        return {path_in(name): script_id for script_id, name in self.scripts.names.items() if name}
