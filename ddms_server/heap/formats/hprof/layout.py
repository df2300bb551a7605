"""How much room an object takes in its VM. The rules are set out in docs/analysis.md."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.classes import Class, Classes
from ddms_server.heap.formats.hprof.records import Records
from ddms_server.heap.results import DumpedRuntime

USUAL_ALIGNMENT, LARGEST_ALIGNMENT = 8, 256
WORD = 8
PYTHON_HEAP = "ddms.PythonHeap"  # the class by which our agent marks its dumps
STACK_CHUNK = "jdk.internal.vm.StackChunk"

# Even the smallest program makes HotSpot load these, and several hundred more.
_BOOT_CLASSES = {"java.lang.Class", "java.lang.ClassLoader", "java.lang.System", "java.lang.Thread"}
_FEWEST_BOOT_CLASSES = 200


@dataclass(frozen=True)
class Layout:
    runtime: DumpedRuntime
    header: int
    array_header: int
    reference: int
    packs_across_classes: bool = True
    alignment: int = USUAL_ALIGNMENT

    def sizing(self, classes: Classes) -> Array:
        """For each kind: its fixed size, the size of an element, and its alignment."""
        rows = []
        for kind, each in enumerate(classes):
            if kind == tags.CLASS_KIND:
                rows.append((0, 0, 1))  # each has its own size
            elif each.name.endswith("[]"):
                element = tags.VALUE_SIZES[kind] if kind < tags.FIRST_CLASS else self.reference
                rows.append((self.array_header, element, self.alignment))
            elif self.runtime == "android":
                rows.append((each.stated_size, 0, 1))
            else:
                rows.append((self._instance_size(each), 0, self.alignment))
        return np.array(rows, np.int64)

    def statics_size(self, each: Class) -> int:
        return sum(self._size(code) for code, _ in each.statics.values())

    def stack_chunk_sizes(self, chunk: Class, words: Array) -> Array:
        """The sizes of the objects that hold virtual threads' stacks, given each one's `size`.

        After the fields come the stack and a bitmap, which has a bit for each possible reference.
        """
        hidden_fields = self.reference + 14  # the continuation, the pc, a size, and two flags
        fields = _padded(self._instance_size(chunk) + hidden_fields, self.alignment)
        bitmap = _padded(words * WORD // self.reference, 64) // 8
        return np.asarray(_padded(fields + words * WORD + bitmap, self.alignment))

    def _instance_size(self, each: Class) -> int:
        size = self.header
        for level in reversed(each.lineage()):
            if not self.packs_across_classes:
                size += -size % self.reference
            size += sum(self._size(code) for _, code in level.fields)
        return size

    def _size(self, code: int) -> int:
        return self.reference if code == tags.REFERENCE else int(tags.VALUE_SIZES[code])


def layout_of(records: Records, classes: Classes) -> Layout:
    if PYTHON_HEAP in classes.by_name:
        return Layout("python", header=16, array_header=24, reference=8)
    if records.is_android or "dalvik.system.VMRuntime" in classes.by_name:
        return Layout("android", header=8, array_header=12, reference=4)
    packs = "java.lang.Record" in classes.by_name  # it came with the new field layout
    if records.width == 4:
        return Layout("jvm", 8, 12, 4, packs)
    alignment = _alignment(classes)
    for name in ("jdk.internal.misc.Unsafe", "sun.misc.Unsafe"):
        statics = classes.by_name[name].statics if name in classes.by_name else {}
        _, base = statics.get("ARRAY_BYTE_BASE_OFFSET", (0, 0))
        _, reference = statics.get("ARRAY_OBJECT_INDEX_SCALE", (0, 0))
        if base in (12, 16, 20, 24) and reference in (4, 8):
            header = min(int(base) - 4, 16)
            return Layout("jvm", header, int(base), int(reference), packs, alignment)
    if records.looks_narrow:
        return Layout("jvm", 12, 16, 4, packs, alignment)
    return Layout("jvm", 16, 24, 8, packs, alignment)


def _alignment(classes: Classes) -> int:
    """HotSpot's `ObjectAlignmentInBytes`: the largest power of two that divides every class's id.

    Its ids are addresses, and class objects vary in size, so hundreds do not share a larger factor
    by chance. Another writer's ids say nothing of the kind.
    """
    if len(classes.by_name) < _FEWEST_BOOT_CLASSES or not classes.by_name.keys() >= _BOOT_CLASSES:
        return USUAL_ALIGNMENT
    bits = reduce(operator.or_, (each.id for each in classes.by_name.values()))
    lowest_bit: int = bits & -bits
    return lowest_bit if USUAL_ALIGNMENT <= lowest_bit <= LARGEST_ALIGNMENT else USUAL_ALIGNMENT


def _padded(size: Any, alignment: int) -> Any:
    """For a number, or an array of them."""
    return size + -size % alignment
