"""A dump's index: every array that questions are answered from."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.v8.dump import SnapshotDump
from ddms_server.heap.index.build import copies
from ddms_server.heap.index.build.class_totals import class_totals
from ddms_server.heap.index.build.dominators import dominator_tree
from ddms_server.heap.index.build.hprof import hprof_graph
from ddms_server.heap.index.build.paths import shortest_paths
from ddms_server.heap.index.build.v8 import snapshot_graph
from ddms_server.heap.index.tables import HprofTables, SnapshotTables
from ddms_server.heap.index.workspace import Workspace


class Index:
    tables: HprofTables | SnapshotTables

    def __init__(self, dump: HprofDump | SnapshotDump, progress: Callable[[str], object]) -> None:
        room = Workspace()
        self.histogram = dump.histogram()
        progress("linking objects")
        if isinstance(dump, HprofDump):
            self.data = dump.records.data
            self.graph, self.tables = hprof_graph(dump, room)
        else:
            self.graph, self.tables = snapshot_graph(dump)
        graph, tables, runtime = self.graph, self.tables, self.histogram.runtime
        progress("finding dominators")
        with ThreadPoolExecutor(1) as beside:
            paths = beside.submit(shortest_paths, graph, room)
            self.tree = dominator_tree(graph.starts, graph.targets, graph.root, graph.sizes, room)
        self.paths, self.totals = paths.result(), class_totals(graph, self.tree)
        if isinstance(tables, HprofTables):
            self.copies = copies.equal_arrays(self.data, graph, tables, self.paths, runtime, room)
        else:
            self.copies = copies.equal_strings(graph, tables, self.paths, runtime, room)
