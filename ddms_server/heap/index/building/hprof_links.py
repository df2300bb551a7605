"""The references of an HPROF dump.

As in Eclipse MAT, they are fields, elements, statics, an object's class, and a class's superclass
and loader.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from ddms_server.heap.arrays import SLAB, Array, slabs, spans, where
from ddms_server.heap.formats.hprof import python_classes, scan, search, tags
from ddms_server.heap.formats.hprof.class_table import Slots
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.offsets import BODY_AT, BODY_SIZE_AT, LENGTH_AT
from ddms_server.heap.grouping import first_indexes, owners_of, starts_of
from ddms_server.heap.index.building.id_search import IdSearch, find_nodes
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.index.routes import field_hash
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import kernel, u4
from ddms_server.model.errors import UnreadableDump

MAX_EDGES = 2**31 - 1
_USUAL_REFERENCES = 4 * SLAB  # in a slab of nodes; only a large array needs room for more
_FULL = -1

# The names of the edges that are no field or static. Those of the roots follow.
_OTHER_NAMES = ("<class>", "<superclass>", "<loader>")


class _Scratch:
    """Room for the references of a slab of nodes."""

    def __init__(self, room: Workspace, label_type: DTypeLike) -> None:
        self._room, self._label_type = room, label_type
        self.resize(_USUAL_REFERENCES)

    def resize(self, length: int) -> None:
        self.ids = self._room.zeros(length, np.int64)
        self.targets = self._room.zeros(length)
        self.labels = self._room.zeros(length, self._label_type)


class Links:
    """`offsets` and `kinds` are by node.

    `class_objects` has the node of each kind's class, or -1. `root_tags` is by `root_nodes`.
    """

    def __init__(self, dump: HprofDump, offsets: Array, kinds: Array, ids: IdSearch) -> None:
        self._dump, self._offsets, self._kinds, self._search = dump, offsets, kinds, ids
        table, self._counts = dump.table, dump.records.objects_by_kind
        self._class_nodes = self.nodes_of(table.ids * table.is_dumped)
        is_class = (self._class_nodes >= 0) & (kinds[self._class_nodes] == tags.CLASS_KIND)
        self.class_objects = np.where(is_class, self._class_nodes, -1).astype(np.int32)
        self.root_nodes, self.root_tags = self._roots()
        # An instance keeps its class alive, which matters only if the class is no root itself.
        self._class_nodes[np.isin(self._class_nodes, self.root_nodes)] = -1

        self._is_weak = self._weak_fields()
        self._fields = self._references(~self._is_weak)
        root_names = [name for name, _, _ in tags.ROOTS.values()]
        self._vocabulary = [*table.member_names, *_OTHER_NAMES, *root_names]
        self._given_nodes, given_names, self._given_targets = self._given_edges()
        field_names = table.fields.names[self._fields.rows]
        to_class = np.int32(len(table.member_names))
        self._names = np.concatenate([field_names, [to_class], given_names])

    @property
    def names(self) -> list[str]:
        """Those of the fields, then of the link to a class, then of the given edges."""
        return [self._vocabulary[number] for number in self._names.tolist()]

    def edges(self, room: Workspace, *, exactly_named: bool) -> tuple[Array, Array, Array]:
        """The graph's `starts`, `targets` and `field_hashes`.

        If `exactly_named`, the last has an index into `names`, or the complement of an element's.
        """
        records, nodes = self._dump.records, len(self._offsets)
        field_counts = np.bincount(self._fields.kinds, minlength=len(self._counts))
        # An upper bound, whose unused pages are never touched. The file's size caps a false one.
        is_of_objects = ~np.isin(records.array_kinds, list(tags.PRIMITIVES))
        slots = self._counts @ field_counts + records.lengths[:, is_of_objects].sum()
        most = min(slots, len(records.data) // records.width) + len(self._given_nodes)
        most += self._counts[self._class_nodes >= 0].sum()
        if self._dump.is_partial:  # the root may then refer to any node
            most += nodes
        if most > MAX_EDGES:
            raise UnreadableDump(f"the dump has too many references to analyse: over {MAX_EDGES:,}")
        starts = room.zeros(nodes + 2, np.uint32, in_order=True)
        targets = room.zeros(most, in_order=True)
        label_of_name = (
            np.arange(len(self._names), dtype=np.int32)
            if exactly_named
            else np.array(list(map(field_hash, self._vocabulary)), np.uint16)[self._names]
        )
        labels = room.zeros(most, label_of_name.dtype, in_order=True)
        field_starts, field_offsets = starts_of(field_counts), self._fields.offsets.astype(np.int64)
        given_ids = self._search.ids[self._given_targets]
        class_ids = np.where(self._class_nodes >= 0, self._search.ids[self._class_nodes], 0)

        def list_references(slab: slice, scratch: _Scratch) -> int:
            first_given = int(self._given_nodes.searchsorted(np.int32(slab.start)))
            return _list_references(
                records.data, self._offsets, self._kinds, records.width,
                field_starts, field_offsets, class_ids, self._given_nodes, given_ids,
                slab.start, first_given, label_of_name, exactly_named,
                starts[:-1][slab], scratch.ids, scratch.labels,
            )  # fmt: skip

        def link(slab: slice, scratch: _Scratch) -> tuple[Array, Array]:
            """Return the targets and the labels of a slab of nodes. Its `starts` count from 0."""
            while (count := list_references(slab, scratch)) == _FULL:
                scratch.resize(2 * len(scratch.ids))
            own_targets, own_labels = scratch.targets[:count], scratch.labels[:count]
            find_nodes(self._search, scratch.ids[:count], own_targets)
            if not len(dangling := np.flatnonzero(own_targets < 0)):
                return own_targets, own_labels
            starts[:-1][slab] -= dangling.searchsorted(starts[:-1][slab]).astype(np.uint32)
            return np.delete(own_targets, dangling), np.delete(own_labels, dangling)

        end, all_slabs = 0, list(slabs(nodes + 1))
        scratches = [_Scratch(room, labels.dtype) for _ in range(2)]
        with ThreadPoolExecutor(2) as cores:
            for first in range(0, len(all_slabs), 2):
                pair = all_slabs[first : first + 2]
                for slab, linked in zip(pair, cores.map(link, pair, scratches), strict=True):
                    starts[:-1][slab] += end
                    own = slice(end, end := end + len(linked[0]))
                    targets[own], labels[own] = linked
        starts[-1] = end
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
        """Return their sources and their targets, by kind and then by field."""
        records, fields = self._dump.records, self._references(self._is_weak)
        field_counts = np.bincount(fields.kinds, minlength=len(self._counts))
        nodes = where(self._kinds[:-1], (field_counts > 0).take)
        nodes = nodes[records.data[self._offsets[nodes]] == tags.INSTANCE]
        owners, slots = spans(starts_of(field_counts), self._kinds[nodes].astype(np.int64))
        in_order = slots.argsort(kind="stable")
        sources, offsets = nodes[owners[in_order]], fields.offsets[slots[in_order]]
        instances = self._offsets[sources].astype(np.int64)
        targets = self.nodes_of(search.field_values(records, instances, offsets, records.width))
        return sources[targets >= 0].astype(np.int32), targets[targets >= 0].astype(np.int32)

    def nodes_of(self, wanted: Array) -> Array:
        """Return the node with each id; -1 for an id that is null or names nothing."""
        return nodes_with_ids(self._search.ids, wanted)

    def _roots(self) -> tuple[Array, Array]:
        """Return each root once, and the tag of its most telling record.

        A dump by `jhsdb jmap` lists no class, though those of the boot loader never go.
        """
        records, table = self._dump.records, self._dump.table
        ids = records.numbers(records.root_offsets + 1, records.width)
        nodes, their_tags = self.nodes_of(ids), records.data[records.root_offsets]
        is_root = nodes >= 0
        if self._dump.layout.runtime == "python":
            mortal = python_classes.made_at_run_time(table, ids[is_root])
            is_root &= (their_tags != tags.CLASS_ROOT) | ~np.isin(ids, mortal)
        by_tag = {tag: nodes[is_root & (their_tags == tag)] for tag in tags.ROOTS}
        if not records.tags[tags.CLASS_ROOT]:
            of_boot_loader = self.class_objects[table.loader_ids == 0]
            by_tag[tags.CLASS_ROOT] = of_boot_loader[of_boot_loader >= 0]
        for kind in table.namesakes.named(tags.CLASS_VALUE_MAP):
            by_tag[tags.CLASS_VALUES] = where(self._kinds[:-1], partial(np.equal, kind))
        nodes = np.concatenate(list(by_tag.values())).astype(np.int32)
        their_tags = np.repeat(np.array(list(by_tag), np.int32), list(map(len, by_tag.values())))
        firsts = np.sort(first_indexes(nodes))
        return nodes[firsts], their_tags[firsts]

    def _weak_fields(self) -> Array:
        """Return a mask of the table's fields that keep nothing alive."""
        table = self._dump.table
        is_weak = np.zeros(len(table.fields.names), bool)
        for declarer, name in tags.WEAK_FIELDS:
            if kinds := table.namesakes.named(declarer):
                is_of_declarer = np.isin(owners_of(table.fields.starts), kinds)
                is_weak |= is_of_declarer & table.is_named(table.fields, name)
        return is_weak

    def _references(self, is_meant: Array) -> Slots:
        """Return those of the table's fields that are references, in each kind with objects."""
        table = self._dump.table
        is_reference = table.fields.codes == tags.REFERENCE
        return table.slots(np.flatnonzero(self._counts), is_meant & is_reference)

    def _given_edges(self) -> Array:
        """Return the source, the name's number and the target of the edges of classes and root."""
        table, every_kind = self._dump.table, np.arange(len(self.class_objects))
        number_of = {name: len(table.member_names) + n for n, name in enumerate(_OTHER_NAMES)}
        superclass_ids = table.ids[table.superclasses] * (table.superclasses >= 0)
        name_of_tag = np.zeros(256, np.int32)
        name_of_tag[list(tags.ROOTS)] = np.arange(-len(tags.ROOTS), 0) + len(self._vocabulary)
        groups = [
            self._edges_of_classes(*table.static_references()),
            self._edges_of_classes(every_kind, number_of["<superclass>"], superclass_ids),
            self._edges_of_classes(every_kind, number_of["<loader>"], table.loader_ids),
            _edge_rows(len(self._offsets), name_of_tag[self.root_tags], self.root_nodes),
        ]
        edges = np.concatenate(groups, axis=1)
        del groups
        order = edges[0].argsort(kind="stable")
        for row in edges:  # one at a time, to need less memory
            row[:] = row[order]
        return edges

    def _edges_of_classes(self, kinds: Array, names: Array | int, ids: Array) -> Array:
        edges = _edge_rows(self.class_objects[kinds], names, self.nodes_of(ids))
        return np.asarray(edges[:, (edges >= 0).all(axis=0)])


