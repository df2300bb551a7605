"""The values that a redacted Java dump keeps, and the objects whose identity would tell one."""

import re
from collections.abc import Iterator

from ddms_server.heap.formats.hprof.layout import STACK_CHUNK
from ddms_server.heap.formats.hprof.tags import BOOLEAN, INT, LONG
from ddms_server.heap.formats.mapping import look_minified
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.android import components
from ddms_server.heap.languages.java.collections import SHAPES
from ddms_server.heap.languages.java.estimates import ZLIB_STREAMS
from ddms_server.heap.languages.java.redacted_names import JavaNames
from ddms_server.heap.objects.hprof.objects import BOXED_FLAG
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.redaction.hprof.blanking import KEEP, MINUS_ONE, ZERO, Blanking, KeptValues
from ddms_server.heap.redaction.hprof.plan import HprofRules
from ddms_server.heap.redaction.hprof.raw_objects import RawObjects, statics_of
from ddms_server.heap.redaction.hprof.shared_values import (
    Group,
    most_used,
    reference_counts,
    short_texts,
)

_BOXES = [f"java.lang.{name}" for name in ("Boolean", "Byte", "Character", "Short", "Integer")]
_BOXES += ["java.lang.Long", "java.math.BigInteger", "java.math.BigDecimal"]
_HASH_TABLE = re.compile(r"java\.util\.[\w.]*Hash(Map|table)\$\w*(Node|Entry)\[\]")
_CONCURRENT_MAP = "java.util.concurrent.ConcurrentHashMap"
_UNSAFE_CONSTANTS = ("ARRAY_BYTE_BASE_OFFSET", "ARRAY_OBJECT_INDEX_SCALE")

# Sizes, and which leaks are known, follow from these statics. They are no program's data.
_SPARED_STATICS = {
    "jdk.internal.misc.Unsafe": _UNSAFE_CONSTANTS,
    "sun.misc.Unsafe": _UNSAFE_CONSTANTS,
    "java.lang.Class$Atomic": ("annotationDataOffset", "annotationTypeOffset"),
    "java.util.concurrent.FutureTask": ("runnerOffset", "waitersOffset"),
    "android.os.Build$VERSION": ("SDK_INT",),
}


def _fields_that_count_entries() -> Iterator[tuple[str, str]]:
    """Yield the class and the name of each field that says where a collection's entries are."""
    for class_name, shapes in SHAPES.items():
        for shape in shapes:
            names = (getattr(shape, role, None) for role in ("size", "head"))
            yield from ((class_name, name) for name in names if name)


# By declaring class, name and type, the fields that have rules of their own: lengths in all but
# name, the sign that a leak is no leak, and the flag that is a value.
_FIELD_RULES = {
    **{(owner, name, INT): bytes([KEEP] * 4) for owner, name in _fields_that_count_entries()},
    (_CONCURRENT_MAP, "baseCount", LONG): bytes([KEEP] * 8),
    (f"{_CONCURRENT_MAP}$CounterCell", "value", LONG): bytes([KEEP] * 8),
    ("android.graphics.Bitmap", "mWidth", INT): bytes([KEEP] * 4),
    ("android.graphics.Bitmap", "mHeight", INT): bytes([KEEP] * 4),
    (BOXED_FLAG, "value", BOOLEAN): bytes([ZERO]),
    (STACK_CHUNK, "size", INT): bytes([KEEP] * 4),
    ("java.nio.Buffer", "capacity", INT): bytes([KEEP] * 4),
    **{(stream, "address", LONG): bytes([KEEP] * 8) for stream in ZLIB_STREAMS},  # 0 once ended
    ("android.view.View", "mWindowAttachCount", INT): bytes([KEEP] * 4),
    ("libcore.util.NativeAllocationRegistry", "size", LONG): bytes([KEEP] * 8),
    **{  # only whether it is -1 stays, which LeakCanary means as not retained
        (watcher, "retainedUptimeMillis", LONG): bytes([ZERO] * 7 + [MINUS_ONE])
        for watcher in components.WATCHERS
    },
}


def _shared_values(objects: RawObjects, blanking: Blanking) -> Iterator[Group]:
    """Yield the groups of objects whose identity gives their value away."""
    strings = short_texts(objects, "java.lang.String")
    [counts] = reference_counts(objects, blanking, [strings])
    yield Group(most_used(strings, counts, counts > 1))
    yield from _boxes(objects)
    yield from _enums(objects)


def _boxes(objects: RawObjects) -> Iterator[Group]:
    """Yield the cached objects of each box: its statics, and the arrays of its nested classes."""
    caches = [each for each in objects.classes if each.name.partition("$")[0] in _BOXES]
    statics = {each: list(statics_of(each).values()) for each in caches}
    held = [own for values in statics.values() for own in values]
    arrays = objects.elements(held)
    class_of = objects.classes_of([*held, *(own for ids in arrays.values() for own in ids)])
    for box in _BOXES:
        homes = {c.id: values for c, values in statics.items() if c.name.partition("$")[0] == box}
        homes |= {own: arrays[own] for values in homes.values() for own in values if own in arrays}
        found = dict.fromkeys(own for values in homes.values() for own in values)
        yield Group(
            [own for own in found if own in class_of and class_of[own].name == box], [*homes]
        )


def _enums(objects: RawObjects) -> Iterator[Group]:
    """Yield the constants of the program's enums, and of dates.

    Libraries' enums are spared, since the leak rules read them. In a minified app they look like
    the program's, so there all are spared.
    """
    if look_minified(objects.classes.by_name):
        return
    enums = [
        each
        for each in objects.classes
        if each.superclass and each.superclass.name == "java.lang.Enum"
        if origins.of_java_class(each.name) == Origin.OWN or each.name.startswith("java.time.")
    ]
    class_of = objects.classes_of(own for each in enums for own in statics_of(each).values())
    for each in enums:
        held = dict.fromkeys(statics_of(each).values())
        members = [own for own in held if own in class_of and each in class_of[own].lineage()]
        yield Group(members, [each.id])


RULES = HprofRules(
    names=JavaNames,
    kept=KeptValues(statics=_SPARED_STATICS, fields=_FIELD_RULES, hash_tables=_HASH_TABLE),
    shared_values=_shared_values,
    thread_name_field="name",
)
