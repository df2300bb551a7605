"""Building all of an index, on two cores."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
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

SIDE_BY_SIDE_BYTES = 70  # for each object, when the steps of a build run at once


def build_index(dump: IndexedDump) -> Index:
    """The caller is `dump.building`. A part leaves our memory once it is in its file."""
    records, room = dump.records, dump.workspace()
    dump.progress("linking objects")
    graph, tables = graph_of(records, room)
    stacks = read_stacks(records, graph) if isinstance(records, HprofDump) else None
    built = as_if_read({"graph": graph, "tables": tables})
    dump.drop_records()
    dump.progress("finding dominators")
    # Arrays in files are slow, so steps whose arrays do not fit side by side take turns.
    room.is_tight = graph.root * SIDE_BY_SIDE_BYTES > room.allowance
    with ThreadPoolExecutor(1) as second_core:
        kept_graph = second_core.submit(dump.keep, "graph", built)
        if room.is_tight:
            graph = Graph(**kept_graph.result()["graph"])
        edges = graph.starts, graph.targets, graph.root, graph.sizes
        del records, graph, tables, built
        side_steps = [
            partial(_paths_and_copies, dump, kept_graph, room),
            partial(_referrers_and_threads, dump, kept_graph, stacks, room),
        ]
        started = [] if room.is_tight else [second_core.submit(step) for step in side_steps]
        tree = dominator_tree(*edges, room)
        del edges
        kept_tree = second_core.submit(dump.keep, "dominators", as_if_read(tree))
        totals = dump.keep("totals", class_totals(Graph(**kept_graph.result()["graph"]), tree))
        del tree
        parts = {"graph": kept_graph.result(), "dominators": kept_tree.result(), "totals": totals}
        if room.is_tight:
            started = [second_core.submit(side_steps[0])]
            parts |= side_steps[1]()
        for step in started:
            parts |= step.result()
    return Index.of_parts(dump, parts)


def _paths_and_copies(dump: IndexedDump, kept: Future[Any], room: Workspace) -> dict[str, Any]:
    graph, tables = Graph(**kept.result()["graph"]), tables_in(kept.result())
    kept_paths = dump.keep("paths", shortest_paths(graph, room))
    paths, runtime = Paths(**kept_paths), dump.histogram.runtime
    if isinstance(tables, SnapshotTables):
        copies = equal_strings(graph, tables, paths, runtime, room)
    else:
        copies = equal_arrays(dump.data, graph, tables, paths, runtime, room)
    return {"paths": kept_paths, "copies": dump.keep("copies", copies)}


def _referrers_and_threads(
    dump: IndexedDump, kept: Future[Any], stacks: Stacks | None, room: Workspace
) -> dict[str, Any]:
    graph = Graph(**kept.result()["graph"])
    kept_referrers = dump.keep("referrers", referrers(graph, room))
    threads = {"stacks": stacks, "shares": stacks and thread_shares(graph, stacks, room)}
    return {"referrers": kept_referrers, "threads": dump.keep("threads", threads)}
