"""Building all of an index, on two cores."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.index.building.class_totals import class_totals
from ddms_server.heap.index.building.copies import equal_arrays, equal_strings
from ddms_server.heap.index.building.dominators import depth_first, dominator_tree
from ddms_server.heap.index.building.referrers import referrers
from ddms_server.heap.index.building.routes import find_routes
from ddms_server.heap.index.building.stacks import read_stacks, thread_shares
from ddms_server.heap.index.format_table import graph_of
from ddms_server.heap.index.index import Index, Planning
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.index.tables import SnapshotTables
from ddms_server.heap.index.workspace import Workspace

BYTES_PER_OBJECT = 90  # that a build asks for at its peak; a third of them is never touched


def build_index(dump: IndexedDump, planning: Planning) -> Index:
    """The caller is `dump.building`. A part leaves our memory once it is in its file."""
    records, room = dump.records, dump.workspace()
    dump.progress("linking objects")
    graph, tables = graph_of(dump, room)
    stacks = read_stacks(records, graph) if isinstance(records, HprofDump) else None
    built = {"graph": graph, "tables": tables, "stacks": stacks}
    plain = {"starts": graph.starts[:], "sizes": graph.sizes[:]}  # kernels cannot read them packed
    dump.drop_records()
    dump.progress("finding dominators")
    room.is_tight = graph.root * BYTES_PER_OBJECT > room.allowance
    with ThreadPoolExecutor(2) as others:
        kept_graph = others.submit(dump.keep, "graph", built)

        def graph_index() -> Index:
            part = kept_graph.result()
            return Index(dump, {"graph": part | {"graph": part["graph"] | plain}})

        if room.is_tight:  # so that the graph leaves our memory before the next arrays need it
            graph = graph_index().graph
        edges = plain["starts"], graph.targets, graph.root
        del records, graph, tables, built
        reached = Future[Array]()
        side_work = others.submit(_all_but_dominators, graph_index, reached, planning, room)
        try:
            search = depth_first(*edges, room, on_reached=reached.set_result)
        finally:
            reached.cancel()  # after a failure, so that the other thread does not wait for ever
        del edges
        parts = {"graph": kept_graph.result()}
        tree = dominator_tree(search, plain["sizes"], room)
        del search
        kept_tree = others.submit(dump.keep, "dominators", tree)
        parts["totals"] = dump.keep("totals", class_totals(graph_index().graph, tree))
        parts["dominators"] = kept_tree.result()
        del tree, kept_tree
        return Index(dump, side_work.result() | parts)


def _all_but_dominators(
    graph_index: Callable[[], Index], reached: Future[Array], planning: Planning, room: Workspace
) -> dict[str, Any]:
    """`reached` will say for each node whether the roots hold it strongly."""
    index = graph_index()
    dump, graph, tables, parts = index.dump, index.graph, index.tables, index.parts
    runtime = dump.histogram.runtime
    parts["referrers"] = dump.keep("referrers", referrers(graph, room))
    is_reachable = reached.result()
    plan = planning(index, is_reachable, room)
    parts["routes"] = dump.keep("routes", find_routes(graph, plan, room))
    del plan
    shares = index.stacks and thread_shares(graph, index.stacks, index.routes, room)
    parts["shares"] = dump.keep("shares", {"threads": shares})
    if isinstance(tables, SnapshotTables):
        copies = equal_strings(graph, tables, is_reachable, runtime, room)
    else:
        copies = equal_arrays(dump.data, graph, tables, is_reachable, runtime, room)
    return parts | {"copies": dump.keep("copies", copies)}
