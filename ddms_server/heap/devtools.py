"""A graph as a `.heapsnapshot`, for Chrome DevTools. It holds names and sizes, and no contents."""

import json
from typing import IO

import numpy as np

from ddms_server.heap.graph import Graph
from ddms_server.heap.jit import Array, kernel

SLAB = 1 << 16
NODE_FIELDS = ["type", "name", "id", "self_size", "edge_count"]
NODE_TYPES = ["hidden", "array", "string", "object", "code", "closure", "regexp", "number"]
NODE_TYPES += ["native", "synthetic"]
EDGE_TYPES = ["context", "element", "property", "internal", "hidden", "shortcut", "weak"]
OBJECT, SYNTHETIC = NODE_TYPES.index("object"), NODE_TYPES.index("synthetic")
ELEMENT, PROPERTY = EDGE_TYPES.index("element"), EDGE_TYPES.index("property")


def write_heapsnapshot(graph: Graph, out: IO[bytes]) -> None:
    """DevTools' root comes first, and holds ours, which comes last. The order of keys matters."""
    labels, edge_names = graph.edge_labels()
    class_nodes = graph.class_objects()
    strings = [*edge_names, *graph.kind_names, *map(graph.label, class_nodes), "", "(GC roots)"]
    names = graph.kinds + len(edge_names)
    names[class_nodes] = len(edge_names) + len(graph.kind_names) + np.arange(len(class_nodes))
    names[graph.root] = len(strings) - 1
    meta = {
        "node_fields": NODE_FIELDS,
        "node_types": [NODE_TYPES, "string", "number", "number", "number"],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [EDGE_TYPES, "string_or_number", "node"],
    }
    counts = {
        "node_count": graph.root + 2,
        "edge_count": len(labels) + 1,
        "trace_function_count": 0,
    }
    out.write(b'{"snapshot":%s,\n"nodes":[' % json.dumps({"meta": meta, **counts}).encode())
    out.write(b"%d,%d,1,0,1" % (SYNTHETIC, len(strings) - 2))
    for start in range(0, graph.root + 1, SLAB):
        nodes = np.arange(start, min(start + SLAB, graph.root + 1))
        types = np.where(nodes == graph.root, SYNTHETIC, OBJECT)
        edge_counts = graph.starts[nodes + 1] - graph.starts[nodes]
        _write_rows(out, types, names[nodes], 2 * nodes + 3, graph.sizes[nodes], edge_counts)
    out.write(b'],\n"edges":[%d,1,%d' % (ELEMENT, (graph.root + 1) * len(NODE_FIELDS)))
    for start in range(0, len(labels), SLAB):
        label, targets = labels[start : start + SLAB], graph.targets[start : start + SLAB]
        offsets = (targets.astype(np.int64) + 1) * len(NODE_FIELDS)
        _write_rows(
            out, np.where(label < 0, ELEMENT, PROPERTY), np.where(label < 0, ~label, label), offsets
        )
    out.write(b'],\n"strings":%s}\n' % json.dumps(strings).encode())


def _write_rows(out: IO[bytes], *columns: Array) -> None:
    out.write(_decimals(np.stack(columns, axis=1, dtype=np.int64).ravel()).tobytes())


@kernel
def _decimals(numbers: Array) -> Array:
    """Each with a comma before it. The text is made from its end, as digits come."""
    text = np.empty(21 * len(numbers), np.uint8)
    at = len(text)
    for number in numbers[::-1]:
        while True:
            at -= 1
            text[at], number = 48 + number % 10, number // 10
            if not number:
                break
        at -= 1
        text[at] = 44
    return text[at:]
