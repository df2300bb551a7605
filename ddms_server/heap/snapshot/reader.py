"""A `.heapsnapshot` file. Keys may come in any order, and fields are found by name."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ddms_server.heap.jit import Array
from ddms_server.heap.snapshot import tokens
from ddms_server.heap.snapshot.model import (
    EDGE_TYPES,
    ELEMENT,
    HIDDEN,
    INTERNAL,
    Edges,
    Snapshot,
)
from ddms_server.heap.source import release
from ddms_server.model.errors import BadDump

SLAB = 1 << 16
LARGEST_HEADER = 1 << 20
MOST_FIELDS = 32
MOST_TYPES = 200
MOST_KEYS = 100

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")
_KEY = re.compile(rb'[{,]\s*"([^"]{0,200})"\s*:\s*')
_PART_OF_KEY = re.compile(rb'[{,]\s*("[^"]{0,200}("\s*)?)?\Z')
_WEAK_MAP = re.compile(rb'pair in WeakMap \(table @(\d{1,15})\)"')


class JsonSnapshot(Snapshot):
    def __init__(self, text: Array) -> None:
        self.text = text
        self._places = _top_level(text)
        node_fields, edge_fields, node_count, edge_count = self._read_header()
        self.runtime = "ark" if "native_size" in node_fields else "v8"
        self.spans, stop = tokens.string_spans(text, self._list_at("strings"))
        self._expect_end("strings", stop)
        self._read_nodes(node_fields, node_count, edge_count)
        self._read_edges(edge_fields, edge_count, len(node_fields))

    @property
    def starts(self) -> Array:
        return self._starts

    def edges(self, first: int, end: int) -> Edges:
        return Edges(*(column[self._starts[first] : self._starts[end]] for column in self._edges))

    @property
    def string_count(self) -> int:
        return len(self.spans)

    def string(self, index: int) -> str:
        start, end = self.spans[index]
        quoted = self.text[start - 1 : end + 1].tobytes().decode(errors="replace")
        try:
            return str(json.loads(quoted, strict=False))
        except ValueError:  # a stray backslash
            return quoted[1:-1]

    def weak_map_edges(self) -> Array:
        found = [
            (each.start(), int(each[1]))
            for each in _WEAK_MAP.finditer(self.text.data, *self._places["strings"])
        ]
        places, table_ids = np.array(found, np.int64).reshape(-1, 2).T
        tables = np.zeros(len(self.spans), np.int64)
        tables[self.spans[:, 1].searchsorted(places)] = table_ids
        names = self._edges.names
        is_pair = (self._edges.types == INTERNAL) & (tables > 0).take(names, mode="clip")
        pairs = np.flatnonzero(is_pair)
        owners = self._starts.searchsorted(pairs, side="right") - 1
        return pairs[self.ids[owners] == tables[names[pairs]]]  # type: ignore[no-any-return]

    def _read_header(self) -> tuple[list[str], list[str], int, int]:
        start, end = self._place_of("snapshot")
        try:
            header = json.loads(self.text[start : min(end, start + LARGEST_HEADER)].tobytes())
            meta = header["meta"]
            node_fields, edge_fields = _words(meta["node_fields"]), _words(meta["edge_fields"])
            self.type_names = _words(meta["node_types"][node_fields.index("type")])
            self._edge_types = _words(meta["edge_types"][edge_fields.index("type")])
            node_count, edge_count = int(header["node_count"]), int(header["edge_count"])
            self.root = int(header.get("root_index", 0)) // len(node_fields)
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            raise _corrupt(f"its `snapshot` header cannot be read ({error!r})") from None
        self.edge_type_names = list(dict.fromkeys([*EDGE_TYPES, *self._edge_types]))
        needed = {"name", "id", "self_size", "edge_count"} - {*node_fields}
        if missing := needed | {"name_or_index", "to_node"} - {*edge_fields}:
            raise _corrupt(f"its header lists no field `{min(missing)}`")
        if not 0 <= self.root < node_count:
            raise BadDump("the heap snapshot holds no objects")
        numbers = node_count * len(node_fields) + edge_count * len(edge_fields)
        if edge_count < 0 or 2 * numbers > len(self.text):
            raise _corrupt(f"it is too short for {node_count:,} nodes and {edge_count:,} edges")
        if max(len(node_fields), len(edge_fields)) > MOST_FIELDS:
            raise _corrupt(f"its header lists over {MOST_FIELDS} fields")
        return node_fields, edge_fields, node_count, edge_count

    def _read_nodes(self, fields: list[str], count: int, edge_count: int) -> None:
        self.types, self.detachedness = np.zeros((2, count), np.uint8)
        self.ids, self.sizes, self.native_sizes = np.zeros((3, count), np.int64)
        self.names, self._starts = np.empty(count, np.uint32), np.zeros(count + 1, np.uint32)
        columns = {
            "type": (self.types, len(self.type_names)),
            "name": (self.names, len(self.spans)),
            "id": (self.ids, tokens.LARGEST_NUMBER),
            "self_size": (self.sizes, 1 << 40),
            "edge_count": (self._starts[1:], edge_count + 1),
            "detachedness": (self.detachedness, 256),
            "native_size": (self.native_sizes, tokens.LARGEST_NUMBER),
        }
        for rows, found in self._slabs("nodes", fields, count):
            for field in columns.keys() & found.keys():
                column, limit = columns[field]
                column[rows] = _below(limit, found[field], f"a node's `{field}`")
        if (total := int(self._starts.sum())) != edge_count:
            raise _corrupt(f"its nodes have {total:,} edges, and its header says {edge_count:,}")
        self._starts.cumsum(out=self._starts)

    def _read_edges(self, fields: list[str], count: int, node_width: int) -> None:
        edges = self._edges = Edges.empty(count)
        standard = np.array([self.edge_type_names.index(name) for name in self._edge_types])
        for rows, found in self._slabs("edges", fields, count):
            types = standard[_below(len(standard), found["type"], "an edge's `type`")]
            names = found["name_or_index"]
            is_named = (types != ELEMENT) & (types != HIDDEN)
            if self.runtime == "ark":  # whose translator names a weak slot by a bare number
                names = np.where(is_named & (names >= len(self.spans)), 0, names)
            _below(len(self.spans), names[is_named], "an edge's name")
            targets, rest = np.divmod(found["to_node"], node_width)
            if rest.any():
                raise _corrupt("an edge points into the middle of a node")
            edges.targets[rows] = _below(len(self.ids), targets, "an edge's `to_node`")
            edges.types[rows], edges.names[rows] = types, names

    def _slabs(
        self, key: str, fields: list[str], count: int
    ) -> Iterator[tuple[slice, dict[str, Array]]]:
        at = self._list_at(key)
        for first in range(0, count, SLAB):
            numbers = np.empty(min(SLAB, count - first) * len(fields), np.int64)
            found, at = tokens.read_numbers(self.text, at, numbers)
            if found < len(numbers):
                raise self._unexpected(key, at, f"{count:,} runs of {len(fields)} whole numbers")
            release(self.text)
            columns = numbers.reshape(-1, len(fields)).T
            yield slice(first, first + SLAB), dict(zip(fields, columns, strict=True))
        self._expect_end(key, at)

    def _place_of(self, key: str) -> tuple[int, int]:
        if key not in self._places:
            raise _corrupt(f"it has no `{key}`")
        return self._places[key]

    def _list_at(self, key: str) -> int:
        start, _ = self._place_of(key)
        if self.text[start] != tokens.OPEN_LIST:
            raise self._unexpected(key, start, "a list")
        return start + 1

    def _expect_end(self, key: str, at: int) -> None:
        if not re.compile(rb"\s*\]").match(self.text.data, at):
            raise self._unexpected(key, at, "no more")

    def _unexpected(self, key: str, at: int, wanted: str) -> BadDump:
        found = self.text[at : at + 12].tobytes()
        return _corrupt(f"`{key}` should have {wanted}, but has {found!r} at byte {at}")


def _top_level(text: Array) -> dict[str, tuple[int, int]]:
    """Where the value of each key lies."""
    places, opening = {}, _OPENING.match(text.data)
    at = opening.end() if opening else 0
    for _ in range(MOST_KEYS):
        if not (key := _KEY.match(text.data, at)):
            break
        if (at := tokens.value_end(text, key.end())) < 0:
            break
        places[key[1].decode(errors="replace")] = key.end(), at
        release(text)
        if text[at] == tokens.CLOSE_MAP:
            return places
    if at < 0 or _PART_OF_KEY.match(text.data, at):
        raise BadDump(f"the heap snapshot is cut off at byte {len(text)}; copy or take it again")
    raise _corrupt(f"it is not JSON at byte {at}")


def _words(given: Any) -> list[str]:
    if not isinstance(given, list) or not 0 < len(given) <= MOST_TYPES:
        raise TypeError("a list of names is expected")
    return list(map(str, given))


def _below(limit: int, numbers: Array, what: str) -> Array:
    if (most := numbers.max(initial=-1)) >= limit:
        raise _corrupt(f"{what} is out of range: {most}, where the limit is {limit - 1}")
    return numbers


def _corrupt(how: str) -> BadDump:
    return BadDump(f"the heap snapshot is corrupt: {how}")
