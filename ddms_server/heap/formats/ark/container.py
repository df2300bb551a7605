"""Where the parts of a raw heap lie, in each of its layouts. All is little-endian."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.model.errors import BadDump, UnreadableDump
from protocol import formats

ROOT_GROUPS = ("local handle", "global handle", "VM", "frame")

_V1_ITEM = [("address", "<i8"), ("id", "<u4"), ("hash", "<u4"), ("size", "<u4"), ("at", "<u4")]
_V2_ITEM = [("address", "<u4"), ("size", "<u4"), ("id", "<u4"), ("hash", "<u4")]
_V2_ITEM += [("native_size", "<u4"), ("type", "<u4")]
_UNSECTIONED_ITEM = [("address", "<i8"), ("id", "<u4"), ("hash", "<u4"), ("size", "<u8")]
_UNSECTIONED_ITEM += [("at", "<u8"), ("name", "<i8")]


@dataclass
class Table:
    """Objects' items. Their bytes lie from `body` to `end`, and `at` counts from `base`."""

    items: Array
    base: int
    body: int
    end: int


@dataclass
class Container:
    """Version 0 is the unsectioned layout of 2024."""

    version: int
    roots: Array
    tables: list[Table]
    strings: tuple[int, int]
    root_groups: dict[str, Array] = field(default_factory=dict)
    metadata: bytes | None = None


def outside(what: str) -> BadDump:
    return BadDump(f"the raw heap is corrupt: {what} outside the file or its section")


def read_container(data: Array) -> Container:
    head, tail = data[: formats.HEAD_SIZE].tobytes(), data[-formats.TAIL_SIZE :].tobytes()
    unsectioned, version = formats.unsectioned_counts(head), head[:1].strip(b"\0") or b"1"
    if not unsectioned and version not in (b"1", b"2"):
        name = head[:8].partition(b"\0")[0].decode(errors="replace")
        what = "static ArkTS, an unrelated format" if version == b"3" else "an unknown release"
        raise UnreadableDump(
            f"this raw heap has version {name}, from {what}; only versions 1 and 2 are read, "
            "so convert it with the SDK's rawheap_translator"
        )
    if flaw := formats.flaw(head, tail, len(data)):
        raise BadDump(f"{flaw}; copy it from the device again")
    return _unsectioned(data, *unsectioned) if unsectioned else _sectioned(data, int(version))


def _unsectioned(data: Array, objects: int, roots: int, strings_at: int) -> Container:
    items = _array(data, 32 + 8 * roots, objects, _UNSECTIONED_ITEM, "the objects' table lies")
    table = Table(items, 0, 32 + 8 * roots + items.nbytes, strings_at)
    found = _array(data, 32, roots, "<i8", "the roots lie")
    return Container(0, found, [table], (strings_at, len(data)))


def _sectioned(data: Array, version: int) -> Container:
    metadata, (size, metadata_size) = None, _pair(data, len(data) - 8)
    if size + metadata_size + 8 == len(data):
        data, metadata = data[:size], data[size:-8].tobytes().rstrip(b"\0")
    count, width = _pair(data, len(data) - 8)
    if width != 4 or count % 2 or not 6 <= count <= 2 * formats.MOST_RAW_SECTIONS:
        raise BadDump("the raw heap is corrupt: it does not end in a table of sections")
    numbers = _array(data, len(data) - 8 - 4 * count, count, "<u4", "its table of sections lies")
    sections = [(at, at + size) for at, size in numbers.reshape(-1, 2).tolist()]
    for number, (at, end) in enumerate(sections):
        if end > len(data) or end - at < 8:
            raise outside(f"section {number}, from byte {at} to {end}, lies")
    (roots_at, roots_end), strings, *objects = sections
    address = "<i8" if version == 1 else "<u4"
    roots = _array(data[:roots_end], roots_at + 8, _pair(data, roots_at)[0], address, "roots lie")
    tables = [_table(data[:end], at, _V1_ITEM if version == 1 else _V2_ITEM) for at, end in objects]
    if sum(table.items.nbytes for table in tables) > len(data):
        raise BadDump("the raw heap is corrupt: its sections overlap")
    groups = dict(_root_groups(data[: strings[0]], roots_end, address))
    return Container(version, roots, tables, strings, groups, metadata or None)


def _table(data: Array, at: int, fields: list[tuple[str, str]]) -> Table:
    count, step = _pair(data, at)
    if not np.dtype(fields).itemsize <= step <= 1024:
        raise BadDump(f"the raw heap is corrupt: the items at byte {at} have {step} bytes each")
    names, kinds = zip(*fields, strict=True)
    item = np.dtype({"names": names, "formats": kinds, "itemsize": step})
    items = _array(data, at + 8, count, item, f"the {count:,} items at byte {at} lie")
    return Table(items, at + 8, at + 8 + items.nbytes, len(data))


def _root_groups(data: Array, at: int, address: str) -> Iterator[tuple[str, Array]]:
    for name in ROOT_GROUPS:
        if len(data) - at <= 4:
            return
        [count] = struct.unpack_from("<I", data.data, at)
        yield name, (group := _array(data, at + 4, count, address, f"the {name} roots lie"))
        at += 4 + group.nbytes


def _pair(data: Array, at: int) -> list[int]:
    return [int(number) for number in _array(data, at, 2, "<u4", "a header lies")]


def _array(data: Array, at: int, count: int, kind: Any, what: str) -> Array:
    if not 0 <= at <= len(data) - count * np.dtype(kind).itemsize:
        raise outside(what)
    return np.frombuffer(data, kind, count, at)