def _edge_rows(sources: Array | int, names: Array | int, targets: Array) -> Array:
    return np.array(np.broadcast_arrays(sources, names, targets), np.int32)


@kernel
def _list_references(
    data: Array, offsets: Array, kinds: Array, width: int,
    field_starts: Array, field_offsets: Array, class_ids: Array,
    given_nodes: Array, given_ids: Array, first_node: int, given: int,
    label_of_name: Array, numbers_elements: bool, starts: Array, ids: Array, labels: Array,
) -> int:  # fmt: skip
    """List the ids that a range of nodes refer to strongly. Return how many, or `_FULL`.

    Those of classes and of the root are given, in order, and `given` is the first in the range.
    The names are those of the fields, then of the link to a class, then of the given edges.
    """
    edge = 0
    for node in range(first_node, first_node + len(starts)):
        starts[node - first_node] = edge
        while given < len(given_nodes) and given_nodes[given] == node:
            if edge == len(ids):
                return _FULL
            labels[edge] = label_of_name[len(field_offsets) + 1 + given]
            ids[edge], edge, given = given_ids[given], edge + 1, given + 1
        if node == len(offsets):
            break
        at, kind = offsets[node], kinds[node]
        body, first, count, size = at + BODY_AT[width], -1, 0, 0
        if data[at] == tags.INSTANCE:
            first, size = field_starts[kind], u4(data, at + BODY_SIZE_AT[width])
            count = field_starts[kind + 1] - first
        elif data[at] == tags.OBJECT_ARRAY:
            count = u4(data, at + LENGTH_AT[width])
            size = count * width
        if edge + count >= len(ids):
            return _FULL
        for index in range(count):
            offset = index * width if first < 0 else field_offsets[first + index]
            wanted = scan.id_at(data, body + offset, width) if offset + width <= size else 0
            if wanted:
                if first >= 0:
                    labels[edge] = label_of_name[first + index]
                else:
                    labels[edge] = ~index if numbers_elements else 0
                ids[edge], edge = wanted, edge + 1
        if class_ids[kind]:
            labels[edge] = label_of_name[len(field_offsets)]
            ids[edge], edge = class_ids[kind], edge + 1
    return edge
