"""The nodes and edges of a snapshot, as the index keeps them."""

from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array, spans, where
from ddms_server.heap.formats.v8.edges import ELEMENT, HIDDEN, INTERNAL, PROPERTY, Edges, unescaped
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.tables import SnapshotTables
from ddms_server.heap.objects.interface import Ref

LONGEST_LABEL = 160  # a name may be a whole regular expression or script
WEAK_MAP_VALUE = "<WeakMap value>"  # the name of the edge from a key
LONGEST_NUMERAL = 10  # the digits of a 32-bit index
MOST_PROTOTYPES = 50  # more than any real chain; the limit ends a ring
FEW_EDGES = 32  # of more, it is quicker to rule out most by their names' lengths
HOLE = "system / Hole"
UNKNOWN_INDEX = 2**32 - 1  # as Julia 1.12 gives for many elements


def is_plain_object(class_name: str) -> bool:
    """Return whether the name is `Object`, or a common shape such as `{id, name}`."""
    return class_name == "Object" or class_name.startswith("{")


class SnapshotNodes:
    def __init__(self, graph: Graph, tables: SnapshotTables, inner_edge_type: int) -> None:
        self.graph, self.tables, self._inner_edge_type = graph, tables, inner_edge_type
        self._text, self._spans = tables.string_text.data, tables.string_spans.reshape(-1).data

    @cached_property
    def has_compressed_pointers(self) -> bool:
        """Return whether V8's slots have four bytes, as they do in Chromium."""
        sizes = self.tables.own_sizes[self.of_type("object")]
        return bool((sizes % 8).any())

    @cached_property
    def marks_deleted_entries(self) -> bool:
        """Return whether a table's deleted entries are written as holes, as from Node 22 on."""
        return bool(self.are_holes(self.of_type("hidden", "native")).any())

    def class_name(self, node: int) -> str:
        return self.graph.kind_names[int(self.graph.kinds[node])]

    def type_name(self, node: int) -> str:
        return self.tables.type_names[int(self.tables.types[node])]

    def of_type(self, *type_names: str) -> Array:
        """Return all the nodes of these types."""
        is_meant = np.array([name in type_names for name in self.tables.type_names])
        return where(self.tables.types, is_meant.take)

    def with_name(self, nodes: Array, name: str) -> Array:
        """Return those of the nodes that have this name, which must be ASCII."""
        return np.asarray(nodes[self._spell(self.tables.names[nodes], name)])

    def name(self, node: int) -> str:
        return self.string(int(self.tables.names[node]))

    def string(self, index: int) -> str:
        return unescaped(bytes(self._text[self._spans[2 * index] : self._spans[2 * index + 1]]))

    def numerals(self, strings: Array) -> Array:
        """Return the number that each of these strings spells, or -1."""
        starts, ends = self.tables.string_spans[strings].T
        numbers = np.where((ends > starts) & (ends - starts <= LONGEST_NUMERAL), 0, -1)
        for place in range(min((ends - starts).max(initial=0), LONGEST_NUMERAL)):
            going = np.flatnonzero((numbers >= 0) & (starts + place < ends))
            digits = self.tables.string_text[starts[going] + place] - ord("0")  # which wraps round
            numbers[going] = np.where(digits < 10, numbers[going] * 10 + digits, -1)
        return numbers

    def edges(self, node: int) -> Edges:
        tables = self.tables
        own = slice(tables.edge_starts[node], tables.edge_starts[node + 1])
        return Edges(tables.edge_types[own], tables.edge_names[own], tables.edge_targets[own])

    def spelt(self, edge_type: int, edge_name: int) -> str:
        """Return an edge's name as a path shows it."""
        is_index = edge_type in (ELEMENT, HIDDEN)
        if is_index and edge_name == UNKNOWN_INDEX:
            return "[?]"
        name = str(edge_name) if is_index else self.string(int(edge_name))
        if "pair in WeakMap" in name:
            return WEAK_MAP_VALUE
        return f"[{name}]" if name.isdecimal() else name[:LONGEST_LABEL]

    def property(self, node: int, name: str) -> Ref | None:
        return self._target(node, name, PROPERTY)

    def inner(self, node: int, name: str) -> Ref | None:
        """Return the value of a field of the VM's own, if the node has it."""
        return self._target(node, name, self._inner_edge_type)

    def inner_of_each(self, nodes: Array, name: str) -> Array:
        """Return the value of one of V8's own fields for each node, or -1 where it has none."""
        return self.follow(nodes, name, INTERNAL)

    def follow(self, nodes: Array, name: str, edge_type: int = PROPERTY) -> Array:
        """Return the target of each node's edge of this name, or -1 where it has none."""
        tables, found = self.tables, np.full(len(nodes), -1)
        rows, edges = spans(tables.edge_starts, nodes)
        is_of_type = tables.edge_types[edges] == edge_type
        rows, edges = rows[is_of_type], edges[is_of_type]
        is_meant = self._spell(tables.edge_names[edges], name)
        found[rows[is_meant]] = tables.edge_targets[edges[is_meant]]
        return found

    def are_holes(self, nodes: Array) -> Array:
        """Return whether each node only marks a slot as empty."""
        is_vms = np.array([name in ("hidden", "native") for name in self.tables.type_names])
        found = is_vms[self.tables.types[nodes]]
        found[found] = self._spell(self.tables.names[nodes[found]], HOLE)
        return np.asarray(found)

    def constructors(self, node: int) -> list[str]:
        """Return the name of the node's class, then those along its chain of prototypes."""
        names, prototype = [self.name(node)], self.property(node, "__proto__")
        while prototype and len(names) < MOST_PROTOTYPES:
            constructor = self.property(prototype, "constructor")
            names.append(self.name(constructor or prototype))
            prototype = self.property(prototype, "__proto__")
        return names

    def _spell(self, strings: Array, text: str) -> Array:
        """Return whether each of these strings is the text, which must be ASCII."""
        lengths = np.diff(self.tables.string_spans[strings]).ravel()
        candidates = np.unique(strings[lengths == len(text)]).tolist()
        return np.isin(strings, [each for each in candidates if self.string(each) == text])

    def _target(self, node: int, name: str, edge_type: int) -> Ref | None:
        types, names, targets = self.edges(node)
        own = np.flatnonzero(types == edge_type)
        if len(own) > FEW_EDGES:
            own = own[np.diff(self.tables.string_spans[names[own]]).ravel() == len(name)]
        found = (edge for edge in own.tolist() if self.string(int(names[edge])) == name)
        return next((Ref(targets[edge]) for edge in found), None)
