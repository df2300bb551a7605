"""A dump file as an array of bytes."""

import errno
import mmap
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import IO

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.model.compression import CutOff
from ddms_server.model.errors import BadDump, StorageFailed, cause_of
from ddms_server.model.text import format_size
from ddms_server.unpacking import DumpInput


def map_dump(path: Path, limits: Mapping[str, int]) -> Array:
    """A packed dump is unpacked into a nameless temporary file, as far as it goes.

    `limits` has the largest size of each format that has one.
    """
    with closing(DumpInput(path)) as source:
        if not source.file.seekable():
            raise BadDump(f"{path} is a pipe; store it with `ddms import`, and use its id")
        if (size := source.plain_size) is not None:
            _check_size(source, size, limits)
            return _mapped(source.file, size, path)
        try:
            with tempfile.TemporaryFile() as scratch:
                size = _unpack(source, scratch, limits)
                return _mapped(scratch, size, path)
        except OSError as error:
            raise StorageFailed(
                f"cannot unpack {path} into the temporary folder {tempfile.tempdir}: "
                f"{cause_of(error)}; make room there, or name another as TMPDIR"
            ) from None


def release(data: Array) -> None:
    """Take a mapped dump's pages out of our resident memory. They come back when read."""
    mapped = getattr(data.base, "obj", None)
    if isinstance(mapped, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def _unpack(source: DumpInput, scratch: IO[bytes], limits: Mapping[str, int]) -> int:
    size = 0
    try:
        for piece in source.pieces():
            _check_size(source, size := size + len(piece), limits)
            scratch.write(piece)
    except BadDump as error:
        # The other formats show by themselves that they are cut.
        if not isinstance(error.__cause__, CutOff) or source.format == "pprof":
            raise
    scratch.flush()
    return size


def _check_size(source: DumpInput, size: int, limits: Mapping[str, int]) -> None:
    if size > limits.get(source.format, size):
        raise BadDump(
            f"{source.path} is too large: the limit for a {source.format} file is "
            f"{format_size(limits[source.format])}; take the dump earlier"
        )


def _mapped(file: IO[bytes], size: int, path: Path) -> Array:
    if not size:
        raise BadDump(f"{path} is empty")
    try:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise BadDump(f"cannot read {path}: {cause_of(error)}") from None
