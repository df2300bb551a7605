"""A dump's index: every array that questions are answered from."""

from dataclasses import dataclass
from typing import Any, Self

from ddms_server.heap.index.graph import ClassTotals, Copies, DominatorTree, Graph, Paths
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.index.tables import HprofTables, SnapshotTables

PARTS = ("graph", "dominators", "totals", "paths", "copies")


@dataclass(frozen=True)
class Index:
    dump: IndexedDump
    graph: Graph
    tables: HprofTables | SnapshotTables
    tree: DominatorTree
    totals: ClassTotals
    paths: Paths
    copies: Copies

    @classmethod
    def of_parts(cls, dump: IndexedDump, parts: dict[str, Any]) -> Self:
        return cls(
            dump,
            Graph(**parts["graph"]["graph"]),
            tables_in(parts["graph"]),
            DominatorTree(**parts["dominators"]),
            ClassTotals(**parts["totals"]),
            Paths(**parts["paths"]),
            Copies(**parts["copies"]),
        )


def tables_in(graph_part: dict[str, Any]) -> HprofTables | SnapshotTables:
    tables = graph_part["tables"]
    return HprofTables(**tables) if "class_ids" in tables else SnapshotTables(**tables)
