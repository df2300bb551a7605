"""The entries of a zip file, read from its central directory.

`zipfile` will not do: it cannot read a directory alone, as a heap has it, and is slower.
"""

import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

from protocol.errors import ProtocolError

LONGEST_DIRECTORY = 64 << 20  # bytes, which would list half a million classes

ReadAt = Callable[[int, int], bytes]  # it is given an offset and a length

_END, _END_64, _LISTED, _LOCAL = b"PK\5\6", b"PK\6\6", b"PK\1\2", b"PK\3\4"
_END_RECORD = struct.Struct("<12xII2x")  # the directory's length and offset
_END_64_RECORD = struct.Struct("<40xQQ20x")  # the same, and then the locator
_LONGEST_ENDING = _END_64_RECORD.size + _END_RECORD.size + 0xFFFF  # with a comment
_LISTED_LENGTHS = struct.Struct("<4s24xHHH12x")  # of the name, the extra field and the comment
_LISTED_FACTS = struct.Struct("<10xH4xIII14xI")
_LOCAL_LENGTHS = struct.Struct("<4s22xHH")
_STORED, _DEFLATED = 0, 8


class Entry(NamedTuple):
    method: int
    crc: int
    packed_size: int
    size: int
    offset: int


class Directory:
    """A central directory. Raises `ProtocolError` if it is damaged."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.names: dict[bytes, int] = {}  # with the offset of each one's record
        at, head = 0, _LISTED_LENGTHS.size
        while at + head <= len(data):
            mark, name, extra, comment = _LISTED_LENGTHS.unpack_from(data, at)
            if mark != _LISTED:
                break
            self.names[data[at + head : at + head + name]] = at
            at += head + name + extra + comment
        if at > len(data) or (data[at:] and not data.startswith((_END, _END_64), at)):
            raise ProtocolError("its directory is damaged")
        self.length = at  # a JVM keeps the end record too

    def entry(self, name: bytes) -> Entry | None:
        at = self.names.get(name)
        return None if at is None else Entry(*_LISTED_FACTS.unpack_from(self.data, at))


class Jar:
    """A zip file of `size` bytes, which may begin with a script. It raises `ProtocolError`."""

    def __init__(self, read_at: ReadAt, size: int) -> None:
        self._read_at = read_at
        tail_at = max(0, size - _LONGEST_ENDING)
        tail = read_at(tail_at, size - tail_at)
        end = tail.rfind(_END)
        if end < 0 or end + _END_RECORD.size > len(tail):
            raise ProtocolError("it is no zip file, or is cut short")
        length, offset = _END_RECORD.unpack_from(tail, end)
        if end >= _END_64_RECORD.size and tail.startswith(_END_64, end - _END_64_RECORD.size):
            end -= _END_64_RECORD.size
            length, offset = _END_64_RECORD.unpack_from(tail, end)
        directory_at = tail_at + end - length
        if length > LONGEST_DIRECTORY or directory_at < offset:
            raise ProtocolError("its directory is damaged")
        self._start = directory_at - offset
        self.directory = Directory(read_at(directory_at, length))

    def read(self, entry: Entry, *, most: int) -> bytes:
        """Return an entry's bytes, having checked their CRC."""
        if max(entry.size, entry.packed_size) > most:
            raise ProtocolError("an entry is too large")
        data = self._read_at(self._data_offset(entry), entry.packed_size)
        if entry.method == _DEFLATED:
            try:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, entry.size + 1)
            except zlib.error:
                raise ProtocolError("an entry is damaged") from None
        if len(data) != entry.size or zlib.crc32(data) != entry.crc:
            raise ProtocolError("an entry is damaged")
        return data

    def nested(self, entry: Entry, *, most: int) -> "Jar":
        """Return the jar in an entry. A compressed one is unpacked, if it has `most` bytes."""
        if entry.method == _STORED:
            start = self._data_offset(entry)
            return Jar(lambda at, length: self._read_at(start + at, length), entry.size)
        return jar_in(self.read(entry, most=most))

    def _data_offset(self, entry: Entry) -> int:
        at = self._start + entry.offset
        head = self._read_at(at, _LOCAL_LENGTHS.size)
        if len(head) < _LOCAL_LENGTHS.size or not head.startswith(_LOCAL):
            raise ProtocolError("an entry is damaged")
        _, name, extra = _LOCAL_LENGTHS.unpack(head)
        return int(at + len(head) + name + extra)


def jar_in(data: bytes) -> Jar:
    return Jar(lambda at, length: data[at : at + length], len(data))
