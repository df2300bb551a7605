"""An HPROF dump as a `.heapsnapshot`. It holds names and sizes, and no contents."""

from dataclasses import replace
from typing import IO

import numpy as np

from ddms_server.heap.exports.snapshot_writer import NODE_FIELDS, SLAB, Rows, write_tables
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.process_facts import facts_in
from ddms_server.heap.formats.v8.edges import EDGE_TYPES, ELEMENT, PROPERTY
from ddms_server.heap.index.building.hprof_graph import edge_labels, hprof_graph
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.objects.hprof.objects import class_label

NODE_TYPES = ["hidden", "array", "string", "object", "code", "closure", "regexp", "number"]
NODE_TYPES += ["native", "synthetic"]
OBJECT, SYNTHETIC = NODE_TYPES.index("object"), NODE_TYPES.index("synthetic")


def write_for_devtools(dump: HprofDump, out: IO[bytes]) -> None:
    """Write the dump's graph. DevTools' root comes first, and holds ours, which comes last."""
    graph, tables = hprof_graph(dump, room := Workspace())
    labels, edge_names = edge_labels(dump, graph, tables, room)
    class_nodes = graph.nodes_of([tags.CLASS_KIND])
    kinds = dump.table.kinds_with_ids(graph.ids[class_nodes]).clip(min=tags.UNKNOWN_KIND)
    class_labels = (class_label(graph.kind_names[kind]) for kind in kinds.tolist())
    strings = [*edge_names, *graph.kind_names, *class_labels, "", "(GC roots)"]
    names = graph.kinds.astype(np.int32) + len(edge_names)
    names[class_nodes] = len(edge_names) + len(graph.kind_names) + np.arange(len(class_nodes))
    names[graph.root] = len(strings) - 1

    def nodes() -> Rows:
        yield [np.array([value]) for value in (SYNTHETIC, len(strings) - 2, 1, 0, 1)]
        for start in range(0, graph.root + 1, SLAB):
            slab = np.arange(start, min(start + SLAB, graph.root + 1))
            types = np.where(slab == graph.root, SYNTHETIC, OBJECT)
            edge_counts = graph.starts[slab + 1] - graph.starts[slab]
            yield types, names[slab], 2 * slab + 3, graph.sizes[slab], edge_counts

    def edges() -> Rows:
        yield [np.array([value]) for value in (ELEMENT, 1, (graph.root + 1) * len(NODE_FIELDS))]
        for start in range(0, len(labels), SLAB):
            label, targets = labels[start : start + SLAB], graph.targets[start : start + SLAB]
            offsets = (targets.astype(np.int64) + 1) * len(NODE_FIELDS)
            yield np.where(label < 0, ELEMENT, PROPERTY), np.maximum(label, ~label), offsets

    facts = facts_in(dump.records.data)
    write_tables(
        out,
        node_fields=NODE_FIELDS,
        node_types=NODE_TYPES,
        edge_types=EDGE_TYPES,
        counts=(graph.root + 2, len(labels) + 1),
        nodes=nodes(),
        edges=edges(),
        strings=strings,
        partial=dump.is_partial,
        is_marked=dump.is_redacted,
        facts=facts and replace(facts, runtime=dump.layout.runtime),
    )
