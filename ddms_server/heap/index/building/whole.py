"""Building all of an index, on two cores."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.index.building.class_totals import class_totals
from ddms_server.heap.index.building.copies import equal_arrays, equal_strings
from ddms_server.heap.index.building.dominators import dominator_tree
from ddms_server.heap.index.building.graphs import graph_of
from ddms_server.heap.index.building.paths import shortest_paths
from ddms_server.heap.index.building.referrers import referrers
from ddms_server.heap.index.building.stacks import read_stacks, thread_shares
from ddms_server.heap.index.graph import Graph, Paths
from ddms_server.heap.index.index import Index, tables_in
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.index.part_file import as_if_read
from ddms_server.heap.index.tables import SnapshotTables, Stacks
from ddms_server.heap.index.workspace import Workspace


def build_index(dump: IndexedDump) -> Index:
    """The caller is `dump.building`. A part leaves our memory once it is in its file."""
    records, room = dump.records, dump.workspace()
    dump.progress("linking objects")
    graph, tables = graph_of(records, room)
    stacks = read_stacks(records, graph) if isinstance(records, HprofDump) else None
    built = as_if_read({"graph": graph, "tables": tables})
    edges = graph.starts, graph.targets, graph.root, graph.sizes
    dump.drop_records()
    dump.progress("finding dominators")
    with ThreadPoolExecutor(1) as second_core:
        kept_graph = second_core.submit(dump.keep, "graph", built)
        del records, graph, tables, built
        others = second_core.submit(_parts_from_graph, dump, kept_graph, stacks, room)
        tree = dominator_tree(*edges, room)
        del edges
        as_if_read(tree)
        kept_tree = second_core.submit(dump.keep, "dominators", tree)
        totals = dump.keep("totals", class_totals(Graph(**kept_graph.result()["graph"]), tree))
    parts = {"graph": kept_graph.result(), "dominators": kept_tree.result(), "totals": totals}
    return Index.of_parts(dump, parts | others.result())


def _parts_from_graph(
    dump: IndexedDump, kept: Future[Any], stacks: Stacks | None, room: Workspace
) -> dict[str, Any]:
    graph, tables = Graph(**kept.result()["graph"]), tables_in(kept.result())
    parts = {"paths": dump.keep("paths", shortest_paths(graph, room))}
    parts["referrers"] = dump.keep("referrers", referrers(graph, room))
    threads = {"stacks": stacks, "shares": stacks and thread_shares(graph, stacks, room)}
    parts["threads"] = dump.keep("threads", threads)
    paths, runtime = Paths(**parts["paths"]), dump.histogram.runtime
    if isinstance(tables, SnapshotTables):
        copies = equal_strings(graph, tables, paths, runtime, room)
    else:
        copies = equal_arrays(dump.data, graph, tables, paths, runtime, room)
    return parts | {"copies": dump.keep("copies", copies)}
