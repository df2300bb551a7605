"""Which strings a redacted HPROF dump keeps, and with what text.

HotSpot writes every symbol of the VM as a string record, the program's literals among them, so only
those that name something stay. In Java such a name is always code. Python can make one from data,
as in `vars(user).update(row)`, so there a name must also be shown to be code, or look like it.
"""

import re
from collections.abc import Iterator

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.hprof import outer, search, tags
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.offsets import BODY_AT, ELEMENT_TYPE_AT, ELEMENTS_AT, LENGTH_AT
from ddms_server.heap.formats.hprof.records import MAX_NAME_BYTES, decode_name
from protocol.hprof import RECORD_HEADER_SIZE

NO_SOURCE_FILE = "Unknown Source"  # as Java's stack traces put it

_METHOD, _SIGNATURE, _SOURCE_FILE = 1, 2, 3  # their places among the ids of a stack frame
_FILE_NAME = re.compile(r"[\w$-]+(\.[\w$-]+)*\.[A-Za-z]{1,10}")
_QUALIFIED_NAME = re.compile(r"([\w.<>\[\]$?-]|, )*")
_AGENTS_OWN_FIELD = re.compile(r"value|referent|__dict__|<items>|<digits>|<padding( \d{1,3})?>")


def safe_strings(dump: HprofDump, *, with_heap_names: bool) -> dict[int, bytes]:
    """Every string record of the redacted dump, by id."""
    records = dump.records
    width = records.width
    frames = outer.records_with_tag(records.data, width, outer.STACK_FRAME) + RECORD_HEADER_SIZE
    methods, signatures, files = (
        records.strings(records.numbers(frames + place * width, width).tolist())
        for place in (_METHOD, _SIGNATURE, _SOURCE_FILE)
    )
    if dump.layout.runtime == "python":
        methods = {
            own: raw if _QUALIFIED_NAME.fullmatch(decode_name(raw)) else b"<function>"
            for own, raw in methods.items()
        }
    # One string can serve in several ways. Of these, each takes the place of those before it.
    return {
        **{own: _base_name(decode_name(raw)).encode() for own, raw in files.items()},
        **signatures,
        **methods,
        **records.strings(search.heap_name_ids(records) if with_heap_names else []),
        **dump.classes.raw_names,
        **{own: name.encode() for own, name in stand_ins(dump).items()},
    }


def stand_ins(dump: HprofDump) -> dict[int, str]:
    """By a string's id, new names for the classes, statics and fields that may be named by data."""
    if dump.layout.runtime != "python":
        return {}
    classes = dump.classes
    of_classes = set(dump.records.class_name_ids.values())
    of_statics = {static.name_id for each in classes.records for static in each.statics}
    in_code = set(_names_in_code(dump))
    found: dict[int, str] = {}
    for own in sorted(classes.raw_names):
        name = classes.name(own)
        is_safe = (
            (own in of_classes and _QUALIFIED_NAME.fullmatch(name))
            or (own in of_statics and name.isidentifier())  # a slot is a static of its class too
            or (name in in_code and name.isidentifier())
            or _AGENTS_OWN_FIELD.fullmatch(name)
        )
        if not is_safe:
            brackets = "[]" if own in of_classes and name.endswith("[]") else ""
            found[own] = f"<redacted {len(found) + 1}>{brackets}"
    return found


def _base_name(path: str) -> str:
    """Without the folders, and without the query or the fragment if it is a URL."""
    name = re.split(r"[/\\]", re.split(r"[?#;]", path)[0])[-1]
    return name if _FILE_NAME.fullmatch(name) else NO_SOURCE_FILE


def _names_in_code(dump: HprofDump) -> Iterator[str]:
    """The `co_names` of every code object: the attributes and globals that the source spells."""
    records, width = dump.records, dump.records.width
    code_classes = [each.id for each in dump.classes if each.name == "builtins.code"]
    tuple_ids = _references(dump, search.instances_of(records, code_classes), "co_names")
    text_ids: set[int] = set()
    for at, length in _arrays(dump, tuple_ids, tags.OBJECT_ARRAY):
        elements = at + BODY_AT[width] + width * np.arange(length)
        text_ids.update(records.numbers(elements, width).tolist())
    texts = search.objects_with_ids(records, text_ids)
    array_ids = _references(dump, texts[records.data[texts] == tags.INSTANCE], "value")
    for at, length in _arrays(dump, array_ids, tags.PRIMITIVE_ARRAY):
        start, is_wide = (
            at + ELEMENTS_AT[width],
            records.data[at + ELEMENT_TYPE_AT[width]] == tags.CHAR,
        )
        size = min(2 * length if is_wide else length, MAX_NAME_BYTES)
        raw = records.data[start : start + size].tobytes()
        yield raw.decode("utf-16-be" if is_wide else "ascii", errors="replace")


def _references(dump: HprofDump, instances: Array, field: str) -> Iterator[int]:
    records, classes = dump.records, dump.classes
    class_ids = search.classes_of(records, instances)
    for class_id in classes.by_id.keys() & class_ids.tolist():
        for _, name, code, offset in classes.layout(classes.by_id[class_id]):
            if name == field and code == tags.REFERENCE:
                meant = instances[class_ids == class_id]
                yield from search.field_values(records, meant, offset, records.width).tolist()


def _arrays(dump: HprofDump, ids: Iterator[int], tag: int) -> Iterator[tuple[int, int]]:
    """The offset and the length of each."""
    records = dump.records
    offsets = search.objects_with_ids(records, ids)
    offsets = offsets[records.data[offsets] == tag]
    lengths = records.numbers(offsets + LENGTH_AT[records.width], 4)
    return zip(offsets.tolist(), lengths.tolist(), strict=True)
