"""An HPROF dump as a graph. Nodes are in the order of their ids."""

import json

import numpy as np

from ddms_server.heap.arrays import Array, joined
from ddms_server.heap.formats.hprof import scan, tags
from ddms_server.heap.formats.hprof.classes import Class
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.index.building.hprof_links import Links
from ddms_server.heap.index.building.id_search import IdSearch, first_at_least, id_search
from ddms_server.heap.index.graph import Graph, kind_type
from ddms_server.heap.index.tables import HprofTables
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import inner, lean
from ddms_server.model.errors import BadDump


def hprof_graph(dump: HprofDump, room: Workspace) -> tuple[Graph, HprofTables]:
    records, classes = dump.records, dump.classes
    data, width, count = records.data, records.width, int(records.counts.sum())
    if not count:
        raise BadDump("the dump holds no objects")
    ids = room.zeros(count, np.int64)
    _gather_ids(data, records.segments, width, ids)
    ids.sort(kind="stable")  # which is quick for ids that are nearly in order
    search = id_search(ids, room)
    offsets = room.zeros(count, np.uint32 if len(data) < 2**32 else np.int64)
    kinds, sizes = room.zeros(count + 1, kind_type(len(classes))), room.zeros(count + 1, np.uint32)
    is_shared = room.zeros(count + 1, bool)
    _locate(
        data, records.segments, width, records.kind_table, dump.sizing, search,
        offsets, kinds, sizes, is_shared,
    )  # fmt: skip
    chunks, chunk_sizes = dump.stack_chunks
    chunk_nodes = ids.searchsorted(records.numbers(chunks + 1, width))
    sizes[chunk_nodes] = chunk_sizes.clip(max=scan.LARGEST_SIZE)
    links = Links(dump, offsets, kinds, search)
    for node, each in links.class_objects.items():
        sizes[node] = dump.class_object_size(each)
    edges = links.edges(room, exactly_named=False)
    names = [each.name for each in classes]
    graph = Graph(names, ids, kinds, sizes, is_shared, *edges, *links.weak_references())

    kind_of = {each: kind for kind, each in enumerate(classes)}
    superclasses = [kind_of[each.lineage()[1]] if each.superclass else -1 for each in classes]
    roots = np.array(sorted(links.root_tags.items()), np.int32).reshape(-1, 2)
    return graph, HprofTables(
        width,
        offsets,
        np.array([each.id for each in classes], np.int64),
        np.array(superclasses, np.int32),
        links.nodes_of([each.loader for each in classes]),
        *joined(map(_described, classes)),
        root_nodes=roots[:, 0].copy(),
        root_tags=roots[:, 1].copy(),
    )


def edge_labels(
    dump: HprofDump, graph: Graph, tables: HprofTables, room: Workspace
) -> tuple[Array, list[str]]:
    """Return a label for each edge, and the names it indexes. An element's is `~index`."""
    links = Links(dump, tables.offsets, graph.kinds, id_search(graph.ids, room))
    return links.edges(room, exactly_named=True)[2], links.names


def _described(each: Class) -> bytes:
    return json.dumps([each.loader, each.fields, each.statics]).encode()


@lean
def _gather_ids(data: Array, segments: Array, width: int, ids: Array) -> None:
    """Fill `ids` with those of the objects in segments that `tally` has read without a fault."""
    node = 0
    for segment in range(len(segments)):
        at, end = segments[segment, 0], segments[segment, 1]
        while at < end:
            if scan.is_object(data[at]):
                ids[node], node = scan.id_at(data, at + 1, width), node + 1
            at = scan.record_end(data, at, end, width)
            if at <= 0:  # pytest rewrites a plugin's asserts into what numba cannot compile
                raise AssertionError


@lean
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


@inner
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
