"""The references of an HPROF dump."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.formats.hprof import python_classes, scan, search, tags
from ddms_server.heap.formats.hprof.classes import Class
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.offsets import BODY_AT, BODY_SIZE_AT, LENGTH_AT
from ddms_server.heap.index.building.id_search import IdSearch, node_of
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.routes import field_hash
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import lean, u4
from ddms_server.model.errors import UnreadableDump

MAX_EDGES = 2**31 - 1


class Links:
    """`offsets` and `kinds` are by node."""

    def __init__(self, dump: HprofDump, offsets: Array, kinds: Array, ids: IdSearch) -> None:
        self._dump, self._offsets, self._kinds, self._search = dump, offsets, kinds, ids
        records, classes = dump.records, dump.classes
        self._class_nodes = self.nodes_of([each.id if each.is_dumped else 0 for each in classes])
        pairs = zip(self._class_nodes.tolist(), classes, strict=True)
        self.class_objects = {n: c for n, c in pairs if n >= 0 and kinds[n] == tags.CLASS_KIND}
        self.root_tags = self._roots()
        # An instance keeps its class alive, which matters only if the class is no root itself.
        self._class_nodes[np.isin(self._class_nodes, list(self.root_tags))] = -1

        self._counts = records.objects_by_kind
        used = zip(classes, self._counts, strict=True)
        self._fields = [self._references(each, weak=False) if count else [] for each, count in used]
        held = [
            (node, name, target)
            for node in sorted(self.class_objects)
            for name, target in self.class_objects[node].references()
        ]
        found = zip(held, self.nodes_of([target for *_, target in held]).tolist(), strict=True)
        self._given = [(node, name, target) for (node, name, _), target in found if target >= 0]
        root = len(offsets)
        self._given += [(root, tags.ROOTS[tag][0], node) for node, tag in self.root_tags.items()]

    @property
    def names(self) -> list[str]:
        fields = [name for each in self._fields for name, _ in each]
        return [*fields, "<class>", *(name for _, name, _ in self._given)]

    def edges(self, room: Workspace, *, exactly_named: bool) -> tuple[Array, Array, Array]:
        """The graph's `starts`, `targets` and `field_hashes`.

        If `exactly_named`, the last has an index into `names`, or the complement of an element's.
        """
        records, nodes = self._dump.records, len(self._offsets)
        field_counts = np.array(list(map(len, self._fields)), np.int64)
        # An upper bound, whose unused pages are never touched. The file's size caps a false one.
        slots = self._counts @ field_counts + records.lengths[:, tags.FIRST_CLASS :].sum()
        slots += records.lengths[:, tags.UNKNOWN_KIND].sum()
        most = min(slots, len(records.data) // records.width) + len(self._given)
        most += self._counts[self._class_nodes >= 0].sum()
        if self._dump.is_partial:  # the root may then refer to any node
            most += nodes
        if most > MAX_EDGES:
            raise UnreadableDump(f"the dump has too many references to analyse: over {MAX_EDGES:,}")
        starts, targets = room.zeros(nodes + 2, np.uint32), room.zeros(most)
        label_of_name = (
            np.arange(len(self.names), dtype=np.int32)
            if exactly_named
            else np.array(list(map(cache(field_hash), self.names)), np.uint16)
        )
        labels = room.zeros(most, label_of_name.dtype)
        given_nodes, given_targets = (
            np.array([each[place] for each in self._given], np.int64) for place in (0, 2)
        )
        field_offsets = np.array([offset for each in self._fields for _, offset in each], np.int64)
        field_starts = np.concatenate([[0], field_counts.cumsum()])

        def link(first: int, end: int, targets: Array, labels: Array) -> int:
            return _link_objects(
                records.data, self._offsets, self._kinds, records.width, self._search,
                field_starts, field_offsets, self._class_nodes, given_nodes, given_targets,
                first, end, int(given_nodes.searchsorted(first)), label_of_name, exactly_named,
                starts, targets, labels,
            )  # fmt: skip

        half = nodes // 2
        with ThreadPoolExecutor(1) as second_core:
            lower = second_core.submit(link, 0, half, targets, labels)
            upper_targets, upper_labels = room.zeros(most), room.zeros(most, labels.dtype)
            count = link(half, nodes + 1, upper_targets, upper_labels)
        starts[-1] = count
        starts[half:] += lower.result()
        end = int(starts[-1])
        targets[end - count : end] = upper_targets[:count]
        labels[end - count : end] = upper_labels[:count]
        del upper_targets, upper_labels
        if self._dump.is_partial:  # what nothing refers to may be held by the part that is missing
            is_orphan = room.full(nodes, True, bool)
            is_orphan[targets[:end]] = False
            orphans = np.flatnonzero(is_orphan | (self._kinds[:-1] == tags.CLASS_KIND))
            targets[end : end + len(orphans)] = orphans
            starts[-1] = end = end + len(orphans)
        labels = labels[:end]
        if exactly_named:
            of_root = labels[starts[-2] :]
            of_root[:] = ~np.arange(len(of_root))
        return starts, targets[:end], labels

    def weak_references(self) -> tuple[Array, Array]:
        """Their sources and their targets."""
        records, classes = self._dump.records, self._dump.classes
        fields = {
            kind: found
            for kind in np.flatnonzero(self._counts).tolist()
            if (found := self._references(classes[kind], weak=True))
        }
        has_any = np.isin(np.arange(len(classes)), list(fields))
        nodes = where(self._kinds[:-1], has_any.take)
        nodes = nodes[records.data[self._offsets[nodes]] == tags.INSTANCE]
        kinds, pairs = self._kinds[nodes], [np.zeros((2, 0), np.int64)]
        for kind, own in fields.items():
            sources = nodes[kinds == kind]
            offsets = self._offsets[sources].astype(np.int64)
            for _, offset in own:
                ids = search.field_values(records, offsets, offset, records.width)
                pairs.append(np.stack([sources, self.nodes_of(ids)]))
        sources, targets = np.concatenate(pairs, axis=1).astype(np.int32)
        return sources[targets >= 0], targets[targets >= 0]

    def nodes_of(self, wanted: Any) -> Array:
        """-1 for an id that is null or names nothing."""
        return nodes_with_ids(self._search.ids, np.array(wanted, np.int64))

    def _roots(self) -> dict[int, int]:
        """The tag of each, or of its most telling record.

        A dump by `jhsdb jmap` lists no class, though those of the boot loader never go.
        """
        records = self._dump.records
        nodes = self.nodes_of(records.numbers(records.root_offsets + 1, records.width))
        their_tags = records.data[records.root_offsets]
        found: dict[int, int] = {}
        if not records.tags[tags.CLASS_ROOT]:
            found = {
                n: tags.CLASS_ROOT for n, each in self.class_objects.items() if not each.loader
            }
        mortal = set[int]()
        if self._dump.layout.runtime == "python":
            listed = set(self._search.ids[nodes[nodes >= 0]].tolist())
            ids = python_classes.made_at_run_time(self._dump.classes, listed)
            mortal.update(self.nodes_of(ids).tolist())
        for tag in tags.ROOTS:
            for node in nodes[(their_tags == tag) & (nodes >= 0)].tolist():
                if tag != tags.CLASS_ROOT or node not in mortal:
                    found.setdefault(node, tag)
        return found

    def _references(self, each: Class, *, weak: bool) -> list[tuple[str, int]]:
        """The name and the offset of each such field."""
        return [
            (name, offset)
            for level, name, code, offset in self._dump.classes.layout(each)
            if code == tags.REFERENCE and ((level.name, name) in tags.WEAK_FIELDS) == weak
        ]


@lean
def _link_objects(
    data: Array, offsets: Array, kinds: Array, width: int, ids: IdSearch,
    field_starts: Array, field_offsets: Array, class_nodes: Array,
    given_nodes: Array, given_targets: Array, first_node: int, end_node: int, given: int,
    label_of_name: Array, numbers_elements: bool, starts: Array, targets: Array, labels: Array,
) -> int:  # fmt: skip
    """Fill in the strong references of a range of nodes, counting from 0, and return how many.

    Those of classes and of the root are given, in order, and `given` is the first in the range.
    The names are those of the fields, then of the link to a class, then of the given edges.
    """
    edge = 0
    for node in range(first_node, end_node):
        starts[node] = edge
        while given < len(given_nodes) and given_nodes[given] == node:
            labels[edge] = label_of_name[len(field_offsets) + 1 + given]
            targets[edge], edge, given = given_targets[given], edge + 1, given + 1
        if node == len(offsets):
            break
        at, kind = np.int64(offsets[node]), kinds[node]
        body, first, count, size = at + BODY_AT[width], -1, 0, 0
        if data[at] == tags.INSTANCE:
            first, size = field_starts[kind], u4(data, at + BODY_SIZE_AT[width])
            count = field_starts[kind + 1] - first
        elif data[at] == tags.OBJECT_ARRAY:
            count = u4(data, at + LENGTH_AT[width])
            size = count * width
        for index in range(count):
            offset = index * width if first < 0 else field_offsets[first + index]
            if offset + width <= size:
                target = node_of(ids, scan.id_at(data, body + offset, width))
                if target >= 0:
                    if first >= 0:
                        labels[edge] = label_of_name[first + index]
                    elif numbers_elements:
                        labels[edge] = ~index
                    targets[edge], edge = target, edge + 1
        if class_nodes[kind] >= 0:
            labels[edge] = label_of_name[len(field_offsets)]
            targets[edge], edge = class_nodes[kind], edge + 1
    return edge
