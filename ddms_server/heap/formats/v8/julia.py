"""What differs in a snapshot from Julia's `Profile.take_heap_snapshot`."""

from collections.abc import Iterable

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8.model import Snapshot

# The nodes that are named by their value, and their class. The others are named by their class.
CLASS_OF_VALUES = {
    "String": "String",
    "jl_sym_t": "Symbol",
    "jl_datatype_t": "DataType",
    "jl_module_t": "Module",
}
_NOT_NAMED_BY_TYPE = (*CLASS_OF_VALUES, "jl_array_t", "jl_svec_t", "jl_task_t", "object")
_TYPES_IN_A_BYTE = 256


def is_julia(node_types: Iterable[str]) -> bool:
    return not {"jl_task_t", "jl_module_t", "jl_datatype_t", "jl_sym_t"}.isdisjoint(node_types)


def first_copies(hashes: Array) -> Array:
    """For each string, the first with the same text. Julia 1.12 writes one for every node."""
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[which].astype(np.uint32)


def restore_types(snapshot: Snapshot) -> None:
    """Julia 1.12 lists thousands of node types, but writes only the low byte of a node's.

    Nearly every node is named after its type, which gives the whole number. Otherwise one object
    in 256 would pass for a string, and as many for a root.
    """
    numbers = {name: number for number, name in enumerate(snapshot.type_names)}
    if len(numbers) <= _TYPES_IN_A_BYTE or snapshot.types.max() >= _TYPES_IN_A_BYTE:
        return
    names, which = np.unique(snapshot.names, return_inverse=True)
    named = np.array([numbers.get(snapshot.string(name), -1) for name in names.tolist()])[which]
    is_cut = (named >= _TYPES_IN_A_BYTE) & (named % _TYPES_IN_A_BYTE == snapshot.types)
    snapshot.types[is_cut] = named[is_cut]
    for number in (numbers.get(name, 0) for name in _NOT_NAMED_BY_TYPE):
        if number >= _TYPES_IN_A_BYTE:
            is_cut = (snapshot.types == number % _TYPES_IN_A_BYTE) & (named != snapshot.types)
            snapshot.types[is_cut] = number
