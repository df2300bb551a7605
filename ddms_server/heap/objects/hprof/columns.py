"""The objects of an HPROF dump as columns."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from ddms_server.heap.arrays import Array, slabs
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.offsets import BODY_AT, BODY_SIZE_AT, ELEMENTS_AT, LENGTH_AT
from ddms_server.heap.index.graph import nodes_with_ids
from ddms_server.heap.objects.columns import (
    LONGEST_STRING,
    Column,
    Columns,
    References,
    text_column,
)
from ddms_server.heap.objects.hprof.classes import Slot
from ddms_server.heap.objects.hprof.objects import BOXED_FLAG, HprofObjects, character
from ddms_server.heap.objects.interface import Ref

_ROWS_IN_CACHE = 4096  # their records stay in the CPU's cache while each byte is gathered
_HIDDEN = ("shadow$_", "<padding", "<value ", "<digits>")

# Where a field is in the objects of each kind: their rows, and the slot.
_Places = list[tuple[Array | slice, Slot]]


class HprofColumns(Columns):
    plain_classes: tuple[str, ...]  # of numbers, flags and nulls
    word_classes: tuple[str, ...]  # of enum constants and characters

    def __init__(self, objects: HprofObjects) -> None:
        super().__init__(objects)
        [self._string_class] = objects.string_classes
        self._hprof = objects
        self._data, self._width = objects.index.dump.data, objects.tables.width

    def fields(self, nodes: Array, kinds: list[int]) -> dict[str, Callable[[], Column]]:
        classes, offsets = self._hprof.classes, self._hprof.tables.offsets[nodes].astype(np.int64)
        if kinds and classes.names[kinds[0]].endswith("[]"):
            return {"length": partial(self._lengths, kinds[0], offsets)}
        places = defaultdict[str, _Places](list)
        for kind in kinds:
            rows = np.flatnonzero(self._graph.kinds[nodes] == kind) if kinds[1:] else slice(None)
            for name, slot in zip(classes.unique_names(kind), classes.slots(kind), strict=True):
                if not name.startswith(_HIDDEN):
                    places[name].append((rows, slot))
        lengths = cache(partial(self._record_lengths, offsets))
        found = {name: partial(self._field, offsets, lengths, own) for name, own in places.items()}
        if kinds and classes.names[kinds[0]] == BOXED_FLAG and self._hprof.is_redacted:
            return {"value": lambda: Column(np.zeros(len(nodes), bool), np.zeros(len(nodes), bool))}
        return {**found}

    def numbers(self, nodes: Array, declarer: str, name: str) -> Array:
        """Return one whole-number or reference field of instances, or 0 for those that lack it."""
        found, kinds = np.zeros(len(nodes), np.int64), self._graph.kinds[nodes]
        offsets = self._hprof.tables.offsets[nodes].astype(np.int64)
        for kind in np.unique(kinds).tolist():
            slot = self._hprof.classes.slots_by_name(kind).get(f"{declarer}#{name}")
            if slot and slot.code in (tags.REFERENCE, tags.BYTE, tags.INT, tags.LONG):
                own = offsets[kinds == kind]
                column = self._field(own, partial(self._record_lengths, own), [(slice(None), slot)])
                assert column.is_known is not None
                found[kinds == kind] = column.values.astype(np.int64) * column.is_known
        return found

    def references(self) -> References:
        from ddms_server.heap.formats.hprof.dump import HprofDump
        from ddms_server.heap.index.building.hprof_graph import edge_labels

        dump, graph, objects = self._hprof.index.dump, self._graph, self._hprof
        assert isinstance(dump.records, HprofDump)
        labels, names = edge_labels(dump.records, graph, objects.tables, dump.workspace())
        dump.drop_records()
        counts = np.diff(graph.starts[: graph.root + 1])
        strong = int(graph.starts[graph.root])
        pairs = zip(graph.loose_sources.tolist(), graph.loose_targets.tolist(), strict=True)
        is_zombie = [objects.field(Ref(s), "referent") != target for s, target in pairs]
        return References(
            np.concatenate(
                [np.repeat(np.arange(graph.root, dtype=np.int32), counts), graph.loose_sources]
            ),
            np.concatenate([graph.targets[:strong], graph.loose_targets]),
            np.concatenate([labels[:strong], np.array(is_zombie, np.int32) + len(names)]),
            np.repeat([False, True], [strong, len(is_zombie)]),
            [*names, "referent", "zombie"],
        )

    def string_nodes(self) -> Array:
        return self._graph.nodes_of(self._hprof.classes.named(self._string_class))

    def scalar_nodes(self) -> Array:
        return self._instances(self.plain_classes + self.word_classes)

    def word_nodes(self) -> Array:
        return self._instances(self.word_classes)

    def _instances(self, class_names: tuple[str, ...]) -> Array:
        named = [kind for name in class_names for kind in self._hprof.classes.named(name)]
        return self._graph.nodes_of(self._hprof.with_subclasses(named, ""))

    def collection_nodes(self) -> Array:
        kinds = range(len(self._graph.kind_names))
        return self._graph.nodes_of(list(filter(self._hprof.is_collection, kinds)))

    def strings(self, nodes: Array) -> Column:
        """Return the strings' texts, as `texts` would, but several times as fast."""
        if self._hprof.is_redacted:
            return text_column([None] * len(nodes))
        return text_column(text for slab in slabs(len(nodes)) for text in self._texts(nodes[slab]))

    def _lengths(self, kind: int, offsets: Array) -> Column:
        lengths = self.array_lengths(offsets)
        return Column(lengths, ~self._hprof.is_rounded(kind, lengths))

    def _texts(self, nodes: Array) -> Iterator[str | None]:
        fields = self.fields(nodes, self._hprof.classes.named(self._string_class))
        data = self._data.data

        def numbers(name: str, otherwise: int) -> Array:
            return (
                fields[name]().values.astype(np.int64)
                if name in fields
                else np.full(len(nodes), otherwise)
            )

        arrays = nodes_with_ids(self._graph.ids, numbers("value", 0))
        at, kinds = self._hprof.tables.offsets[arrays].astype(np.int64), self._graph.kinds[arrays]
        is_text = (arrays >= 0) & (self._data[at] == tags.PRIMITIVE_ARRAY)
        is_text &= (kinds == tags.CHAR) | (kinds == tags.BYTE)
        # 0 is Latin-1, 1 is UTF-16 in bytes, and 2 is UTF-16 in a char[].
        encodings = np.where(kinds == tags.CHAR, 2, numbers("coder", 0) != 0)
        unit, first = np.where(encodings, 2, 1), at + int(ELEMENTS_AT[self._width])
        last = first + self.array_lengths(at) * tags.VALUE_SIZES[kinds * is_text]
        starts = first + numbers("offset", 0).clip(0) * unit
        ends = np.minimum(starts + numbers("count", LONGEST_STRING).clip(0) * unit, last)
        self._hprof.index.dump.inputs.check()  # a rewritten file's lengths could fill the memory
        names = ("latin-1", "utf-16-le", "utf-16-be")
        for known, start, end, encoding in zip(
            *(c.tolist() for c in (is_text, starts, ends, encodings)), strict=True
        ):
            yield str(data[start:end], names[encoding], "replace") if known else None

    def _field(self, offsets: Array, lengths: Callable[[], Array], places: _Places) -> Column:
        """Return a field's column. It is unknown where another loader gives it another type."""
        code, stored = places[0][1].code, np.dtype(places[0][1].form.format.removeprefix(">"))
        values, is_known = np.zeros(len(offsets), stored), np.zeros(len(offsets), bool)
        for rows, slot in places:
            if slot.code == code:
                values[rows] = self._read(
                    offsets[rows], int(BODY_AT[self._width]) + slot.offset, stored
                )
                is_known[rows] = lengths()[rows] >= slot.offset + stored.itemsize
        if code == tags.REFERENCE:
            return Column(values.astype(np.uint64), is_known & (values != 0))
        if self._hprof.is_redacted and code != tags.BOOLEAN:
            is_known &= values != 0
        if code == tags.CHAR:
            return text_column(map(character, values.tolist()))._replace(is_known=is_known)
        return Column(values, is_known)

    def _record_lengths(self, offsets: Array) -> Array:
        """Return the bytes of each instance's fields, which damage may have made too few."""
        lengths = self._read(offsets, int(BODY_SIZE_AT[self._width]), np.dtype(np.uint32))
        return np.asarray(lengths * (self._data.take(offsets) == tags.INSTANCE))

    def array_lengths(self, offsets: Array) -> Array:
        return self._read(offsets, int(LENGTH_AT[self._width]), np.dtype(np.uint32)).astype(
            np.int64
        )

    def _read(self, offsets: Array, further: int, wanted: np.dtype[np.generic]) -> Array:
        """Return the big-endian value `further` after each offset; beyond the file, nonsense."""
        found = np.empty((len(offsets), wanted.itemsize), np.uint8)
        # A byte at a time, since NumPy is slow to gather what is not aligned.
        for start in range(0, len(offsets), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            for byte in range(wanted.itemsize):
                found[rows, byte] = self._data.take(offsets[rows] + (further + byte), mode="clip")
        return found.view(wanted.newbyteorder(">")).ravel().astype(wanted)
