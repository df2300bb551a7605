"""A `.heapsnapshot` file. Keys may come in any order, and fields are found by name."""

import re
from collections.abc import Iterator

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.mapped import release
from ddms_server.heap.formats.v8 import julia, tokens
from ddms_server.heap.formats.v8.edges import (
    EDGE_TYPES,
    ELEMENT,
    HIDDEN,
    INTERNAL,
    Edges,
    unescaped,
)
from ddms_server.heap.formats.v8.header import Header, corrupt
from ddms_server.heap.formats.v8.model import V8_NODE_TYPES, Producer, Snapshot
from ddms_server.heap.formats.v8.traces import trace_frames
from ddms_server.model.errors import BadDump

SLAB = 1 << 16
UNLISTED_TYPES = 256  # node types up to this are read even if the header leaves them out
MOST_KEYS = 100
LOCATION_FIELDS = ("object_index", "script_id", "line", "column")
FUNCTION_FIELDS = ("name", "script_name", "line", "column")

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")
_KEY = re.compile(rb'[{,]\s*"([^"]{0,200})"\s*:\s*')
_PART_OF_KEY = re.compile(rb'[{,]\s*("[^"]{0,200}("\s*)?)?\Z')
_WEAK_MAP = re.compile(rb'pair in WeakMap \(table @(\d{1,15})\)"')


