"""One part of an index as a file: its arrays, then JSON, the JSON's length, and a checksum.

In the JSON an array is `{"$array": [offset, type, shape]}`. The checksum also covers a `name` that
is not in the file, so that a part which was moved or renamed does not pass for another.
"""

import dataclasses
import json
import math
import mmap
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from xxhash import xxh3_128

ALIGNMENT = 64
_ARRAY = "$array"
_LENGTH_SIZE, _CHECKSUM_SIZE = 8, 16
_PIECE = 1 << 20  # small enough to be in the processor's cache for the write


def write_part(file: IO[bytes], name: str, value: object) -> None:
    """`value` is JSON, but for arrays, dataclasses, and iterators of bytes, which become arrays."""
    checksum = xxh3_128(name.encode())

    def write(data: bytes | memoryview) -> None:
        for start in range(0, len(data), _PIECE):
            checksum.update(piece := data[start : start + _PIECE])
            file.write(piece)

    def stand_in(item: Any) -> Any:
        if dataclasses.is_dataclass(item):
            return vars(item)
        write(bytes(-file.tell() % ALIGNMENT))
        start = file.tell()
        if isinstance(item, Iterator):
            for piece in item:
                write(piece)
            return {_ARRAY: [start, "u1", [file.tell() - start]]}
        write(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        return {_ARRAY: [start, item.dtype.str, item.shape]}

    text = json.dumps(value, default=stand_in).encode()
    write(text + len(text).to_bytes(_LENGTH_SIZE))
    file.write(checksum.digest())


def is_sound(mapped: mmap.mmap, name: str) -> bool:
    """It reads the whole file."""
    checksum = xxh3_128(name.encode())
    checksum.update(memoryview(mapped)[:-_CHECKSUM_SIZE])
    return checksum.digest() == mapped[-_CHECKSUM_SIZE:]


def read_part(mapped: mmap.mmap) -> Any:
    """For a sound file. Its arrays are not copied, and a dataclass comes back as a dict."""

    def restored(found: dict[str, Any]) -> Any:
        if not isinstance(found.get(_ARRAY), list):
            return found
        start, dtype, shape = found[_ARRAY]
        return np.frombuffer(mapped, dtype, math.prod(shape), start).reshape(shape)

    end = len(mapped) - _CHECKSUM_SIZE - _LENGTH_SIZE
    length = int.from_bytes(mapped[end : end + _LENGTH_SIZE])
    return json.loads(mapped[end - length : end], object_hook=restored)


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
