"""The JSON that says how one release of the VM lays out its objects."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.model.errors import BadDump, cause_of

LARGEST = 4 << 20
TYPES = 256  # a type number is one byte
MOST_ANCESTORS = 64
MOST_FIELDS = 1024
WORD = 8

# As the vendor's translator numbers them.
NODE_TYPES = ["hidden", "array", "string", "object", "code", "closure", "regexp", "number"]
NODE_TYPES += ["native", "synthetic", "concatenated string", "slicedstring", "symbol", "bigint"]
NODE_TYPES += ["framework", "handle", "class"]

# The first strings of every raw heap.
FIXED_NAMES = ("<dummy>", "", "GC roots", "SyntheticRoot", "-subroot-", "hclass", "InlineProperty")
NAMELESS, _, ROOT_NAME, ROOT_EDGE, CLASS_EDGE, INLINE_PROPERTY = range(1, len(FIXED_NAMES))

OTHER, STRING, ARRAY, GLOBAL_ENV, JS_OBJECT = range(5)

WHERE_TO_GET = "give the device's /system/lib64/module/arkcompiler/metadata.json as --metadata FILE"
_REORDERED = "the keys of type_enum have been reordered, but their order is their number"


class Layouts(NamedTuple):
    """What the compiled loops need. Type t has the fields from `bounds[t]` to `bounds[t + 1]`."""

    manners: Array
    ends: Array
    bounds: Array
    field_offsets: Array
    field_sizes: Array
    field_names: Array
    dictionary: int
    # Offsets: in an array, in a JS object, and in a class.
    length: int
    data: int
    properties: int
    layout: int
    bit_field_1: int
    # In a dictionary, counted in slots.
    first_entry: int
    entry_size: int
    key: int
    value: int


class Metadata:
    """`node_types` and `node_names` are by type number; names are indices into `strings`."""

    def __init__(self, text: bytes, source: str, advice: str = WHERE_TO_GET) -> None:
        try:
            if len(text) > LARGEST:
                raise ValueError("it is over 4 MiB")
            self._read(json.loads(text))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise BadDump(f"{source} is not Ark's metadata ({why}); {advice}") from None

    @classmethod
    def load(cls, path: Path) -> "Metadata":
        try:
            with path.open("rb") as file:
                return cls(file.read(LARGEST + 1), str(path))
        except OSError as error:
            raise BadDump(f"cannot read {path}: {cause_of(error)}") from None

    def _read(self, given: Any) -> None:
        self._entries = {entry["name"]: dict(entry) for entry in given["type_list"]}
        enumerated = dict(given["type_enum"])
        types = list(enumerated)[:TYPES]
        if types in (sorted(types), sorted(types, reverse=True)):
            raise ValueError(_REORDERED)
        self.type_count = len(types)
        number_of = {name: number for number, name in enumerate(types)}
        strings = {name: index for index, name in enumerate(FIXED_NAMES)}

        def index_of(name: object) -> int:
            return strings.setdefault(str(name), len(strings))

        self.node_types = np.full(TYPES, NODE_TYPES.index("native"), np.uint8)
        self.node_names = np.full(TYPES, index_of("unknown_type"), np.uint32)
        manners, ends = np.zeros((2, TYPES), np.int64)
        bounds, fields = np.zeros(TYPES + 1, np.int64), list[tuple[int, int, int]]()
        for number, name in enumerate(types):
            if enumerated[name] not in range(len(NODE_TYPES)):
                raise ValueError(f"type_enum gives {name} the node type {enumerated[name]!r}")
            self.node_types[number] = enumerated[name]
            entry = self._entries.get(name, {})
            self.node_names[number] = index_of(entry.get("node_name") or name.lower())
            ends[number] = sum(_offset(each["end_offset"]) for each in self._lineage(name))
            if any(each.get("visit_type") == "Array" for each in self._lineage(name)):
                manners[number] = GLOBAL_ENV if name == "GLOBAL_ENV" else ARRAY
            own = [(at, size, index_of(field)) for field, at, size in self._fields(name)]
            if len(own) > MOST_FIELDS:
                raise ValueError(f"{name} has over {MOST_FIELDS} fields")
            fields += sorted(own, key=lambda field: field[0])
            bounds[number + 1 :] = len(fields)

        ranges, dictionary = (given["type_layout"][k] for k in ("Type_range", "Dictionary_layout"))
        for manner, key in ((JS_OBJECT, "js_object"), (STRING, "string")):
            first, last = (number_of[ranges[f"{key}_{end}"]] for end in ("first", "last"))
            if first > last:
                raise ValueError(_REORDERED)
            manners[first : last + 1] = manner
        self.node_names[manners == STRING] = NAMELESS
        self.strings = list(strings)
        self.bit_field = self._place("HCLASS", "BitField")
        self.native_pointer = number_of["JS_NATIVE_POINTER"]
        self.binding_size = self._place("JS_NATIVE_POINTER", "BindingSize")
        field_offsets, field_sizes, field_names = np.array(fields, np.int64).reshape(-1, 3).T.copy()
        self.layouts = Layouts(
            manners=manners,
            ends=ends,
            bounds=bounds,
            field_offsets=field_offsets,
            field_sizes=field_sizes,
            field_names=field_names,
            dictionary=number_of["TAGGED_DICTIONARY"],
            length=self._place("TAGGED_ARRAY", "Length"),
            data=self._place("TAGGED_ARRAY", "Data"),
            properties=self._place("JS_OBJECT", "Properties"),
            layout=self._place("HCLASS", "Layout"),
            bit_field_1=self._place("HCLASS", "BitField1"),
            first_entry=_offset(dictionary["header_size"]),
            entry_size=max(_offset(dictionary["entry_size"]), 1),
            key=_offset(dictionary["key_index"]),
            value=_offset(dictionary["value_index"]),
        )

    def _lineage(self, name: str | None) -> list[Any]:
        """Ancestors first."""
        found: list[Any] = []
        while name in self._entries:
            found.insert(0, entry := self._entries[name])
            name = next(iter(entry.get("parents", ())), None)
            if len(found) > MOST_ANCESTORS:
                raise ValueError(f"the parents of {entry['name']} have no end")
        return found

    def _fields(self, name: str) -> Iterator[tuple[str, int, int]]:
        base = 0
        for entry in self._lineage(name):
            for field in entry["offsets"]:
                yield field["name"], base + _offset(field["offset"]), _offset(field["size"])
            base += _offset(entry["end_offset"])

    def _place(self, name: str, field: str) -> int:
        return {f"{name}.{own}": at for own, at, _ in self._fields(name)}[f"{name}.{field}"]


def _offset(given: Any) -> int:
    if not 0 <= int(given) < 1 << 24:
        raise ValueError(f"{given} is no offset or size")
    return int(given)
