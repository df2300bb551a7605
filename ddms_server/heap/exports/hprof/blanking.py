"""Which values a redacted HPROF dump keeps: references, flags, and the few that sizes need."""

from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof.classes import Class, Classes
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.layout import PYTHON_HEAP, STACK_CHUNK
from ddms_server.heap.formats.hprof.offsets import MEMBERS_AT
from ddms_server.heap.formats.hprof.tags import BOOLEAN, INT, LONG, REFERENCE, VALUE_SIZES
from ddms_server.heap.jit import inlined, inner, u2, u8
from ddms_server.heap.objects.java import android

# What becomes of one byte of an instance. `MINUS_ONE` marks the last byte of a long that stays only
# if it is -1.
ZERO, KEEP, FLAG, MINUS_ONE = range(4)

_UNSAFE_CONSTANTS = ("ARRAY_BYTE_BASE_OFFSET", "ARRAY_OBJECT_INDEX_SCALE")

# Sizes, and which leaks are known, follow from these statics. They are no program's data.
_SPARED_STATICS = {
    "jdk.internal.misc.Unsafe": _UNSAFE_CONSTANTS,
    "sun.misc.Unsafe": _UNSAFE_CONSTANTS,
    "java.lang.Class$Atomic": ("annotationDataOffset", "annotationTypeOffset"),
    "java.util.concurrent.FutureTask": ("runnerOffset", "waitersOffset"),
    "android.os.Build$VERSION": ("SDK_INT",),
    PYTHON_HEAP: ("format", "process_bytes", "peak_bytes", "omitted_bytes"),
}

# By declaring class, name and type: lengths in all but name, and the sign that a leak is no leak.
_SPARED_FIELDS = {
    (STACK_CHUNK, "size", INT): bytes([KEEP] * 4),
    ("java.nio.Buffer", "capacity", INT): bytes([KEEP] * 4),
    ("android.view.View", "mWindowAttachCount", INT): bytes([KEEP] * 4),
    ("libcore.util.NativeAllocationRegistry", "size", LONG): bytes([KEEP] * 8),
    **{
        (watcher, "retainedUptimeMillis", LONG): bytes([ZERO] * 7 + [MINUS_ONE])
        for watcher in android.WATCHERS
    },
}


class Blanking(NamedTuple):
    """An instance of kind k has a rule for each byte, `rules[starts[k]:starts[k + 1]]`.

    Bytes beyond those are blanked. `spared` has the offsets in the file of the statics that stay.
    """

    starts: Array
    rules: Array
    spared: Array

    @staticmethod
    def unused() -> "Blanking":
        """Of the same types, so that one compiled loop serves with and without redaction."""
        return Blanking(np.zeros(0, np.int64), np.zeros(0, np.uint8), np.zeros(0, np.int64))


def blanking_for(dump: HprofDump) -> Blanking:
    classes, counts = dump.classes, dump.records.objects_by_kind
    rules = [_rules(classes, each) if counts[k] else b"" for k, each in enumerate(classes)]
    spared = [
        static.value_at
        for record in classes.records
        if record.id in classes.by_id
        and (names := _SPARED_STATICS.get(classes.by_id[record.id].name))
        for static in record.statics
        if classes.name(static.name_id) in names
    ]
    return Blanking(
        np.cumsum([0, *map(len, rules)], dtype=np.int64),
        np.frombuffer(bytearray().join(rules), np.uint8),
        np.array(spared, np.int64),
    )


def _rules(classes: Classes, each: Class) -> bytes:
    by_type = {REFERENCE: KEEP, BOOLEAN: FLAG}
    return b"".join(
        _SPARED_FIELDS.get((declarer.name, name, code))
        or bytes([by_type.get(code, ZERO)] * classes.value_size(code))
        for declarer, name, code, _ in classes.layout(each)
    )


@inlined
def blank_instance(
    data: Array, at: int, size: int, rules: Array, first_rule: int, out: Array, to: int
) -> None:
    """Write what stays of the `size` bytes of values at `at`."""
    for offset in range(size):
        rule, value = rules[first_rule + offset], data[at + offset]
        if rule == KEEP:
            out[to + offset] = value
        elif rule == MINUS_ONE and u8(data, at + offset - 7) == -1:
            for byte in range(8):
                out[to + offset - byte] = 0xFF
        else:
            out[to + offset] = rule == FLAG and value != 0


@inner
def blank_class(out: Array, start: int, width: int, source: int, spared: Array) -> None:
    """Blank, in place, the copy at `start` of the class record that is at `source` in the file."""
    at = start + MEMBERS_AT[width]
    for reserved in range(at - 4 - 2 * width, at - 4):
        out[reserved] = 0
    for name_size in (2, width):  # constants, then statics
        count, at = u2(out, at), at + 2
        for _ in range(count):
            code, at = out[at + name_size], at + name_size + 1
            size = width if code == REFERENCE else VALUE_SIZES[code]
            if code == BOOLEAN:
                out[at] = out[at] != 0
            elif code != REFERENCE and source + at - start not in spared:
                for byte in range(size):
                    out[at + byte] = 0
            at += size
