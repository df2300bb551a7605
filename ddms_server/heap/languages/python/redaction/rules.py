"""The values that a redacted Python dump keeps, and the objects whose identity would tell one."""

from collections.abc import Iterator

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import tags
from ddms_server.heap.formats.hprof.classes import Class
from ddms_server.heap.formats.hprof.layout import PYTHON_HEAP
from ddms_server.heap.languages.python.redaction.names import PythonNames
from ddms_server.heap.redaction.hprof.blanking import Blanking, KeptValues
from ddms_server.heap.redaction.hprof.plan import HprofRules
from ddms_server.heap.redaction.hprof.raw_objects import RawObjects, statics_of
from ddms_server.heap.redaction.hprof.shared_values import (
    MOST_SHARED,
    Group,
    most_used,
    reference_counts,
    short_texts,
    with_value,
)

CACHED_INTS, CACHED_FROM_3_15 = range(-5, 257), range(257, 1025)
INT_CACHE_SIZE = 64 << 10  # at most, in bytes

# The agent's figures, and the offsets from which readers of HPROF work out sizes.
_SPARED_STATICS = {
    PYTHON_HEAP: (
        "format",
        "process_bytes",
        "peak_bytes",
        "omitted_bytes",
        "garbage_bytes",
        "exit_hooks",
    ),
    "java.lang.Class$Atomic": ("annotationDataOffset", "annotationTypeOffset"),
}


def _shared_values(objects: RawObjects, blanking: Blanking) -> Iterator[Group]:
    ints = _ints(objects, CACHED_INTS)
    later_ints = _ints(objects, CACHED_FROM_3_15)
    texts = [short_texts(objects, f"builtins.{name}") for name in ("str", "bytes")]
    int_counts, *text_counts = reference_counts(objects, blanking, [ints, *texts])

    small = most_used(ints, int_counts, int_counts >= 0)
    if len(ints):
        is_in_cache = np.abs(later_ints - ints[int_counts.argmax()]) < INT_CACHE_SIZE
        small += later_ints[is_in_cache].tolist()
    yield Group(small, hides_addresses=True)
    for ids, counts in zip(texts, text_counts, strict=True):
        text_of = objects.texts(ids.tolist())
        is_cached = np.array([_is_latin_letter(text_of[own]) for own in ids.tolist()], bool)
        yield Group(most_used(ids, counts, is_cached | (counts > 1)), hides_addresses=True)
    yield Group(objects.instances_of(objects.classes_named("builtins.bool")), hides_addresses=True)
    yield from _enums(objects)


def _is_latin_letter(text: str) -> bool:
    return len(text) <= 1 and text <= "\xff"


def _enums(objects: RawObjects) -> Iterator[Group]:
    bases = {each.id for each in objects.classes_named("enum.Enum")}
    # Format 1 has no `__mro__`, so this goes by what `enum` gives each of its classes.
    enums = [c for c in objects.classes if "_member_names_" in c.statics and c.id not in bases]
    members: dict[Class, list[int]] = {}
    for own, each in objects.classes_of(objects.instances_of(enums)).items():
        members.setdefault(each, []).append(own)
    for each, own_members in members.items():
        is_home = set(statics_of(each).values()).issuperset(own_members)
        if len(own_members) <= MOST_SHARED:
            yield Group(own_members, [each.id] if is_home else [])


def _ints(objects: RawObjects, values: range) -> Array:
    return with_value(objects, "builtins.int", tags.LONG, np.array(values, np.int64))


RULES = HprofRules(
    names=PythonNames,
    kept=KeptValues(statics=_SPARED_STATICS),
    shared_values=_shared_values,
    thread_name_field="_name",
)
