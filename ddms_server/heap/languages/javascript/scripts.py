"""Where in its scripts a JavaScript program's functions, classes and variables are."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.objects.interface import Ref, StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.objects.snapshot.nodes import SnapshotNodes

CONTEXT_CLASS = "system / Context"
CONTEXT_CELL = "system / ContextCell"  # newer V8 keeps the value of a top-level `let` in one
BOUND_FUNCTION = "native_bind"
LONG_LINE = 200  # characters; people write shorter lines, and minifiers longer ones
_LINES_PER_SCRIPT = 1 << 22  # more than any has, and a worker's script id still fits beside it


class ScriptPlace(NamedTuple):
    """As a snapshot has it: lines and columns count from 0."""

    script_id: int
    line: int
    column: int


def is_context(class_name: str) -> bool:
    """Return whether it is that of a context, which has the captured variables of one call.

    Newer V8 adds the id of its scope to the name.
    """
    return class_name == CONTEXT_CLASS or class_name.startswith(f"{CONTEXT_CLASS} / ")


class Scripts:
    DEEPEST_SCOPE = 32  # deeper than programs nest; the limit ends a ring

    def __init__(self, nodes: SnapshotNodes) -> None:
        self._nodes, self._locations = nodes, nodes.tables.locations

    @cached_property
    def names(self) -> dict[int, str]:
        """Return the name of each script, by its id."""
        functions, script_ids, _, _ = self.function_locations().T
        script_ids, firsts = np.unique(script_ids, return_index=True)
        return dict(zip(script_ids.tolist(), map(self._script, functions[firsts]), strict=True))

    def function_locations(self) -> Array:
        is_function = np.array([name == "closure" for name in self._nodes.tables.type_names])
        return np.asarray(
            self._locations[is_function[self._nodes.tables.types[self._locations[:, 0]]]]
        )

    def location_of(self, node: int) -> ScriptPlace | None:
        """Return where a function, a suspended call or an object's constructor is in its script.

        A function made by `bind` has that of the one that it calls.
        """
        node = self._unbound(node)
        at = self._locations[:, 0].searchsorted(node)
        if at == len(self._locations) or self._locations[at, 0] != node:
            return None
        return ScriptPlace(*self._locations[at, 1:].tolist())

    def place_of(self, node: int) -> StackFrame | None:
        """Return the node's location with the names of its function and its script."""
        if not (where := self.location_of(node)):
            return None
        node = self._unbound(node)
        function = self._nodes.name(self._nodes.inner(node, "function") or node)
        script = self.names.get(where.script_id, "")
        return StackFrame(function, script, where.line + 1, [], column=self.column_to_show(*where))

    def column_to_show(self, script_id: int, line: int, column: int) -> int | None:
        """Return a column as editors count it, if its line is too long to find anything in."""
        is_long = column > LONG_LINE or line in self._long_lines.get(script_id, ())
        return column + 1 if is_long else None

    @cached_property
    def has_minified_code(self) -> bool:
        """Whether any script but the platform's is minified."""
        names = (self.names.get(script_id, "") for script_id in self._long_lines)
        return any(origins.of_script(name) != Origin.PLATFORM for name in names)

    def is_minified(self, script_id: int) -> bool:
        return script_id in self._long_lines

    @cached_property
    def _long_lines(self) -> dict[int, set[int]]:
        """For each script that has any, the lines with a function far to their right."""
        far = self._locations[self._locations[:, 3] > LONG_LINE]
        pairs = np.unique(far[:, 1] * _LINES_PER_SCRIPT + far[:, 2] % _LINES_PER_SCRIPT)
        lines: dict[int, set[int]] = {}
        for script_id, line in (divmod(pair, _LINES_PER_SCRIPT) for pair in pairs.tolist()):
            lines.setdefault(script_id, set()).add(line)
        return lines

    def _unbound(self, node: int) -> int:
        is_bound = self._nodes.name(node) == BOUND_FUNCTION
        return (self._nodes.inner(node, "bound_function") or node) if is_bound else node

    def _script_of(self, function: int) -> Ref | None:
        """Return the node of a function's script."""
        nodes = self._nodes
        found = nodes.inner(function, "shared")
        for field in ("script_or_debug_info", "script"):  # a debugger's data may come between
            found = found and (nodes.inner(found, field) or found)
        return found

    def string_of_script(self, function: int, field: str) -> Ref | None:
        """Return the `name` or the `source` of a function's script, if that is in one piece."""
        nodes, script = self._nodes, self._script_of(function)
        text = script and nodes.inner(script, field)
        if text and nodes.type_name(text) == "concatenated string":
            second = nodes.inner(text, "second")
            is_flat = not second or (nodes.type_name(second) == "string" and not nodes.name(second))
            text = nodes.inner(text, "first") if is_flat else None
        return text if text and nodes.type_name(text) == "string" else None

    def _script(self, function: int) -> str:
        name = self.string_of_script(function, "name")
        return self._nodes.name(name) if name else ""
