"""An HPROF dump as a graph. Nodes are in the order of their ids."""

import bisect
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from ddms_server.heap.formats.hprof import scan
from ddms_server.heap.formats.hprof.classes import Class
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.scan import BYTE, CHAR
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.hprof_links import Links
from ddms_server.heap.jit import Array
from ddms_server.heap.objects import android
from ddms_server.model.errors import BadDump
from ddms_server.model.targets import classes_meant

TEXT_BYTES = 160
KEY_LENGTH = 40

_STRINGS = ("java.lang.String", "builtins.str")


class HprofGraph(Graph):
    def __init__(self, dump: HprofDump) -> None:
        self._dump, self._classes = dump, dump.classes
        self._data, self._width = dump.records.data, dump.records.width
        self.is_partial = dump.is_partial
        self.kind_names = [each.name for each in dump.classes]
        self.root = int(dump.records.counts.sum())
        if not self.root:
            raise BadDump("the dump holds no objects")
        ids = self._index()
        self.kinds, self.sizes = (
            np.zeros(self.root + 1, np.int32),
            np.zeros(self.root + 1, np.uint32),
        )
        table = dump.records.kind_table
        scan.measure_objects(
            self._data, self._offsets, self._width, table, dump.sizing, self.kinds, self.sizes
        )
        chunks, chunk_sizes = dump.stack_chunks
        chunk_nodes = ids.searchsorted(dump.records.numbers(chunks + 1, self._width))
        self.sizes[chunk_nodes] = chunk_sizes.clip(max=scan.LARGEST_SIZE)
        links = Links(dump, self._offsets, self.kinds, ids)
        for node, each in links.class_objects.items():
            self.sizes[node] = dump.class_object_size(each)
        self._root_kinds = links.root_kinds
        self.starts, self.targets, _ = links.edges(labelled=False)

    def id_of(self, node: int) -> int:
        return self._id(node) % 2**64

    def ids_of(self, nodes: Array) -> Array:
        return self._dump.records.numbers(self._offsets[nodes].astype(np.int64) + 1, self._width)

    def node_of(self, object_id: int) -> int | None:
        wanted = object_id - 2**64 if object_id >= 2**63 else object_id
        node = bisect.bisect_left(range(self.root), wanted, key=self._id)
        return node if wanted and node < self.root and self._id(node) == wanted else None

    def label(self, node: int) -> str:
        if self.kinds[node] != scan.CLASS_KIND:
            return str(self.kind_names[self.kinds[node]])
        name = self._class_at(node).name
        return name if "<" in name else f"class {name}"

    def edge_name(self, node: int, target: int) -> str:
        if node == self.root:
            return self._root_kinds.get(target, "unknown")
        at, wanted, width = int(self._offsets[node]), self._id(target), self._width
        if self._data[at] == scan.CLASS:
            return next(name for name, own in self._class_at(node).references() if own == wanted)
        if self._data[at] == scan.OBJECT_ARRAY:
            length = int.from_bytes(self._data[at + width + 5 : at + width + 9].tobytes())
            elements = np.frombuffer(
                self._data, f">{self._classes.formats[2]}", length, at + 2 * width + 9
            )
            for index in np.flatnonzero(elements == wanted)[:1].tolist():
                is_value = index % 2 and self.label(node) == "builtins.dict[]"
                return f"[{(is_value and self._key(int(elements[index - 1]))) or index}]"
            return "<class>"
        values = self._values(node)
        return next((n for n, code, value in values if (code, value) == (2, wanted)), "<class>")

    def named(self, name: str) -> Array:
        labels = {self.label(node).removeprefix("class "): node for node in self.class_objects()}
        meant = classes_meant(name.removeprefix("class "), labels)
        return np.array([labels[each] for each in meant], np.int64)

    def native_sizes(self) -> tuple[Array, Array]:
        sizes = android.native_sizes(self)
        return np.array(list(sizes), np.int64), np.array(list(sizes.values()), np.int64)

    def finished_objects(self) -> Iterator[tuple[int, str]]:
        return android.finished_objects(self)

    def bitmaps(self) -> Iterator[tuple[int, int, int]]:
        return android.bitmaps(self)

    def edge_labels(self) -> tuple[Array, list[str]]:
        """For each edge, its index in the names, or the complement of an element's index."""
        links = Links(self._dump, self._offsets, self.kinds, self.ids_of(np.arange(self.root)))
        return links.edges(labelled=True)[2], links.names

    def class_objects(self) -> list[int]:
        return [int(node) for node in np.flatnonzero(self.kinds == scan.CLASS_KIND)]

    def fields(self, node: int) -> dict[str, Any]:
        """An instance's values, weak ones too. A reference is a node, or None."""
        return {
            name: self._plain(code, value) for name, code, value in reversed(self._values(node))
        }

    def static(self, class_name: str, field: str) -> Any:
        found = self._classes.by_name.get(class_name)
        return self._plain(*found.statics[field]) if found and field in found.statics else None

    def instances_of(self, class_name: str) -> Iterator[int]:
        """Those of its subclasses too."""
        is_meant = np.array(
            [any(c.name == class_name for c in each.lineage()) for each in self._classes]
        )
        if is_meant.any():
            yield from np.flatnonzero(is_meant[self.kinds[:-1]]).tolist()

    def content_hashes(self, wanted: Array) -> tuple[Array, Array]:
        nodes = np.flatnonzero(
            wanted & (self.kinds > scan.CLASS_KIND) & (self.kinds < scan.FIRST_CLASS)
        )
        nodes = nodes[self._data[self._offsets[nodes]] == scan.PRIMITIVE_ARRAY]
        if self._dump.layout.runtime == "android":  # ART makes up an array of zeros for each class
            nodes = nodes[self.ids_of(nodes) % 2 == 0]
        return nodes, scan.hash_contents(self._data, self._offsets[nodes], self._width)

    def text(self, node: int, holder: int) -> str | None:
        if holder == self.root or self.label(holder) not in _STRINGS:
            return None
        at, code = int(self._offsets[node]) + self._width + 10, self.kinds[node]
        size = int.from_bytes(self._data[at - 5 : at - 1].tobytes()) * int(scan.VALUE_SIZES[code])
        encoding = "utf-16-le" if self.fields(holder).get("coder") else "latin-1"
        raw = self._data[at : at + min(size, TEXT_BYTES)].tobytes()
        return raw.decode("utf-16-be" if code == CHAR else encoding, errors="replace")

    def _key(self, key_id: int) -> str | None:
        """A key of a Python dict as Python writes it, if it is text or a number."""
        key = self.node_of(key_id)
        value = None if key is None else self.fields(key).get("value")
        if key is None or value is None or self.label(key) not in ("builtins.str", "builtins.int"):
            return None
        if self.label(key) == "builtins.int":
            return str(value)
        is_text = value in self.successors(key) and self.kinds[value] in (CHAR, BYTE)
        text = is_text and (self.text(value, key) or "").strip("\0")  # blank if it was redacted
        return repr(text[:KEY_LENGTH]) if text else None

    def _id(self, node: int) -> int:
        at = int(self._offsets[node]) + 1
        return int.from_bytes(self._data[at : at + self._width].tobytes(), signed=self._width == 8)

    def _plain(self, code: int, value: Any) -> Any:
        return self.node_of(value) if code == scan.REFERENCE else value

    def _class_at(self, node: int) -> Class:
        return self._classes.by_id.get(self._id(node)) or self._classes[scan.UNKNOWN_KIND]

    def _values(self, node: int) -> list[tuple[str, int, Any]]:
        at, classes = int(self._offsets[node]), self._classes
        if self._data[at] != scan.INSTANCE:
            return []
        body = at + 2 * self._width + 9
        size = int.from_bytes(self._data[body - 4 : body].tobytes())
        return [
            (
                name,
                code,
                struct.unpack_from(f">{classes.formats[code]}", self._data.data, body + offset)[0],
            )
            for _, name, code, offset in classes.layout(classes[self.kinds[node]])
            if offset + classes.value_size(code) <= size
        ]

    def _index(self) -> Array:
        ids, heaps = np.empty(self.root, np.int64), np.zeros(self.root + 1, np.uint8)
        self._offsets: Array = np.empty(
            self.root, np.uint32 if len(self._data) < 2**32 else np.int64
        )
        scan.index_objects(
            self._data, self._dump.records.segments, self._width, ids, self._offsets, heaps
        )
        order = ids.argsort(kind="stable")  # which is quick for ids that are nearly in order
        self._offsets, heaps[:-1] = self._offsets[order], heaps[order]
        self.is_shared = heaps > 0
        return ids[order]
