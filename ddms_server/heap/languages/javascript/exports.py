"""The variables that ES modules export. V8 keeps each in a cell, and not in its module's scope."""

from itertools import pairwise
from typing import NamedTuple

from ddms_server.heap.formats.v8.edges import HIDDEN
from ddms_server.heap.objects.snapshot.nodes import SnapshotNodes

_MODULE, _CELL = "system / SourceTextModule", "system / Cell"


class Export(NamedTuple):
    name: str
    module: int


def exports_by_cell(nodes: SnapshotNodes) -> dict[int, Export]:
    """Return the name and the declaring module of each exported variable, by its cell.

    A snapshot numbers a module's fields instead of naming them. The first array maps names to
    cells, re-exported ones included. Of the later arrays, that of the module's own cells comes
    before that of its imports, so the lowest field number marks the declaring module.
    """
    found, slots = dict[int, Export](), dict[int, int]()
    for module in nodes.with_name(nodes.of_type("hidden", "native"), _MODULE).tolist():
        types, numbers, targets = nodes.edges(module)
        is_numbered = types == HIDDEN
        fields = zip(numbers[is_numbered].tolist(), targets[is_numbered].tolist(), strict=True)
        arrays = [(slot, field) for slot, field in fields if nodes.type_name(field) == "array"]
        names = _names_by_cell(nodes, arrays[0][1]) if arrays else {}
        for slot, array in arrays[1:]:
            for cell in names.keys() & nodes.edges(array).targets.tolist():
                if cell not in slots or slot < slots[cell]:
                    found[cell], slots[cell] = Export(names[cell], module), slot
    return found


def _names_by_cell(nodes: SnapshotNodes, table: int) -> dict[int, str]:
    return {
        cell: nodes.name(key)
        for key, cell in pairwise(nodes.edges(table).targets.tolist())
        if nodes.type_name(key) == "string" and nodes.name(cell) == _CELL
    }
