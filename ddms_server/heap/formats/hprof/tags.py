"""The numbers by which HPROF tells its heap records and its values apart."""

import numpy as np

from ddms_server.heap.arrays import Array

CLASS, INSTANCE, OBJECT_ARRAY, PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
EMPTY_ARRAY, HEAP_INFO, UNREACHABLE = 0xC3, 0xFE, 0x90
# Ours, and in no record. HotSpot omits the field by which a class holds its `ClassValue`s' map.
CLASS_VALUES, CLASS_VALUE_MAP = 0xFD, "java.lang.ClassValue$ClassValueMap"
REFERENCE, BOOLEAN, CHAR, FLOAT, BYTE, INT, LONG = 2, 4, 5, 6, 8, 10, 11

# Tag: what it is called, and how many ids and further bytes follow.
ROOTS = {
    0x05: ("class", 1, 0),
    0x08: ("thread", 1, 8),
    0x01: ("JNI global", 2, 0),
    0x03: ("local variable", 1, 8),
    0x02: ("JNI local", 1, 8),
    0x04: ("native stack", 1, 4),
    0x06: ("thread block", 1, 4),
    0x07: ("monitor", 1, 0),
    0x8E: ("JNI monitor", 1, 8),
    0x89: ("interned string", 1, 0),
    0x8A: ("finalizing", 1, 0),
    0x8B: ("debugger", 1, 0),
    0x8C: ("reference cleanup", 1, 0),
    0x8D: ("VM internal", 1, 0),
    0xFF: ("unknown", 1, 0),
    UNREACHABLE: ("unreachable", 1, 0),
    CLASS_VALUES: ("ClassValue", 0, 0),
}
CLASS_ROOT, THREAD_ROOT = 0x05, 0x08
FRAME_ROOTS = (0x03, 0x02, 0x8E)  # a thread's serial and a frame's depth follow the id
STACK_ROOTS = (0x04, 0x06)  # a thread's serial follows

PRIMITIVES = dict(
    enumerate(("boolean", "char", "float", "double", "byte", "short", "int", "long"), BOOLEAN)
)
VALUE_SIZES = np.zeros(256, np.int64)
VALUE_SIZES[BOOLEAN : LONG + 1] = [1, 2, 4, 8, 1, 2, 4, 8]

# Up to this length, a `byte[]` or `char[]` of a redacted dump has its true size but not its length.
LONGEST_ROUNDED = 128

# A kind is a class's index. The first are the primitive arrays, by their type code.
UNKNOWN_KIND, CLASS_KIND, FIRST_CLASS = 0, 1, 12

# The fields that keep nothing alive, by declaring class and name.
WEAK_FIELDS = {
    ("java.lang.ref.Reference", "referent"),
    ("java.lang.ref.FinalizerReference", "zombie"),
}


def value_sizes(reference_size: int) -> Array:
    """Return the size of each type of value, by its code."""
    sizes = VALUE_SIZES.copy()
    sizes[REFERENCE] = reference_size
    return sizes


def value_formats(width: int) -> dict[int, str]:
    """The letter that `struct` has for each type of value, given the size of an id."""
    return dict(enumerate("?Hfdbhiq", BOOLEAN)) | {REFERENCE: "q" if width == 8 else "I"}
