"""The objects of a heap snapshot, as its nodes and edges have them."""

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.formats.v8.edges import (
    CONTEXT,
    ELEMENT,
    INTERNAL,
    PROPERTY,
    SHORTCUT,
    WEAK,
)
from ddms_server.heap.index.index import Index
from ddms_server.heap.index.tables import SnapshotTables
from ddms_server.heap.objects.interface import (
    Field,
    LiveThread,
    Objects,
    Ref,
    StackFrame,
    Variable,
)
from ddms_server.heap.objects.snapshot.nodes import LONGEST_LABEL, SnapshotNodes

STACK_ROOTS = ("Stack roots", "Handle scope", "Registers", "frame", "local handle")

DEEPEST_TRACE = 64  # frames; those further out seldom tell one allocation from another


class SnapshotObjects(Objects):
    inner_edge_type = INTERNAL  # that of the VM's own fields

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        assert isinstance(index.tables, SnapshotTables)
        self.tables = index.tables
        self.nodes = SnapshotNodes(self.graph, self.tables, self.inner_edge_type)
        self.is_traced = len(self.tables.traces) > 0

    def node_of(self, object_id: int) -> Ref | None:
        found = where(self.graph.ids, lambda ids: ids == object_id)
        return Ref(found[0]) if len(found) and object_id else None

    def label(self, node: int) -> str:
        kind, name = self.nodes.type_name(node), self.nodes.name(node)[:LONGEST_LABEL]
        if kind == "closure":
            return f"Function {name}".strip()
        if kind == "string":
            return "(string)"  # also one that has no size, since it is built into the VM
        if kind in ("array", "hidden", "synthetic", "framework") or not self.graph.sizes[node]:
            return name or f"({kind})"
        return self.class_name(node)

    def edge_name(self, node: int, target: int) -> str:
        if node == self.graph.root:
            edge = self.graph.starts[node] + (self.graph.successors(node) == target).argmax()
            run = int(self.tables.root_run_ends.searchsorted(edge, "right"))
            return self.tables.root_run_kinds[run]
        types, names, targets = self.nodes.edges(node)
        own = np.flatnonzero(targets == target)
        if len(strong := own[(types[own] != WEAK) & (types[own] != SHORTCUT)]):
            own = strong
        # Hermes gives each property twice, and first by its slot, as in `directProp0`.
        edge = own[(types[own] == PROPERTY).argmax()]
        return self.nodes.spelt(types[edge], names[edge])

    def fields(self, node: int) -> list[Field]:
        """Return properties and captured variables; then the VM's fields, in angle brackets."""
        own, inner = [], []
        edges = self.nodes.edges(node)
        not_elements = (column[edges.types != ELEMENT].tolist() for column in edges)
        for kind, name, target in zip(*not_elements, strict=True):
            if kind in (PROPERTY, CONTEXT):
                own.append(Field(self.nodes.string(name), Ref(target)))
            else:
                spelt = self.nodes.spelt(kind, name)
                spelt = spelt if spelt.startswith(("[", "<")) else f"<{spelt}>"
                inner.append(Field(spelt, Ref(target), kind == WEAK))
        return own + inner

    def text_in(self, data: int, holder: int, most: int) -> str | None:
        return self.nodes.name(data)[:most]

    def is_weak(self, source: int, target: int) -> bool:
        types, _, targets = self.nodes.edges(source)
        return bool((types[targets == target] == WEAK).any())

    def allocation_stack(self, node: int) -> list[StackFrame]:
        traces, frames = self.tables.traces, list[StackFrame]()
        wanted = self.tables.trace_nodes[node] if len(traces) else 0
        while wanted and len(frames) < DEEPEST_TRACE:
            at = min(traces[:, 0].searchsorted(wanted), len(traces) - 1)
            own, caller, function, script, line, column = traces[at].tolist()
            if own != wanted or not caller:  # the last is the root of all traces
                break
            name, file = self.nodes.string(function), self.nodes.string(script) or None
            frames.append(StackFrame(name, file, line or None, [], column=column or None))
            wanted = caller
        return frames

    def roots(self) -> tuple[Array, list[str]]:
        graph, tables = self.graph, self.tables
        lengths = np.diff(tables.root_run_ends, prepend=int(graph.starts[graph.root]))
        kinds = np.repeat(np.array(tables.root_run_kinds, object), lengths)
        return graph.successors(graph.root), kinds.tolist()

    def threads(self) -> list[LiveThread]:
        """Return one thread with no frames, only what its stack holds: a snapshot has no more."""
        roots, kinds = self.roots()
        nodes = np.unique(roots[np.array([kind in STACK_ROOTS for kind in kinds], bool)])
        frame = StackFrame(
            "(unknown frame)", None, None, [Variable(None, Ref(node)) for node in nodes]
        )
        size = int(self.index.tree.retained_of(nodes).sum())
        return [LiveThread(None, "main", size, False, lambda: [frame] if len(nodes) else [])]
