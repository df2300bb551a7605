"""Synthetic raw heaps of any size, with type numbers and offsets that no release of Ark has."""

import json
import struct

import numpy as np

TYPES = {"INVALID": 8, "TAGGED_ARRAY": 1, "JS_OBJECT": 3, "HCLASS": 8, "LINE_STRING": 2}
TYPES |= {"TAGGED_DICTIONARY": 1, "JS_NATIVE_POINTER": 8, "GLOBAL_ENV": 1}
NUMBER = {name: number for number, name in enumerate(TYPES)}
UNDEFINED, BASE, STEP = 2, 0x1000, 64


def _type(name, parent, end, **fields):
    offsets = [{"name": key, "offset": at, "size": size} for key, (at, size) in fields.items()]
    return {"name": name, "parents": [parent], "end_offset": end, "offsets": offsets}


METADATA = {
    "type_enum": TYPES,
    "type_list": [
        _type("TOP", None, 8),
        _type("TAGGED_ARRAY", "TOP", 0, Length=(4, 4), Data=(8, 8)) | {"visit_type": "Array"},
        _type("GLOBAL_ENV", "TAGGED_ARRAY", 0),
        _type("JS_OBJECT", "TOP", 8, Properties=(0, 8)),
        _type("HCLASS", "TOP", 16, Layout=(0, 8), BitField1=(8, 4), BitField=(12, 4)),
        _type("JS_NATIVE_POINTER", "TOP", 8, BindingSize=(4, 4)),
    ],
    "type_layout": {
        "Dictionary_layout": {"key_index": 0, "value_index": 1, "entry_size": 3, "header_size": 4},
        "Type_range": {
            **dict.fromkeys(("string_first", "string_last"), "LINE_STRING"),
            **dict.fromkeys(("js_object_first", "js_object_last"), "JS_OBJECT"),
        },
    },
}


def write(path, count, version=1, names=(b"peer", b"next", b"Item")):
    """A GLOBAL_ENV holds an array of `count` Items, each with a `peer` and a `next` at random.

    Object n has the id 2n + 3. Objects 0 to 10 are fixed, and the Items follow.
    `names` are those of the two keys and of the class.
    """

    def at(number):
        return BASE + STEP * number

    def a_class(name, keys=UNDEFINED, bits=0):
        return "HCLASS", [at(0), keys, NUMBER[name] << 32 | bits]

    items = at(11 + np.arange(count))
    fixed = [
        *map(a_class, ("HCLASS", "TAGGED_ARRAY", "LINE_STRING", "GLOBAL_ENV")),
        a_class("JS_OBJECT", at(7), 2 | 2 << 10 | 4 << 15),
        ("LINE_STRING", [at(2)]),
        ("LINE_STRING", [at(2)]),
        ("TAGGED_ARRAY", [at(1), 4 << 32, at(5), 0xFFFF << 48 | 16, at(6), 0xFFFF << 48 | 16]),
        ("TAGGED_ARRAY", [at(1), 0]),
        ("GLOBAL_ENV", [at(3), at(10), at(11) | 1]),
        ("TAGGED_ARRAY", np.concatenate([[at(1), count << 32], items])),
    ]
    fixed = [(NUMBER[name], np.array(words, np.uint64)) for name, words in fixed]
    bodies = np.empty((count, 4), np.uint64)
    bodies[:, :2], bodies[:, 2:] = (
        (at(4), at(8)),
        np.random.default_rng(1).choice(items, (count, 2)),
    )
    sizes = np.array([*(words.nbytes for _, words in fixed), *[32] * count])
    numbers, address = np.arange(len(sizes)), "<u8" if version == 1 else "<u4"
    if version == 1:
        offsets = 24 * len(sizes) + sizes.cumsum() - sizes
        table = np.stack([at(numbers), 2 * numbers + 3, offsets << 32 | sizes], axis=1)
        body = b"".join([*(words.tobytes() for _, words in fixed), bodies.tobytes()])
    else:
        types = np.array([*(kind for kind, _ in fixed), *[NUMBER["JS_OBJECT"]] * count])
        table = np.stack([sizes << 32 | at(numbers), 2 * numbers + 3, types << 32], axis=1)
        body = b"".join([*(_tokens(words) for _, words in fixed), _tokens(bodies.ravel())])
    names = list(zip(names, ([at(5)], [at(6)], items), strict=True))
    strings = b"".join(
        struct.pack("<II", len(name), len(owners))
        + np.array(owners, address).tobytes()
        + name
        + b"\0"
        for name, owners in names
    )
    sections = [
        struct.pack("<II", 1, np.dtype(address).itemsize) + np.array([at(9)], address).tobytes(),
        struct.pack("<II", len(names), 0) + strings + bytes(-len(strings) % 8),
        struct.pack("<II", len(sizes), 24) + table.tobytes() + body,
    ]
    with path.open("wb") as file:
        file.write(b"%d.0.0" % version + bytes(11))
        places = [number for each in sections for number in (file.tell(), file.write(each))]
        file.write(struct.pack("<8I", *places, 6, 4))
        file.write(struct.pack("<II", file.tell(), file.write(json.dumps(METADATA).encode())))
    return path


def _tokens(words):
    is_reference = (words >= BASE) & (words < 2**32) & (words % 8 == 0)
    raw = np.where(is_reference, words, UNDEFINED).astype("<u4").view(np.uint8).reshape(-1, 4)
    return raw[is_reference[:, None] | (np.arange(4) == 0)].tobytes()
