"""Giving the plain objects of two snapshots the same class names, so that they can be compared."""

from dataclasses import replace

import numpy as np

from ddms_server.heap.formats.v8.edges import Edges
from ddms_server.heap.formats.v8.shapes import PlainObjects
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects


def graphs_named_alike(heaps: list[JavaScriptObjects]) -> list[Graph]:
    """Return each heap's graph, with its plain objects named by the shapes of the last heap."""
    *earlier, last = heaps
    shapes = _plain_objects(last).common_shapes()
    names = [*(shape.name for shape in shapes), "Object"]
    graphs = []
    for heap in earlier:
        plain, graph = _plain_objects(heap), heap.graph
        numbers = {name: number for number, name in enumerate(graph.kind_names)}
        kinds_of_shapes = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        kinds = graph.kinds.astype(np.int32)
        has_size = graph.sizes[plain.nodes] > 0  # the others are in no class
        kinds[plain.nodes[has_size]] = kinds_of_shapes[plain.match(shapes)[has_size]]
        graphs.append(replace(graph, kinds=kinds, kind_names=list(numbers)))
    return [*graphs, last.graph]


def _plain_objects(heap: JavaScriptObjects) -> PlainObjects:
    tables = heap.tables
    # Copies are writable, as a new snapshot's arrays are, so no kernel is compiled a second time.
    columns = (tables.edge_types, tables.edge_names, tables.edge_targets)
    return PlainObjects(
        heap.nodes.with_name(heap.nodes.of_type("object"), "Object").astype(np.int64),
        starts=tables.edge_starts.copy(),
        edges=Edges(*(column.copy() for column in columns)),
        text=tables.string_text,
        spans=tables.string_spans.copy(),
    )
