"""What grew between two dumps."""

from collections import Counter

import numpy as np

from ddms_server.heap.graph import Graph
from ddms_server.heap.reading import File, graph_of, open_dump
from ddms_server.heap.results import ClassRow, Diff, Growth


def diff(before: File, after: File, *, mapping: File | None = None) -> Diff:
    """By class, largest growth first. Two Python dumps also give the objects that are new."""
    dumps = [open_dump(file, mapping, 1) for file in (before, after)]
    old, new = (dump.histogram() for dump in dumps)
    fresh = None
    if old.runtime == new.runtime == "python":  # elsewhere the collector moves objects
        fresh = _new_objects(*map(graph_of, dumps))
    was, now = ({row.name: row for row in each.classes} for each in (old, new))
    rows, absent = [], ClassRow("", 0, 0)
    for name in was | now:
        a, b = was.get(name, absent), now.get(name, absent)
        row = Growth(
            name, b.instances - a.instances, b.shallow_bytes - a.shallow_bytes, b.instances
        )
        row.new_instances = None if fresh is None else fresh[name]
        if row.instances_delta or row.bytes_delta or row.new_instances:
            rows.append(row)
    rows.sort(key=lambda row: (-row.bytes_delta, row.name))
    return Diff(
        old.partial or new.partial, new.total_bytes, new.total_bytes - old.total_bytes, rows
    )


def _new_objects(old: Graph, new: Graph) -> Counter[str]:
    """A lower bound: a new object may have the address and the class of one that died."""
    numbers = {name: number for number, name in enumerate({*old.kind_names, *new.kind_names})}
    old_names, new_names = (
        np.array([numbers[n] for n in g.kind_names])[g.kinds[:-1]] for g in (old, new)
    )
    old_ids, new_ids = (graph.ids_of(np.arange(graph.root)) for graph in (old, new))
    twins = old_ids.searchsorted(new_ids).clip(max=old.root - 1)
    is_new = (old_ids[twins] != new_ids) | (old_names[twins] != new_names)
    return Counter(dict(zip(numbers, np.bincount(new_names[is_new]).tolist(), strict=False)))
