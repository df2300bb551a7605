"""The objects of V8, Hermes, Julia and Ark."""

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.formats.v8.edges import (
    ELEMENT,
    HIDDEN,
    PROPERTY,
    SHORTCUT,
    WEAK,
    Edges,
    unescaped,
)
from ddms_server.heap.index.index import Index
from ddms_server.heap.index.tables import SnapshotTables
from ddms_server.heap.objects.base import Objects, Ref

LONGEST_LABEL = 160
UNKNOWN_INDEX = 2**32 - 1  # as Julia 1.12 gives for many elements


class SnapshotObjects(Objects):
    def __init__(self, index: Index, tables: SnapshotTables) -> None:
        super().__init__(index)
        self.tables = tables

    def node_of(self, object_id: int) -> Ref | None:
        found = where(self.graph.ids, lambda ids: ids == object_id)
        return Ref(found[0]) if len(found) and object_id else None

    def label(self, node: int) -> str:
        kind, name = self.type_name(node), self.name(node)[:LONGEST_LABEL]
        if kind == "closure":
            return f"Function {name}".strip()
        if kind in ("array", "hidden", "synthetic", "framework") or not self.graph.sizes[node]:
            return name or f"({kind})"
        return self.class_name(node)

    def edge_name(self, node: int, target: int) -> str:
        if node == self.graph.root:
            edge = self.graph.starts[node] + (self.graph.successors(node) == target).argmax()
            run = int(self.tables.root_run_ends.searchsorted(edge, "right"))
            return self.tables.root_run_kinds[run]
        types, names, targets = self.edges(node)
        own = np.flatnonzero(targets == target)
        if len(strong := own[(types[own] != WEAK) & (types[own] != SHORTCUT)]):
            own = strong
        # Hermes gives each property twice, and first by its slot, as in `directProp0`.
        edge = own[(types[own] == PROPERTY).argmax()]
        return self.spelt(types[edge], names[edge])

    def named(self, name: str) -> Array:
        nodes, wanted = self.of_type("closure"), name.removeprefix("Function ")
        names = self.tables.names[nodes]
        meant = [each for each in np.unique(names).tolist() if self.string(each) == wanted]
        return nodes[np.isin(names, meant)]

    def native_sizes(self) -> tuple[Array, Array]:
        return self.tables.native_nodes, self.tables.native_sizes

    def text_in(self, data: int, holder: int, most: int) -> str | None:
        return self.name(data)[:most]

    def type_name(self, node: int) -> str:
        return self.tables.type_names[self.tables.types[node]]  # type: ignore[no-any-return]

    def of_type(self, *type_names: str) -> Array:
        """All such nodes."""
        is_meant = np.array([name in type_names for name in self.tables.type_names])
        return where(self.tables.types, is_meant.take)

    def name(self, node: int) -> str:
        return self.string(self.tables.names[node])

    def string(self, index: int) -> str:
        start, end = self.tables.string_spans[index]
        return unescaped(self.tables.string_text[start:end].tobytes())

    def edges(self, node: int) -> Edges:
        tables, own = self.tables, slice(*self.tables.edge_starts[node : node + 2])
        return Edges(tables.edge_types[own], tables.edge_names[own], tables.edge_targets[own])

    def spelt(self, edge_type: int, edge_name: int) -> str:
        """An edge's name as a path shows it."""
        is_index = edge_type in (ELEMENT, HIDDEN)
        if is_index and edge_name == UNKNOWN_INDEX:
            return "[?]"
        name = str(edge_name) if is_index else self.string(edge_name)
        if "pair in WeakMap" in name:
            return "<WeakMap value>"
        return f"[{name}]" if name.isdecimal() else name[:LONGEST_LABEL]
