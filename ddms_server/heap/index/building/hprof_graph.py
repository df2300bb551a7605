"""An HPROF dump as a graph. Nodes are in the order of their ids."""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import scan, tags
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.index.building.hprof_links import Links
from ddms_server.heap.index.building.id_search import IdSearch, first_at_least, id_search
from ddms_server.heap.index.graph import Graph, kind_type
from ddms_server.heap.index.tables import HprofTables
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import kernel
from ddms_server.model.errors import BadDump


def hprof_graph(dump: HprofDump, room: Workspace) -> tuple[Graph, HprofTables]:
    records, classes = dump.records, dump.table
    data, width, count = records.data, records.width, int(records.counts.sum())
    if not count:
        raise BadDump("the dump holds no objects")
    ids = room.zeros(count, np.int64)
    _gather_ids(data, records.segments, width, ids)
    ids.sort(kind="stable")  # which is quick for ids that are nearly in order
    search = id_search(ids, room)
    offsets = room.zeros(count, np.uint32 if len(data) < 2**32 else np.int64)
    kinds = room.zeros(count + 1, kind_type(len(classes)))
    sizes = room.zeros(count + 1, np.uint32, in_order=True)
    is_shared = room.zeros(count + 1, bool)
    _locate(
        data, records.segments, width, records.kind_table, dump.sizing, search,
        offsets, kinds, sizes, is_shared,
    )  # fmt: skip
    chunks, chunk_sizes = dump.stack_chunks
    chunk_nodes = ids.searchsorted(records.numbers(chunks + 1, width))
    sizes[chunk_nodes] = chunk_sizes.clip(max=scan.LARGEST_SIZE)
    links = Links(dump, offsets, kinds, search)
    has_object = links.class_objects >= 0
    sizes[links.class_objects[has_object]] = dump.class_object_sizes()[has_object]
    edges = links.edges(room, exactly_named=False)
    graph = Graph(classes.names, ids, kinds, sizes, is_shared, *edges, *links.weak_references())

    root_order = links.root_nodes.argsort()
    return graph, HprofTables(
        width,
        offsets,
        class_ids=classes.ids,
        superclasses=classes.superclasses,
        loaders=links.nodes_of(classes.loader_ids).astype(np.int32),
        loader_ids=classes.loader_ids,
        member_names=classes.member_names,
        field_starts=classes.fields.starts,
        field_names=classes.fields.names,
        field_codes=classes.fields.codes,
        static_starts=classes.statics.starts,
        static_names=classes.statics.names,
        static_offsets=classes.static_offsets.astype(offsets.dtype),
        root_nodes=links.root_nodes[root_order],
        root_tags=links.root_tags[root_order],
    )


def edge_labels(
    dump: HprofDump, graph: Graph, tables: HprofTables, room: Workspace
) -> tuple[Array, list[str]]:
    """Return a label for each edge, and the names it indexes. An element's is `~index`."""
    links = Links(dump, tables.offsets[:], graph.kinds, id_search(graph.ids[:], room))
    return links.edges(room, exactly_named=True)[2], links.names


@kernel
def _gather_ids(data: Array, segments: Array, width: int, ids: Array) -> None:
    """Fill `ids` with those of the objects in segments that `tally` has read without a fault."""
    node = 0
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if scan.is_object(data[at]):
                ids[node], node = scan.id_at(data, at + 1, width), node + 1
            at = scan.record_end(data, at, end, width)


@kernel
def _locate(
    data: Array, segments: Array, width: int, kind_table: Array, sizing: Array, search: IdSearch,
    offsets: Array, kinds: Array, sizes: Array, is_shared: Array,
) -> None:  # fmt: skip
    """Fill in each node's columns. Most records follow that of the node before."""
    ids, node, heap = search.ids, -1, 0
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if scan.is_object(data[at]):
                own = scan.id_at(data, at + 1, width)
                node += 1
                if node == len(ids) or ids[node] != own or offsets[node]:
                    node = first_at_least(search, own)
                    if offsets[node]:
                        node = _next_free(ids, offsets, node)
                kind, length = scan.kind_and_length(data, at, width, kind_table)
                offsets[node], kinds[node], is_shared[node] = at, kind, heap > 0
                sizes[node] = min(scan.size_of(kind, length, sizing), scan.LARGEST_SIZE)
            elif data[at] == tags.HEAP_INFO:
                heap = scan.heap_of(data, at)
            at = scan.record_end(data, at, end, width)


@kernel
def _next_free(ids: Array, offsets: Array, taken: int) -> int:
    """Return the first node of a repeated id that has no record yet. Only damage repeats one."""
    low, high = taken + 1, len(ids) - 1
    while low < high:
        middle = (low + high) >> 1
        if ids[middle] == ids[taken] and offsets[middle]:
            low = middle + 1
        else:
            high = middle
    return low
