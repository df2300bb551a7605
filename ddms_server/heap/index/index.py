"""A dump's index: every array that questions are answered from."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import ClassTotals, Copies, DominatorTree, Graph, Referrers
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.index.routes import Plan, Routes
from ddms_server.heap.index.tables import HprofTables, SnapshotTables, Stacks, ThreadShares
from ddms_server.heap.index.workspace import Workspace

PARTS = ("graph", "dominators", "totals", "routes", "referrers", "copies", "shares")


class Index:
    """`parts` are as they were read from their files. Only HPROF has `stacks` and `thread_shares`.

    During a build there is one that has only some of the parts.
    """

    def __init__(self, dump: IndexedDump, parts: dict[str, Any]) -> None:
        self.dump, self.parts = dump, parts
        graph, tables, stacks = (parts["graph"][key] for key in ("graph", "tables", "stacks"))
        self.graph = Graph(**graph)
        self.tables = HprofTables(**tables) if stacks else SnapshotTables(**tables)
        self.stacks = Stacks(**stacks) if stacks else None

    @cached_property
    def tree(self) -> DominatorTree:
        return DominatorTree(**self.parts["dominators"])

    @cached_property
    def totals(self) -> ClassTotals:
        return ClassTotals(**self.parts["totals"])

    @cached_property
    def routes(self) -> Routes:
        return Routes(**self.parts["routes"])

    @cached_property
    def referrers(self) -> Referrers:
        return Referrers(**self.parts["referrers"])

    @cached_property
    def copies(self) -> Copies:
        return Copies(**self.parts["copies"])

    @cached_property
    def thread_shares(self) -> ThreadShares:
        return ThreadShares(**self.parts["shares"]["threads"])


# It is given an index with a graph and referrers, and whether each node is strongly reachable.
Planning = Callable[[Index, Array, Workspace], Plan]
