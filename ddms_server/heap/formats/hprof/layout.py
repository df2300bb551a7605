"""How much room an object takes in its VM.

| Runtime | An instance | An array |
| --- | --- | --- |
| HotSpot | Its header and fields, aligned | Its header and elements, aligned |
| Android | The size in its class record | 12 bytes and the elements, padded to 8 |
| Python | 16 bytes and the fields | 24 bytes and the elements, padded to 8 |

HotSpot's sizes of headers and references are read from the constants of `Unsafe`, or else guessed
from how closely arrays lie. Before Java 14, it pads each class's fields to a reference. A class
object counts as its statics on HotSpot, and as nothing elsewhere.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.class_table import ClassTable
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

    def sizing(self, classes: ClassTable) -> Array:
        """Return for each kind its fixed size, the size of an element, and its alignment."""
        sizing = np.zeros((len(classes), 3), np.int32)
        fixed, element, alignment = sizing.T
        if self.runtime == "android":
            fixed[:], alignment[:] = classes.stated_sizes, 1
        else:
            fixed[:], alignment[:] = self._instance_sizes(classes), self.alignment
        is_array = np.array([name.endswith("[]") for name in classes.names])
        sizing[is_array] = self.array_header, self.reference, self.alignment
        element[: tags.FIRST_CLASS] = tags.VALUE_SIZES[: tags.FIRST_CLASS]
        sizing[tags.CLASS_KIND] = 0, 0, 1  # each has its own size
        return sizing

    def statics_sizes(self, classes: ClassTable) -> Array:
        """Return for each kind the size of its statics."""
        return classes.own_bytes(classes.statics, tags.value_sizes(self.reference))

    def stack_chunk_sizes(self, fields_size: int, words: Array) -> Array:
        """Return the sizes of the objects that hold virtual threads' stacks, given each `size`.

        After the fields come the stack and a bitmap, which has a bit for each possible reference.
        """
        hidden_fields = self.reference + 14  # the continuation, the pc, a size, and two flags
        fields = _padded(fields_size + hidden_fields, self.alignment)
        bitmap = _padded(words * WORD // self.reference, 64) // 8
        return np.asarray(_padded(fields + words * WORD + bitmap, self.alignment))

    def _instance_sizes(self, classes: ClassTable) -> Array:
        own = classes.own_bytes(classes.fields, tags.value_sizes(self.reference))
        sizes = np.full(len(classes) + 1, self.header)  # the last is for "no superclass"
        for kinds in classes.generations:
            inherited = sizes[classes.superclasses[kinds]]
            if not self.packs_across_classes:
                inherited = _padded(inherited, self.reference)
            sizes[kinds] = inherited + own[kinds]
        return sizes[:-1]


def layout_of(records: Records, classes: ClassTable) -> Layout:
    if classes.has(PYTHON_HEAP):
        return Layout("python", header=16, array_header=24, reference=8)
    if records.is_android or classes.has("dalvik.system.VMRuntime"):
        return Layout("android", header=8, array_header=12, reference=4)
    packs = classes.has("java.lang.Record")  # it came with the new field layout
    if records.width == 4:
        return Layout("jvm", 8, 12, 4, packs)
    alignment = _alignment(classes)
    for name in ("jdk.internal.misc.Unsafe", "sun.misc.Unsafe"):
        statics = classes.statics_of(classes.kind_named(name))
        _, base = statics.get("ARRAY_BYTE_BASE_OFFSET", (0, 0))
        _, reference = statics.get("ARRAY_OBJECT_INDEX_SCALE", (0, 0))
        if base in (12, 16, 20, 24) and reference in (4, 8):
            header = min(int(base) - 4, 16)
            return Layout("jvm", header, int(base), int(reference), packs, alignment)
    if records.looks_narrow:
        return Layout("jvm", 12, 16, 4, packs, alignment)
    return Layout("jvm", 16, 24, 8, packs, alignment)


def _alignment(classes: ClassTable) -> int:
    """HotSpot's `ObjectAlignmentInBytes`: the largest power of two that divides every class's id.

    Its ids are addresses, and class objects vary in size, so hundreds do not share a larger factor
    by chance. Another writer's ids say nothing of the kind.
    """
    ids = classes.ids[classes.one_of_each_name()]
    if len(ids) < _FEWEST_BOOT_CLASSES or not all(map(classes.has, _BOOT_CLASSES)):
        return USUAL_ALIGNMENT
    bits = int(np.bitwise_or.reduce(ids))
    lowest_bit = bits & -bits
    return lowest_bit if USUAL_ALIGNMENT <= lowest_bit <= LARGEST_ALIGNMENT else USUAL_ALIGNMENT


def _padded(size: Any, alignment: int) -> Any:
    """For a number, or an array of them."""
    return size + -size % alignment
