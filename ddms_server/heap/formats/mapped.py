"""A file as an array of bytes, which the system reads as they are used."""

import errno
import mmap
from pathlib import Path
from typing import IO

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.model.errors import BadDump, UnreadableDump, cause_of

# Their records take some 20 MiB. For fewer, reading the objects' pages anew would not pay.
MANY_CLASSES = 100_000


def map_file(path: Path) -> Array:
    """Raises `BadDump`."""
    try:
        with path.open("rb") as file:
            return map_open_file(file, path)
    except OSError as error:
        raise UnreadableDump(f"cannot read {path}: {cause_of(error)}") from None


def map_open_file(file: IO[bytes], shown_as: Path) -> Array:
    try:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except ValueError:
        raise BadDump(f"{shown_as} is empty") from None
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise UnreadableDump(f"cannot read {shown_as}: {cause_of(error)}") from None


def mapping_of(data: Array) -> mmap.mmap | None:
    """Return the mapped file that an array lies in, if it lies in one."""
    base = data.base.base if isinstance(data.base, np.ndarray) else data.base
    mapped = getattr(base, "obj", None)
    return mapped if isinstance(mapped, mmap.mmap) else None


def release(data: Array) -> None:
    """Take a mapped file's pages out of our resident memory. They come back when read."""
    if (mapped := mapping_of(data)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def release_class_records(data: Array, class_count: int) -> None:
    """Do as `release` does if the classes, which are seldom read again, take many pages."""
    if class_count >= MANY_CLASSES:
        release(data)
