"""The strong references of an HPROF dump."""

from typing import Any

import numpy as np

from ddms_server.heap.formats.hprof import scan
from ddms_server.heap.formats.hprof.classes import Class
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.jit import Array
from ddms_server.model.errors import BadDump

MAX_EDGES = 2**31 - 1

_NOT_STRONG = {
    ("java.lang.ref.Reference", "referent"),
    ("java.lang.ref.FinalizerReference", "zombie"),
}


class Links:
    """`offsets`, `kinds` and the sorted `ids` are by node."""

    def __init__(self, dump: HprofDump, offsets: Array, kinds: Array, ids: Array) -> None:
        self._dump, self._offsets, self._kinds, self._ids = dump, offsets, kinds, ids
        records, classes = dump.records, dump.classes
        self._class_nodes = self._nodes_of([each.id * each.is_dumped for each in classes])
        pairs = zip(self._class_nodes.tolist(), classes, strict=True)
        self.class_objects = {n: c for n, c in pairs if n >= 0 and kinds[n] == scan.CLASS_KIND}
        self.root_kinds = self._roots()
        # An instance keeps its class alive, which matters only if the class is no root itself.
        self._class_nodes[np.isin(self._class_nodes, list(self.root_kinds))] = -1

        self._counts = records.objects_by_kind
        used = zip(classes, self._counts, strict=True)
        self._fields = [self._strong_fields(each) if count else [] for each, count in used]
        held = [
            (node, name, target)
            for node in sorted(self.class_objects)
            for name, target in self.class_objects[node].references()
        ]
        found = zip(held, self._nodes_of([target for *_, target in held]).tolist(), strict=True)
        self._given = [(node, name, target) for (node, name, _), target in found if target >= 0]
        self._given += [(len(ids), kind, node) for node, kind in self.root_kinds.items()]

    @property
    def names(self) -> list[str]:
        fields = [name for each in self._fields for name, _ in each]
        return [*fields, "<class>", *(name for _, name, _ in self._given)]

    def edges(self, *, labelled: bool) -> tuple[Array, Array, Array]:
        """The graph's `starts` and `targets`, and if asked for its labels."""
        records, nodes = self._dump.records, len(self._ids)
        field_counts = np.array(list(map(len, self._fields)), np.int64)
        # An upper bound, whose unused pages are never touched. The file's size caps a false one.
        most = self._counts @ field_counts + records.lengths.sum()
        most = min(most, len(records.data) // records.width) + 2 * nodes + len(self._given)
        starts, targets = np.empty(nodes + 2, np.uint32), np.empty(most, np.int32)
        labels = np.empty(most * labelled, np.int32)
        if (
            self._counts @ (field_counts + 2) + records.lengths[:, scan.FIRST_CLASS :].sum()
            > MAX_EDGES
        ):
            raise BadDump(f"the dump has too many references to analyse: over {MAX_EDGES:,}")
        given = np.array([(node, target) for node, _, target in self._given], np.int64).reshape(
            -1, 2
        )
        field_offsets = np.array([offset for each in self._fields for _, offset in each], np.int64)
        scan.link_objects(
            records.data, self._offsets, self._kinds, records.width,
            self._ids, *scan.bucket_index(self._ids),
            np.concatenate([[0], field_counts.cumsum()]), field_offsets, self._class_nodes,
            given[:, 0].copy(), given[:, 1].copy(), starts, targets, labels,
        )  # fmt: skip
        end = int(starts[-1])
        if self._dump.is_partial:  # what nothing refers to may be held by the part that is missing
            is_orphan = np.ones(nodes, bool)
            is_orphan[targets[:end]] = False
            orphans = np.flatnonzero(is_orphan | (self._kinds[:-1] == scan.CLASS_KIND))
            targets[end : end + len(orphans)] = orphans
            starts[-1] = end = end + len(orphans)
        labels = labels[:end]
        of_root = labels[starts[-2] :]
        of_root[:] = ~np.arange(len(of_root))
        return starts, targets[:end], labels

    def _nodes_of(self, wanted: Any) -> Array:
        wanted = np.array(wanted, np.int64)
        found = self._ids.searchsorted(wanted).clip(max=len(self._ids) - 1)
        return np.where((self._ids[found] == wanted) & (wanted != 0), found, -1)

    def _roots(self) -> dict[int, str]:
        """Classes first, so that of two equally short paths the more telling is found."""
        records = self._dump.records
        nodes = self._nodes_of(records.numbers(records.root_offsets + 1, records.width))
        tags = records.data[records.root_offsets]
        kinds: dict[int, str] = {}
        for tag, (name, _, _) in scan.ROOTS.items():
            for node in nodes[(tags == tag) & (nodes >= 0)].tolist():
                kinds.setdefault(node, name)
        return kinds

    def _strong_fields(self, each: Class) -> list[tuple[str, int]]:
        return [
            (name, offset)
            for level, name, code, offset in self._dump.classes.layout(each)
            if code == scan.REFERENCE and (level.name, name) not in _NOT_STRONG
        ]
