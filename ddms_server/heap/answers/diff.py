"""What grew between two dumps."""

from collections import Counter

import numpy as np

from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.results import ClassRow, Diff, Growth, Histogram, is_much_unexplained
from ddms_server.model.text import format_size

# Elsewhere an id is an address that the collector changes, or a place in the file.
LASTING_IDS = ("python", "v8", "hermes", "ark")


def diff(
    before: File, after: File, *, mapping: File | None = None, metadata: File | None = None
) -> Diff:
    """By class, largest growth first. Where objects keep their ids, also those that are new."""
    dumps = [IndexedDump(file, mapping, metadata) for file in (before, after)]
    old, new = (dump.histogram for dump in dumps)
    fresh = None
    if old.runtime == new.runtime and new.runtime in LASTING_IDS:
        from ddms_server.heap.formats.v8.dump import SnapshotDump
        from ddms_server.heap.index.building.graphs import graph_of

        dumps[0].drop_records()  # which may have named their plain objects already
        first, second = (dump.records for dump in dumps)
        if isinstance(first, SnapshotDump) and isinstance(second, SnapshotDump):
            first.name_like(second)
            old = first.histogram()
        fresh = _new_objects(*(graph_of(dump.records, dump.workspace())[0] for dump in dumps))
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
    change, runtimes = new.total_bytes - old.total_bytes, [old.runtime, new.runtime]
    notes = [f"The first dump: {note}" for note in old.notes]
    notes += [f"The second dump: {note}" for note in new.notes]
    unexplained = _unexplained_growth(old, new)
    if unexplained:
        notes.append(f"The process also gained {format_size(unexplained)} that is in no object.")
    return Diff(
        old.partial or new.partial,
        new.total_bytes,
        change,
        runtimes,
        rows,
        notes=notes,
        unexplained_growth_bytes=unexplained,
    )


def _unexplained_growth(old: Histogram, new: Histogram) -> int | None:
    if new.process_bytes is None or new.unexplained_bytes is None:
        return max(new.omitted_bytes - old.omitted_bytes, 0) or None
    if old.process_bytes is None or old.unexplained_bytes is None:
        return new.suspicious_bytes  # for all we know, it is all new
    growth = max(new.unexplained_bytes - old.unexplained_bytes, 0)
    is_much = is_much_unexplained(growth, new.process_bytes - old.process_bytes)
    return growth if is_much or new.suspicious_bytes else 0


def _new_objects(old: Graph, new: Graph) -> Counter[str]:
    """In Python a lower bound: a new object may have the address and the class of one that died."""
    numbers = {name: number for number, name in enumerate({*old.kind_names, *new.kind_names})}
    old_names, new_names = (
        np.array([numbers[n] for n in g.kind_names])[g.kinds[:-1]] for g in (old, new)
    )
    old_ids, new_ids = old.ids, new.ids
    order = old_ids.argsort(kind="stable")
    twins = order[old_ids[order].searchsorted(new_ids).clip(max=old.root - 1)]
    is_new = (old_ids[twins] != new_ids) | (old_names[twins] != new_names)
    return Counter(dict(zip(numbers, np.bincount(new_names[is_new]).tolist(), strict=False)))