class JsonSnapshot(Snapshot):
    def __init__(self, text: Array) -> None:
        self.text = text
        self._places = _top_level(text)
        header = Header.parse(text.data[slice(*self._place_of("snapshot"))])
        self.root, self.partial, self._header = header.root, header.partial, header
        self.is_marked = header.is_marked
        node_count, edge_count = self._counts(header)
        self.spans, stop = tokens.string_spans(text, self._list_at("strings"))
        self._expect_end("strings", stop)
        self._read_nodes(header, node_count, edge_count)
        self.producer = self._producer(header)
        self._read_edges(header, edge_count)
        if self.producer == "julia":
            self.names = julia.first_copies(tokens.hash_spans(text, self.spans))[self.names]
            julia.restore_types(self)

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
        return unescaped(self.text[start:end].tobytes())

    def quoted_strings(self) -> tuple[Array, Array]:
        start, end = self._places["strings"]
        return self.text[start:end], self.spans - start

    def value_of(self, key: str) -> memoryview | None:
        """Return the JSON text of a key at the file's top level, if it has that key."""
        return self.text.data[slice(*self._places[key])] if key in self._places else None

    def locations(self) -> Array:
        fields = self._header.location_fields
        if "locations" not in self._places or not set(LOCATION_FIELDS) <= set(fields):
            return super().locations()
        rows = self._rows("locations", len(fields))[:, list(map(fields.index, LOCATION_FIELDS))]
        rows[:, 0] //= len(self._header.node_fields)
        rows = rows[rows[:, 0] < len(self.ids)]
        return np.asarray(rows[rows[:, 0].argsort(kind="stable")])

    def traces(self) -> Array:
        fields = self._header.trace_function_fields
        if not (self.trace_nodes.any() and set(FUNCTION_FIELDS) <= set(fields)):
            return super().traces()
        functions = self._rows("trace_function_infos", len(fields))
        frames = trace_frames(self.text.data[slice(*self._place_of("trace_tree"))])
        _below(len(functions), frames[:, 2], "a trace's function")
        functions = functions[frames[:, 2]][:, list(map(fields.index, FUNCTION_FIELDS))]
        _below(len(self.spans), functions[:, :2], "a traced function's name")
        return np.concatenate([frames[:, :2], functions], axis=1)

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

    def _counts(self, header: Header) -> tuple[int, int]:
        """Of the nodes and of the edges."""
        node_width, edge_width = len(header.node_fields), len(header.edge_fields)
        node_count = header.node_count or self._count_numbers("nodes") // node_width
        edge_count = header.edge_count or self._count_numbers("edges") // edge_width
        if not 0 <= header.root < node_count:
            raise BadDump("the heap snapshot holds no objects")
        numbers = node_count * node_width + edge_count * edge_width
        if edge_count < 0 or 2 * numbers > len(self.text):
            raise corrupt(f"it is too short for {node_count:,} nodes and {edge_count:,} edges")
        return node_count, edge_count

    def _count_numbers(self, key: str) -> int:
        return tokens.count_numbers(self.text, *self._place_of(key))

    def _rows(self, key: str, width: int) -> Array:
        """A short list of numbers. What cannot be read of it is left out."""
        numbers = np.zeros(self._count_numbers(key), np.int64)
        found, _ = tokens.read_numbers(self.text, self._list_at(key), numbers)
        return numbers[: found // width * width].reshape(-1, width)

    def _producer(self, header: Header) -> Producer:
        if "native_size" in header.node_fields:
            return "ark"
        if julia.is_julia(header.node_types):
            return "julia"
        return "hermes" if len(self.named("synthetic", "(IdentifierTable)")) else "v8"

    def _read_nodes(self, header: Header, count: int, edge_count: int) -> None:
        type_count = max(len(header.node_types), UNLISTED_TYPES)
        self.types = np.zeros(count, np.min_scalar_type(type_count - 1))
        self.detachedness = np.zeros(count, np.uint8)
        self.ids, self.sizes, self.native_sizes = np.zeros((3, count), np.int64)
        self.names, self._starts = np.empty(count, np.uint32), np.zeros(count + 1, np.uint32)
        columns = {
            "type": (self.types, type_count),
            "name": (self.names, len(self.spans)),
            "id": (self.ids, tokens.LARGEST_NUMBER),
            "self_size": (self.sizes, 1 << 40),
            "edge_count": (self._starts[1:], edge_count + 1),
            "detachedness": (self.detachedness, 256),
            "native_size": (self.native_sizes, 1 << 53),
        }
        if header.trace_function_count:
            self.trace_nodes = np.zeros(count, np.uint32)
            columns["trace_node_id"] = self.trace_nodes, 1 << 32
        for rows, found in self._slabs("nodes", header.node_fields, count):
            for field in columns.keys() & found.keys():
                column, limit = columns[field]
                column[rows] = _below(limit, found[field], f"a node's `{field}`")
        if (total := int(self._starts.sum())) != edge_count:
            raise corrupt(f"its nodes have {total:,} edges, and its header says {edge_count:,}")
        self._starts.cumsum(out=self._starts)
        self.type_names = _with_unlisted(header.node_types, int(self.types.max()) + 1)

    def _read_edges(self, header: Header, count: int) -> None:
        edges = self._edges = Edges.empty(count)
        self.edge_type_names = list(dict.fromkeys([*EDGE_TYPES, *header.edge_types]))
        standard = np.array([self.edge_type_names.index(name) for name in header.edge_types])
        if self.producer == "julia":  # whose hidden edges have a name, not an index
            standard[standard == HIDDEN] = INTERNAL
        for rows, found in self._slabs("edges", header.edge_fields, count):
            types = standard[_below(len(standard), found["type"], "an edge's `type`")]
            names = found["name_or_index"]
            is_named = (types != ELEMENT) & (types != HIDDEN)
            if self.runtime == "ark":  # whose translator names a weak slot by a bare number
                names = np.where(is_named & (names >= len(self.spans)), 0, names)
            _below(len(self.spans), names[is_named], "an edge's name")
            targets, rest = np.divmod(found["to_node"], len(header.node_fields))
            if rest.any():
                raise corrupt("an edge points into the middle of a node")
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
            raise corrupt(f"it has no `{key}`")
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
        return corrupt(f"`{key}` should have {wanted}, but has {found!r} at byte {at}")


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
            _refuse_another(text, at + 1)
            return places
    if at < 0 or _PART_OF_KEY.match(text.data, at):
        raise BadDump(f"the heap snapshot is cut off at byte {len(text)}; copy or take it again")
    raise corrupt(f"it is not JSON at byte {at}")


def _refuse_another(text: Array, end: int) -> None:
    """Raise `BadDump` if a second snapshot follows the first one's end, as after `cat`."""
    if another := _OPENING.match(text.data, end):
        raise BadDump(
            f"a second heap snapshot begins at byte {another.end()}; "
            f"split them there, as with `head -c {another.end()}`"
        )


def _with_unlisted(listed: list[str], count: int) -> list[str]:
    """Names for `count` node types. V8 had symbols for years before its header listed them."""
    known = V8_NODE_TYPES if listed == V8_NODE_TYPES[: len(listed)] else listed
    unlisted = range(len(listed), count)
    return listed + [known[n] if n < len(known) else f"type {n}" for n in unlisted]


def _below(limit: int, numbers: Array, what: str) -> Array:
    if (most := numbers.max(initial=-1)) >= limit:
        raise corrupt(f"{what} is out of range: {most}, where the limit is {limit - 1}")
    return numbers
