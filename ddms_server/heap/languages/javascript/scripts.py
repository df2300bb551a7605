"""Where in its scripts a JavaScript program's functions, classes and variables are."""

from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.interface import Ref, StackFrame
from ddms_server.heap.objects.snapshot.nodes import SnapshotNodes

CONTEXT_CLASS = "system / Context"
CONTEXT_CELL = "system / ContextCell"  # newer V8 keeps the value of a top-level `let` in one
BOUND_FUNCTION = "native_bind"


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

    def place_of(self, node: int) -> StackFrame | None:
        """Return where a function, a suspended call or an object's constructor is in the source.

        A function made by `bind` has that of the one that it calls.
        """
        if self._nodes.name(node) == BOUND_FUNCTION:
            node = self._nodes.inner(node, "bound_function") or node
        at = self._locations[:, 0].searchsorted(node)
        if at == len(self._locations) or self._locations[at, 0] != node:
            return None
        _, script_id, line, _ = self._locations[at].tolist()
        function = self._nodes.inner(node, "function") or node
        return StackFrame(self._nodes.name(function), self.names.get(script_id, ""), line + 1, [])

    def script_of(self, function: int) -> Ref | None:
        """Return the node of a function's script."""
        nodes = self._nodes
        found = nodes.inner(function, "shared")
        for field in ("script_or_debug_info", "script"):  # a debugger's data may come between
            found = found and (nodes.inner(found, field) or found)
        return found

    def _script(self, function: int) -> str:
        nodes, script = self._nodes, self.script_of(function)
        name = script and nodes.inner(script, "name")
        return nodes.name(name) if name and nodes.type_name(name) == "string" else ""
