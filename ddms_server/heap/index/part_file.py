"""One part of an index as a file: a salt, its arrays, JSON, the JSON's length, and a checksum.

In the JSON an array is `{"$array": [offset, type, shape]}`, and one that is all false is
`{"$false": shape}`. A packed one is `{"$packed": [length, [offset, type, count], *arrays]}`: its
codes, and then the rest of its `Blocks`. The checksum also covers a `name` that is not in the file,
so that a part which was moved or renamed does not pass for another.

Whatever can hold a heap's texts or values is sealed: the JSON, and each plain array of bytes. The
other arrays are mapped as they lie, so they must hold only the heap's shape.
"""

import dataclasses
import json
import math
import mmap
import os
from typing import IO, Any

import numpy as np
from xxhash import xxh3_128

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.packed import Blocks, Packable, PackedArray
from ddms_server.heap.index.sealing import BLOCK, SALT_SIZE, Seal
from ddms_server.heap.index.workspace import Workspace

ALIGNMENT = 64
PACKED_FROM = 1 << 18  # items; a shorter array takes little room, and is quicker to read plain
LARGEST_REUSED = 64 << 20  # bytes; a larger array is unsealed anew, to where it can be paged out
_LENGTH_SIZE, _CHECKSUM_SIZE = 8, 16
_PIECE = 1 << 20  # small enough to be in the processor's cache for the write

Unsealed = dict[tuple[int, int], Array]  # arrays of bytes, by their offsets and lengths in a file


def write_part(file: IO[bytes], name: str, key: bytes, value: object, room: Workspace) -> Unsealed:
    """Write a value that is JSON, but for arrays and dataclasses.

    Returns arrays that it has sealed, for `read_part` to take as they are.
    """
    writer = _Writer(file, name, key, room)
    writer.write_all(value)
    return writer.unsealed


class _Writer:
    def __init__(self, file: IO[bytes], name: str, key: bytes, room: Workspace) -> None:
        self._file, self._room, self._checksum = file, room, xxh3_128(name.encode())
        self._seal = Seal(key, os.urandom(SALT_SIZE))
        self.unsealed: Unsealed = {}

    def write_all(self, value: object) -> None:
        self._write(self._seal.salt)
        text = json.dumps(value, default=self._stand_in).encode()
        self._write_sealed(np.frombuffer(text, np.uint8))
        self._write(len(text).to_bytes(_LENGTH_SIZE))
        self._file.write(self._checksum.digest())

    def _stand_in(self, item: Any) -> dict[str, Any]:
        """Write the arrays of what is not JSON, and return the JSON that stands for it."""
        if dataclasses.is_dataclass(item):
            packable = [each.name for each in dataclasses.fields(item) if each.type == Packable]
            return vars(item) | {name: self._packed(getattr(item, name)) for name in packable}
        if item.dtype == bool and not item.any():
            return {"$false": item.shape}
        start, data = self._align(), np.ascontiguousarray(item).reshape(-1).view(np.uint8)
        if item.dtype == np.uint8:
            self._write_sealed(data)
            if len(data) <= LARGEST_REUSED:
                self.unsealed[start, len(data)] = data
        else:
            self._write(data.data)
        return {"$array": [start, item.dtype.str, item.shape]}

    def _packed(self, values: Array) -> dict[str, Any]:
        """Write an array, packed if that pays."""
        if len(values) < PACKED_FROM:
            return self._stand_in(values)
        from ddms_server.heap.index.building.packing import Packer, best_code_type

        if not (code_type := best_code_type(values)):
            return self._stand_in(values)
        packer, start, count = Packer(values, code_type, self._room), self._align(), 0
        for codes in packer.codes():
            self._write(codes.view(np.uint8).data)
            count += len(codes)
        others = map(self._stand_in, packer.other_arrays())
        return {"$packed": [len(values), [start, codes.dtype.str, count], *others]}

    def _align(self) -> int:
        """Pad the file for an array, and return where that will start."""
        self._write(bytes(-self._file.tell() % ALIGNMENT))
        return self._file.tell()

    def _write(self, data: bytes | memoryview) -> None:
        for start in range(0, len(data), _PIECE):
            self._checksum.update(piece := data[start : start + _PIECE])
            self._file.write(piece)

    def _write_sealed(self, data: Array) -> None:
        for start in range(0, len(data), BLOCK):
            self._write(self._seal.applied(data[start : start + BLOCK], self._file.tell()).data)


def is_sound(mapped: mmap.mmap, name: str) -> bool:
    """It reads the whole file."""
    checksum = xxh3_128(name.encode())
    checksum.update(memoryview(mapped)[:-_CHECKSUM_SIZE])
    return checksum.digest() == mapped[-_CHECKSUM_SIZE:]


def read_part(
    mapped: mmap.mmap, key: bytes, room: Workspace, unsealed: Unsealed | None = None
) -> Any:
    """Return the value in a sound file, a dataclass as a dict. Only what is sealed is copied."""
    seal = Seal(key, mapped[:SALT_SIZE])

    def restored(found: dict[str, Any]) -> Any:
        match found:
            case {"$array": [start, dtype, shape]}:
                array = np.frombuffer(mapped, dtype, math.prod(shape), start)
                if array.dtype == np.uint8:
                    known = unsealed.get((start, len(array))) if unsealed else None
                    array = seal.applied(array, start, room) if known is None else as_if_read(known)
                return array.reshape(shape)
            case {"$packed": [length, [start, dtype, count], *others]}:
                codes = np.frombuffer(mapped, dtype, count, start)
                return PackedArray(Blocks(codes, *others), length)
            case {"$false": [*shape]}:
                return as_if_read(np.zeros(shape, bool))
        return found

    end = len(mapped) - _CHECKSUM_SIZE - _LENGTH_SIZE
    length = int.from_bytes(mapped[end : end + _LENGTH_SIZE])
    text = seal.applied(np.frombuffer(mapped, np.uint8, length, end - length), end - length)
    return json.loads(text.tobytes(), object_hook=restored)


def as_if_read(value: Any) -> Any:
    """What `read_part` would give, for a value that is not written. It freezes its arrays."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: as_if_read(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        value.flags.writeable = False  # else the kernels would be compiled a second time
    return value


def array_bytes(value: Any) -> int:
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return sum(map(array_bytes, value.values()))
    return value.nbytes if isinstance(value, np.ndarray) else 0
