"""A raw heap as a snapshot. Edges are read from the file when they are asked for, and not kept."""

import itertools
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.ark import metadata as names
from ddms_server.heap.formats.ark import scan
from ddms_server.heap.formats.ark.container import Table, outside, read_container
from ddms_server.heap.formats.ark.metadata import NODE_TYPES, STRING, WHERE_TO_GET, WORD, Metadata
from ddms_server.heap.formats.mapped import release
from ddms_server.heap.formats.v8.edges import EDGE_TYPES, SHORTCUT, Edges
from ddms_server.heap.formats.v8.model import Snapshot
from ddms_server.model.errors import BadDump, UnreadableDump

SLAB = 1 << 18


class RawHeap(Snapshot):
    """Its strings are the metadata's, then the file's, then numerals for weak slots."""

    producer = "ark"

    def __init__(self, data: Array, metadata: Metadata | None) -> None:
        container = self._container = read_container(data)
        if container.metadata:
            metadata = Metadata(container.metadata, "the raw heap's end", "copy the file again")
        if metadata is None:
            raise UnreadableDump(f"this raw heap holds no layouts for its objects; {WHERE_TO_GET}")
        self._metadata = metadata
        self._data, self._has_tokens = data, container.version == 2
        self.type_names, self.edge_type_names = NODE_TYPES, list(EDGE_TYPES)
        self._read_items()
        with _reading("an object's bytes lie"):
            self._locate_tokens() if self._has_tokens else self._read_types()
        self._name_objects()
        groups = container.root_groups.items()
        self._groups = {name: self._nodes_at(addresses) for name, addresses in groups}
        roots = self._nodes_at(container.roots)
        grouped = np.concatenate([roots, *self._groups.values()])
        self._roots = np.concatenate([roots, np.setdiff1d(grouped, roots)])
        release(data)

    @property
    def starts(self) -> Array:
        return self._counted[0]

    def edges(self, first: int, end: int) -> Edges:
        out = Edges.empty(int(self.starts[end] - self.starts[first]))
        roots = 0 if first else len(self._roots)
        out.types[:roots], out.names[:roots] = SHORTCUT, names.ROOT_EDGE
        out.targets[:roots] = self._roots[:roots]
        first = max(first, 1)
        self._link(first, np.empty(end - first, np.uint32), Edges(*(each[roots:] for each in out)))
        return out

    @property
    def string_count(self) -> int:
        return self._zero + self._counted[1]

    def string(self, index: int) -> str:
        fixed = self._metadata.strings
        if index < len(fixed):
            return fixed[index]
        if index >= self._zero:
            return str(index - self._zero)
        start, end = self._spans[index - len(fixed)]
        return self._data[start:end].tobytes().decode(errors="replace")

    def root_kinds(self, owner: int, targets: Array) -> list[tuple[int, str]]:
        kinds = np.full(len(targets), "GC root", object)
        for name, nodes in reversed(self._groups.items()):
            kinds[np.isin(targets, nodes)] = name
        return [(len(list(run)), kind) for kind, run in itertools.groupby(kinds)]

    def _slabs(self) -> Iterator[tuple[Table, Array, slice]]:
        """Items with their nodes. The file's pages leave our memory after each."""
        node = 1
        for table in self._container.tables:
            for first in range(0, len(table.items), SLAB):
                items = table.items[first : first + SLAB]
                yield table, items, slice(node, node := node + len(items))
                release(self._data)

    def _read_items(self) -> None:
        count = 1 + sum(len(table.items) for table in self._container.tables)
        if count == 1:
            raise BadDump("the raw heap holds no objects")
        addresses, offsets = np.zeros((2, count), np.uint32 if self._has_tokens else np.int64)
        self.ids, self.sizes, self.native_sizes, self.names = np.zeros((4, count), np.uint32)
        types, self.detachedness = np.zeros((2, count), np.uint8)
        for table, items, nodes in self._slabs():
            addresses[nodes], self.ids[nodes] = items["address"], items["id"]
            self.sizes[nodes] = items["size"].clip(max=2**32 - 1)
            if self._has_tokens:
                types[nodes] = items["type"]
                if items["native_size"].any():  # else its pages need no memory
                    self.native_sizes[nodes] = items["native_size"]
            else:
                at = offsets[nodes] = table.base + items["at"].astype(np.int64)
                if at.min() < table.body or at.max() > table.end - WORD:
                    raise outside("an object's offset points")
        self.ids[0] = 1
        slots, salt = np.zeros(count * 3 // 2 + 1, np.int32), secrets.randbits(63) | 1
        self._objects = scan.ObjectTable(
            addresses, offsets, self.sizes, types, self.names, slots, salt
        )
        scan.index_addresses(self._objects)

    def _locate_tokens(self) -> None:
        at, current, manners = 0, None, self._metadata.layouts.manners
        for table, _, nodes in self._slabs():
            at, current = at if table is current else table.body, table
            section = self._data[: table.end]
            at = scan.locate_tokens(section, self._objects, manners, at, nodes.start, nodes.stop)
            if at > table.end:
                raise IndexError

    def _read_types(self) -> None:
        metadata, objects, stored = self._metadata, self._objects, 0
        for table, _, nodes in self._slabs():
            scan.read_types(self._data, objects, metadata.bit_field, nodes.start, nodes.stop)
            types, offsets = objects.types[nodes], objects.offsets[nodes]
            types[types >= metadata.type_count] = 0
            sizes = np.where(metadata.layouts.manners[types] == STRING, WORD, self.sizes[nodes])
            stored += int(sizes.sum())
            if (offsets + sizes).max() > table.end or stored > len(self._data):
                raise IndexError
            pointers = np.flatnonzero(types == metadata.native_pointer)
            places = offsets[pointers, None] + metadata.binding_size + np.arange(4)
            self.native_sizes[nodes][pointers] = self._data[places].view("<u4").ravel()
        if not objects.types.any():
            raise BadDump(f"the metadata does not fit this raw heap; {WHERE_TO_GET}")

    def _name_objects(self) -> None:
        (start, end), metadata = self._container.strings, self._metadata
        first_name, section = len(metadata.strings), self._data[:end]
        if self._container.version:
            with _reading("a string lies"):
                self._spans = scan.read_names(section, start, self._objects, first_name)
        else:
            self._read_numbered_names(start, first_name)
        self._zero = first_name + len(self._spans)
        is_framework = np.zeros(self._zero, bool)
        if not self._has_tokens:  # as the vendor's translator has it
            is_framework[:first_name] = ["_GLOBAL" in name for name in metadata.strings]
            places = [each.start() for each in re.compile(b"_GLOBAL").finditer(section.data, start)]
            listed = self._spans[:, 1].searchsorted(places)
            is_framework[first_name + listed[listed < len(self._spans)]] = True
        self.types = metadata.node_types[self._objects.types]
        for _, _, nodes in self._slabs():
            own = self.names[nodes]
            np.copyto(own, metadata.node_names[self._objects.types[nodes]], where=own == 0)
            self.types[nodes][is_framework[own]] = NODE_TYPES.index("framework")
        self.types[0], self.names[0] = NODE_TYPES.index("synthetic"), names.ROOT_NAME

    def _read_numbered_names(self, start: int, first_name: int) -> None:
        try:
            ids, self._spans = scan.read_numbered_strings(self._data, start)
        except IndexError:
            raise BadDump("the raw heap is cut off inside its string table") from None
        order = ids.argsort()
        for _, items, nodes in self._slabs() if len(ids) else ():
            found = order[ids.searchsorted(items["name"], sorter=order).clip(max=len(ids) - 1)]
            self.names[nodes] = np.where(ids[found] == items["name"], first_name + found, 0)

    def _nodes_at(self, addresses: Array) -> Array:
        nodes = scan.find_all(self._objects, addresses.astype(np.int64))
        return nodes[nodes > 0]

    @cached_property
    def _counted(self) -> tuple[Array, int]:
        """The edges' starts, and how many numerals they need."""
        starts, numerals, read, total = np.zeros(len(self.ids) + 1, np.uint32), 0, 0, 0
        starts[1] = len(self._roots)
        for _, _, nodes in self._slabs():
            if not self._has_tokens:
                tables = self._data, self._objects, self._metadata.layouts
                read += scan.dictionary_bytes(*tables, nodes.start, nodes.stop)
            # Each byte of a real heap has one owner, so more than this is a trap for our memory.
            if max(read, total) > 2 * len(self._data):
                raise BadDump("the raw heap is corrupt: its objects share their properties")
            counts = starts[1:][nodes]
            numerals = max(numerals, self._link(nodes.start, counts, Edges.empty(0)))
            total += int(counts.sum())
        if total > min(len(self._data), 2**31 - 1 - len(self._roots)):
            raise UnreadableDump(f"the raw heap has too many references to analyse: {total:,}")
        return starts.cumsum(out=starts), numerals

    def _link(self, first: int, counts: Array, out: Edges) -> int:
        link = scan.link_tokens if self._has_tokens else scan.link_words
        with _reading("an object's fields lie"):
            tables = self._data, self._objects, self._metadata.layouts
            numerals = link(*tables, first, counts, out, self._zero)
        if len(counts) > 1:
            release(self._data)
        return numerals


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except IndexError:
        raise outside(what) from None
