"""The objects of a Python program as columns."""

from collections.abc import Callable

from ddms_server.heap.arrays import Array
from ddms_server.heap.languages.python.objects import TOO_LARGE
from ddms_server.heap.objects.columns import Column
from ddms_server.heap.objects.hprof.columns import HprofColumns


class PythonColumns(HprofColumns):
    plain_classes = (
        *(f"builtins.{name}" for name in ("int", "float", "bool", "NoneType")),
        "decimal.Decimal",
    )
    word_classes = ("enum.Enum",)

    def fields(self, nodes: Array, kinds: list[int]) -> dict[str, Callable[[], Column]]:
        found = super().fields(nodes, kinds)
        if kinds and self._graph.kind_names[kinds[0]] == "builtins.int":
            return {"value": lambda: self._without_large_ints(nodes, found["value"]().values)}
        return found

    def _without_large_ints(self, nodes: Array, values: Array) -> Column:
        """Return the values as a column in which an int beyond 64 bits is unknown."""
        is_known = (values != 0) & (values != TOO_LARGE)
        is_known[~is_known] = [bool(self._objects.text(n, 1)) for n in nodes[~is_known].tolist()]
        return Column(values, is_known)
