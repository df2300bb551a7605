"""A dump file as an array of bytes."""

import gzip
import lzma
import mmap
import tempfile
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from ddms_server.heap.jit import Array
from ddms_server.model.errors import BadDump, cause_of

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}


def map_dump(path: Path) -> Array:
    """A compressed dump is unpacked into a nameless temporary file, as far as it goes."""
    try:
        with ExitStack() as files:
            file: IO[bytes] = files.enter_context(path.open("rb"))
            if not file.seekable():
                raise BadDump(f"{path} is a pipe; store it with `ddms import`, and use its id")
            if unpacker := _UNPACKERS.get(file.read(2)):
                packed = files.enter_context(unpacker(path))
                file = files.enter_context(tempfile.TemporaryFile())
                _unpack(packed, file)
            if not file.tell():
                raise BadDump(f"{path} is empty")
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise BadDump(f"cannot read {path}: {cause_of(error)}") from None


def release(data: Array) -> None:
    """Take a mapped dump's pages out of our resident memory. They come back when read."""
    mapped = getattr(data.base, "obj", None)
    if isinstance(mapped, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def _unpack(packed: Any, file: IO[bytes]) -> None:
    with suppress(EOFError):
        while piece := packed.read1(1 << 20):
            file.write(piece)
    file.flush()
