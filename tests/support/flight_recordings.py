"""Tiny flight recordings, with one sample of an `int[]` that was made at line 7 of `a.B.run`."""

import struct

# Each type's id is its place here, from 2 on. A field is its name, its type and its attributes.
POOLED, ARRAY = {"constantPool": "true"}, {"dimension": "1"}
TYPES = {
    "int": [],
    "java.lang.String": [],
    "Symbol": [("string", "java.lang.String", {})],
    "Class": [("name", "Symbol", POOLED)],
    "Method": [("type", "Class", POOLED), ("name", "Symbol", POOLED)],
    "Frame": [("method", "Method", POOLED), ("lineNumber", "int", {})],
    "Trace": [("frames", "Frame", ARRAY)],
    "jdk.ObjectAllocationInNewTLAB": [
        ("stackTrace", "Trace", POOLED),
        ("objectClass", "Class", POOLED),
    ],
}
SURVIVOR_TYPES = {
    "OldObject": [("type", "Class", POOLED), ("description", "java.lang.String", {})],
    "jdk.OldObjectSample": [
        ("stackTrace", "Trace", POOLED),
        ("object", "OldObject", POOLED),
        ("arrayElements", "int", {}),
    ],
}
IDS = {name: number for number, name in enumerate(TYPES | SURVIVOR_TYPES, 2)}
HEADER_SIZE = 68


def recording(types=TYPES):
    return _chunk(types, sample=bytes([IDS["jdk.ObjectAllocationInNewTLAB"], 1, 2]))


def recording_of_a_survivor():
    """Return one in which the array has four elements, and has outlived a collection."""
    in_characters = bytes([4, 2, *b"ok"])
    objects = bytes([IDS["OldObject"], 1, 1, 2]) + in_characters
    sample = bytes([IDS["jdk.OldObjectSample"], 1, 1, 4])
    return _chunk(TYPES | SURVIVOR_TYPES, sample, objects)


def _chunk(types, sample, *more_pools):
    symbols = b"".join(bytes([key]) + _text(name) for key, name in enumerate(["a/B", "run", "[I"]))
    pools = [
        bytes([IDS["Symbol"], 3]) + symbols,
        bytes([IDS["Class"], 2, 1, 0, 2, 2]),
        bytes([IDS["Method"], 1, 1, 1, 1]),
        bytes([IDS["Trace"], 1, 1, 1, 1, 7]),
        *more_pools,
    ]
    events = _event(sample) + _event(bytes([1, 0, 0, 0, 0, len(pools)]) + b"".join(pools))
    metadata_at, metadata = HEADER_SIZE + len(events), _event(_metadata(types))
    size = metadata_at + len(metadata)
    return struct.pack(">4sHHQQQ36x", b"FLR\0", 2, 1, size, 0, metadata_at) + events + metadata


def _metadata(types):
    texts = {}

    def element(name, attributes, children=()):
        words = [name, *(word for pair in attributes.items() for word in pair)]
        first, *others = [texts.setdefault(str(word), len(texts)) for word in words]
        return bytes([first, len(attributes), *others, len(children)]) + b"".join(children)

    def declared(name, fields):
        children = [
            element("field", {"name": field, "class": IDS[its_type], **attributes})
            for field, its_type, attributes in fields
        ]
        return element("class", {"name": name, "id": IDS[name]}, children)

    classes = [declared(name, fields) for name, fields in types.items()]
    root = element("root", {}, [element("metadata", {}, classes)])
    return bytes([0, 0, 0, 0, len(texts)]) + b"".join(map(_text, texts)) + root


def _text(text):
    return bytes([3, len(text)]) + text.encode()


def _event(body):
    size = len(body) + 2
    return bytes([size & 0x7F | 0x80, size >> 7]) + body
