"""How much room an object takes in its VM. The rules are set out in docs/analysis.md."""

from dataclasses import dataclass

import numpy as np

from ddms_server.heap.hprof import scan
from ddms_server.heap.hprof.classes import Class, Classes
from ddms_server.heap.hprof.records import Records
from ddms_server.heap.jit import Array
from ddms_server.heap.results import DumpedRuntime

ALIGNMENT = 8


@dataclass(frozen=True)
class Layout:
    runtime: DumpedRuntime
    header: int
    array_header: int
    reference: int
    packs_across_classes: bool = True

    def sizing(self, classes: Classes) -> Array:
        """For each kind: its fixed size, the size of an element, and its alignment."""
        rows = []
        for kind, each in enumerate(classes):
            if kind == scan.CLASS_KIND:
                rows.append((0, 0, 1))  # each has its own size
            elif each.name.endswith("[]"):
                element = scan.VALUE_SIZES[kind] if kind < scan.FIRST_CLASS else self.reference
                rows.append((self.array_header, element, ALIGNMENT))
            elif self.runtime == "android":
                rows.append((each.stated_size, 0, 1))
            else:
                rows.append((self._instance_size(each), 0, ALIGNMENT))
        return np.array(rows, np.int64)

    def statics_size(self, each: Class) -> int:
        return sum(self._size(code) for code, _ in each.statics.values())

    def _instance_size(self, each: Class) -> int:
        size = self.header
        for level in reversed(each.lineage()):
            if not self.packs_across_classes:
                size += -size % self.reference
            size += sum(self._size(code) for _, code in level.fields)
        return size

    def _size(self, code: int) -> int:
        return self.reference if code == scan.REFERENCE else int(scan.VALUE_SIZES[code])


def layout_of(records: Records, classes: Classes) -> Layout:
    if "ddms.PythonHeap" in classes.by_name:
        return Layout("python", header=16, array_header=24, reference=8)
    if records.is_android or "dalvik.system.VMRuntime" in classes.by_name:
        return Layout("android", header=8, array_header=12, reference=4)
    packs = "java.lang.Record" in classes.by_name  # it came with the new field layout
    if records.width == 4:
        return Layout("jvm", 8, 12, 4, packs)
    for name in ("jdk.internal.misc.Unsafe", "sun.misc.Unsafe"):
        statics = classes.by_name[name].statics if name in classes.by_name else {}
        _, base = statics.get("ARRAY_BYTE_BASE_OFFSET", (0, 0))
        _, reference = statics.get("ARRAY_OBJECT_INDEX_SCALE", (0, 0))
        if base in (12, 16, 20, 24) and reference in (4, 8):
            return Layout("jvm", min(int(base) - 4, 16), int(base), int(reference), packs)
    return (
        Layout("jvm", 12, 16, 4, packs) if records.looks_narrow else Layout("jvm", 16, 24, 8, packs)
    )
