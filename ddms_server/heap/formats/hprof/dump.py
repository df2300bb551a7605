"""An HPROF dump after its counting pass."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.class_rows import ClassRows, rows_by_name
from ddms_server.heap.formats.hprof import scan, search, tags
from ddms_server.heap.formats.hprof.class_table import ClassTable
from ddms_server.heap.formats.hprof.classes import Classes
from ddms_server.heap.formats.hprof.layout import (
    PYTHON_HEAP,
    STACK_CHUNK,
    USUAL_ALIGNMENT,
    layout_of,
)
from ddms_server.heap.formats.hprof.overloads import undo_mapping
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.formats.mapped import release_class_records
from ddms_server.heap.formats.mapping import Mapping, look_minified
from ddms_server.heap.results import ClassRow, Histogram, is_much_unexplained
from ddms_server.model.advice import on_linux
from ddms_server.model.class_names import PYTHON_PARTS
from ddms_server.model.text import format_size
from protocol.redaction import read_hprof_mark

CLASS_OF_CLASSES = "java.lang.Class"
_STRINGS = ("java.lang.String", "builtins.str")


class HprofDump:
    def __init__(self, data: Array, mapping: Mapping, which: int) -> None:
        self.records, self._mapping = Records(data, which), mapping
        self.table = ClassTable(self.records)
        if mapping:
            undo_mapping(self.records, self.table, mapping)
        self.layout = layout_of(self.records, self.table)
        self.sizing = self.layout.sizing(self.table)
        # HotSpot keeps a class's statics in its `Class` object, and dumps a few of those as
        # instances. Python's statics only name what a dict holds, and that is counted already.
        is_jvm = self.layout.runtime == "jvm"
        self._counts_statics = is_jvm and self._has_instances(CLASS_OF_CLASSES)
        self._damage = [*self.records.damage, *self.table.damage]
        self.is_partial = bool(self._damage) or not self.records.has_end
        self.mark = read_hprof_mark(data.data)
        release_class_records(data, len(self.table))

    @cached_property
    def classes(self) -> Classes:
        """An object for each class, which takes far more time and memory than `table`."""
        return Classes(self.records, self.table)

    @cached_property
    def is_redacted(self) -> bool:
        """Whether it has the mark; or, as a release without marks left it, only blank strings."""
        if self.mark:
            return True
        has_strings = any(map(self._has_instances, _STRINGS))
        return has_strings and search.are_texts_blank(self.records)

    def histogram(self) -> Histogram:
        records, sizes = self.records, self._sizes()
        rows = self._rows(sizes.sum(axis=0))
        total_bytes = int(rows.column("shallow_bytes").sum())
        by_tag = records.tags.tolist()
        by_heap = dict.fromkeys(scan.HEAPS, 0)
        by_heap.update(zip(scan.HEAPS, sizes.sum(axis=1).tolist(), strict=False))
        process_bytes = self._python_figure("process_bytes")
        result = Histogram(
            runtime=self.layout.runtime,
            partial=self.is_partial,
            dumps_in_file=records.dumps_in_file,
            counts={
                "classes": by_tag[tags.CLASS],
                "instances": by_tag[tags.INSTANCE],
                "object_arrays": by_tag[tags.OBJECT_ARRAY],
                "primitive_arrays": by_tag[tags.PRIMITIVE_ARRAY] + by_tag[tags.EMPTY_ARRAY],
            },
            total_bytes=total_bytes,
            heaps=by_heap if self.layout.runtime == "android" else {},
            classes=rows,
            redacted=self.is_redacted,
            notes=list(self._notes()),
            process_bytes=process_bytes,
            unexplained_bytes=process_bytes and max(process_bytes - total_bytes, 0),
            omitted_bytes=self._python_figure("omitted_bytes") or 0,
            omitted_garbage_bytes=self._python_figure("garbage_bytes") or 0,
            peak_bytes=self._python_figure("peak_bytes"),
            part_titles=dict(PYTHON_PARTS) if self.layout.runtime == "python" else {},
        )
        if result.omitted_bytes:
            result.notes.append(
                f"To fit the dump in 4 GiB, {format_size(result.omitted_bytes)} of raw data was "
                "left out. All large buffers and arrays read smaller than they are, by one factor."
            )
        elif result.suspicious_bytes and not self.is_partial:
            result.notes.append(
                f"{format_size(result.suspicious_bytes)} of the process's "
                f"{format_size(process_bytes or 0)} is in no Python object. A C library may hold "
                f"it{on_linux(', which `ddms native` would show')}. Or the allocator has kept what "
                "was freed: a dump at exit lacks the locals of `main`, and one during the run has "
                "them."
            )
        peak = result.peak_bytes or 0
        if process_bytes and is_much_unexplained(peak - process_bytes, peak):
            result.notes.append(
                f"The process had {format_size(peak)} at its peak, and {format_size(process_bytes)}"
                " at this dump, which lacks what was freed between, such as the locals of a "
                "function that has returned. `ddms analyze --max-peak` checks the peak, and "
                "`ddms serve --dump-above SIZE` takes a dump on the way up."
            )
        return result

    @cached_property
    def stack_chunks(self) -> tuple[Array, Array]:
        """The offset and the size of each object that holds a virtual thread's stack."""
        records, table = self.records, self.table
        if (chunk := table.kind_named(STACK_CHUNK)) and records.objects_by_kind[chunk]:
            is_size = table.is_named(table.fields, "size") & (table.fields.codes == tags.INT)
            for offset in table.slots(np.array([chunk]), is_size).offsets.tolist():
                offsets = search.instances_of(records, [table.ids[chunk]])
                words = search.field_values(records, offsets, offset, 4)
                return offsets, self.layout.stack_chunk_sizes(int(self.sizing[chunk, 0]), words)
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    def class_object_sizes(self) -> Array:
        """Return the size of each kind's class object.

        It is 0 unless the histogram has a row to count it in, so that both add up alike.
        """
        return self.layout.statics_sizes(self.table) * self._counts_statics

    def _rows(self, sizes: Array) -> ClassRows[ClassRow]:
        """Return a row for each name that has objects, given the bytes of each kind."""
        counts = self.records.objects_by_kind.copy()
        counts[tags.CLASS_KIND] = 0
        if self._counts_statics:
            sizes[self.table.kind_named(CLASS_OF_CLASSES)] += self.class_object_sizes().sum()
        return rows_by_name(self.table.names, self.table.namesakes, counts=counts, sizes=sizes)

    def _has_instances(self, class_name: str) -> bool:
        kind = self.table.kind_named(class_name)
        return kind is not None and bool(self.records.objects_by_kind[kind])

    def _python_figure(self, name: str) -> int | None:
        facts = self.table.statics_of(self.table.kind_named(PYTHON_HEAP))
        code, value = facts.get(name, (0, 0))
        return value if code == tags.LONG and value > 0 else None

    def _sizes(self) -> Array:
        """The bytes of the objects of each heap and kind."""
        records, sizes = self.records, np.zeros(self.records.counts.shape, np.int64)
        if self.layout.alignment == USUAL_ALIGNMENT:
            fixed, _, alignment = self.sizing.T
            np.multiply(records.counts, fixed + -fixed % alignment, out=sizes)
            sizes[:, records.array_kinds] = self._array_sizes()
        else:  # only on HotSpot, which has one heap
            table = records.kind_table
            scan.measure_kinds(
                records.data, records.segments, records.width, table, self.sizing, sizes[0]
            )
        if len(chunk_sizes := self.stack_chunks[1]):
            kind = self.table.kind_named(STACK_CHUNK)
            sizes[:, kind] = 0
            sizes[0, kind] = chunk_sizes.sum()
        return sizes

    def _array_sizes(self) -> Array:
        """Return the bytes of each heap's `array_kinds`, whose padding depends on each length."""
        records = self.records
        fixed, element, alignment = self.sizing[records.array_kinds].T
        padding = -(fixed[:, None] + element[:, None] * np.arange(8)) % alignment[:, None]
        beside_elements = records.remainders * (fixed[:, None] + padding)
        return np.asarray(beside_elements.sum(axis=2) + records.lengths * element)

    def _notes(self) -> Iterator[str]:
        yield from self._damage
        yield from self.records.notes
        if unknown := self.records.objects_by_kind[tags.UNKNOWN_KIND]:
            yield f"Objects of an unknown class, whose fields are not followed: {unknown:,}."
        may_be_minified = self.layout.runtime != "python" and not self._mapping
        kinds = self.table.one_of_each_name()
        if may_be_minified and look_minified([self.table.names[kind] for kind in kinds.data]):
            yield (
                "Class names look minified. Give the build's mapping.txt with --mapping: without "
                "it, leaks of renamed classes such as Fragment cannot be found."
            )
