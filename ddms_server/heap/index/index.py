"""A dump's index: every array that questions are answered from."""

from dataclasses import dataclass
from typing import Any, Self

from ddms_server.heap.index.graph import ClassTotals, Copies, DominatorTree, Graph, Paths, Referrers
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.index.tables import HprofTables, SnapshotTables, Stacks, ThreadShares

PARTS = ("graph", "dominators", "totals", "paths", "referrers", "copies", "threads")


@dataclass(frozen=True)
class Index:
    """Only HPROF has `stacks` and `thread_shares`."""

    dump: IndexedDump
    graph: Graph
    tables: HprofTables | SnapshotTables
    tree: DominatorTree
    totals: ClassTotals
    paths: Paths
    referrers: Referrers
    copies: Copies
    stacks: Stacks | None
    thread_shares: ThreadShares | None

    @classmethod
    def of_parts(cls, dump: IndexedDump, parts: dict[str, Any]) -> Self:
        return cls(
            dump,
            Graph(**parts["graph"]["graph"]),
            tables_in(parts["graph"]),
            DominatorTree(**parts["dominators"]),
            ClassTotals(**parts["totals"]),
            Paths(**parts["paths"]),
            Referrers(**parts["referrers"]),
            Copies(**parts["copies"]),
            parts["threads"]["stacks"] and Stacks(**parts["threads"]["stacks"]),
            parts["threads"]["shares"] and ThreadShares(**parts["threads"]["shares"]),
        )


def tables_in(graph_part: dict[str, Any]) -> HprofTables | SnapshotTables:
    tables = graph_part["tables"]
    return HprofTables(**tables) if "class_ids" in tables else SnapshotTables(**tables)
