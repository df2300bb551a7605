"""An HPROF dump after its counting pass."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import scan, search, tags
from ddms_server.heap.formats.hprof.classes import Class, Classes
from ddms_server.heap.formats.hprof.layout import (
    PYTHON_HEAP,
    STACK_CHUNK,
    USUAL_ALIGNMENT,
    layout_of,
)
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.formats.mapping import Mapping, look_minified
from ddms_server.heap.results import ClassRow, Histogram, is_much_unexplained
from ddms_server.model.class_names import PYTHON_PARTS
from ddms_server.model.text import format_size
from protocol.redaction import read_hprof_mark

CLASS_OF_CLASSES = "java.lang.Class"
_STRINGS = ("java.lang.String", "builtins.str")


class HprofDump:
    def __init__(self, data: Array, mapping: Mapping, which: int) -> None:
        self.records, self._mapping = Records(data, which), mapping
        self.classes = Classes(self.records, mapping)
        self.layout = layout_of(self.records, self.classes)
        self.sizing = self.layout.sizing(self.classes)
        # HotSpot keeps a class's statics in its `Class` object, and dumps a few of those as
        # instances. Python's statics only name what a dict holds, and that is counted already.
        mirror = self.classes.by_name.get(CLASS_OF_CLASSES)
        self._counts_statics = self.layout.runtime == "jvm" and self._has_instances(mirror)
        self._damage = [*self.records.damage, *self.classes.damage()]
        self.is_partial = bool(self._damage) or not self.records.has_end
        self.mark = read_hprof_mark(data.data)

    @cached_property
    def is_redacted(self) -> bool:
        """Whether it has the mark; or, as a release without marks left it, only blank strings."""
        if self.mark:
            return True
        has_strings = any(self._has_instances(self.classes.by_name.get(n)) for n in _STRINGS)
        return has_strings and search.are_texts_blank(self.records)

    def histogram(self) -> Histogram:
        records = self.records
        instances, sizes = records.counts.sum(axis=2), self._sizes()
        counts, shallow = Counter[str](), Counter[str]()
        for kind in np.flatnonzero(instances.sum(axis=0)).tolist():
            if kind != tags.CLASS_KIND:
                counts[self.classes[kind].name] += int(instances[:, kind].sum())
                shallow[self.classes[kind].name] += int(sizes[:, kind].sum())
        if self._counts_statics:
            shallow[CLASS_OF_CLASSES] += sum(map(self.class_object_size, self.classes))
        by_tag = records.tags.tolist()
        by_heap = dict(zip(scan.HEAPS, sizes.sum(axis=1).tolist(), strict=True))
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
            total_bytes=shallow.total(),
            heaps=by_heap if self.layout.runtime == "android" else {},
            classes=[ClassRow(name, counts[name], size) for name, size in shallow.most_common()],
            redacted=self.is_redacted,
            notes=list(self._notes()),
            process_bytes=process_bytes,
            unexplained_bytes=process_bytes and max(process_bytes - shallow.total(), 0),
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
                "it, which `ddms native` would show. Or the allocator has kept what was freed: a "
                "dump at exit lacks the locals of `main`, and one during the run has them."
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
        records, chunk = self.records, self.classes.by_name.get(STACK_CHUNK)
        if chunk and self._has_instances(chunk):
            for _, name, code, offset in self.classes.layout(chunk):
                if name == "size" and code == tags.INT:
                    offsets = search.instances_of(records, [chunk.id])
                    words = search.field_values(records, offsets, offset, 4)
                    return offsets, self.layout.stack_chunk_sizes(chunk, words)
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    def class_object_size(self, each: Class) -> int:
        """It is 0 unless the histogram has a row to count it in, so that both add up alike."""
        return self.layout.statics_size(each) if self._counts_statics else 0

    def _has_instances(self, each: Class | None) -> bool:
        return each is not None and bool(self.records.objects_by_kind[self.classes.index(each)])

    def _python_figure(self, name: str) -> int | None:
        facts = self.classes.by_name.get(PYTHON_HEAP)
        code, value = facts.statics.get(name, (0, 0)) if facts else (0, 0)
        return value if code == tags.LONG and value > 0 else None

    def _sizes(self) -> Array:
        """The bytes of the objects of each heap and kind."""
        records, sizes = self.records, np.zeros_like(self.records.lengths)
        if self.layout.alignment == USUAL_ALIGNMENT:
            fixed, element, alignment = self.sizing.T
            padding = -(fixed[:, None] + element[:, None] * np.arange(8)) % alignment[:, None]
            sizes += records.counts.sum(axis=2) * fixed + records.lengths * element
            sizes += (records.counts * padding).sum(axis=2)
        else:  # only on HotSpot, which has one heap
            table = records.kind_table
            scan.measure_kinds(
                records.data, records.segments, records.width, table, self.sizing, sizes[0]
            )
        if len(chunk_sizes := self.stack_chunks[1]):
            kind = self.classes.index(self.classes.by_name[STACK_CHUNK])
            sizes[:, kind] = 0
            sizes[0, kind] = chunk_sizes.sum()
        return sizes

    def _notes(self) -> Iterator[str]:
        yield from self._damage
        yield from self.records.notes
        if unknown := self.records.objects_by_kind[tags.UNKNOWN_KIND]:
            yield f"Objects of an unknown class, whose fields are not followed: {unknown:,}."
        may_be_minified = self.layout.runtime != "python" and not self._mapping
        if may_be_minified and look_minified(self.classes.by_name):
            yield (
                "Class names look minified. Give the build's mapping.txt with --mapping: without "
                "it, leaks of renamed classes such as Fragment cannot be found."
            )
