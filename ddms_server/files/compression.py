"""Making gzip; and undoing gzip, bzip2, xz and zstd, whose kind is told from the content."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, cast

READ_SIZE = 1 << 20
GZIP_LEVEL = 1  # ISA-L's, which packs a heap as well as zlib's 3

_ZSTD_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")  # pzstd begins with one


class Damaged(Exception):
    """Packed bytes cannot be unpacked."""


class CutOff(Damaged):
    """Packed bytes end early. What was unpacked before is sound."""


class PiecesFile(io.RawIOBase):
    """Pieces as a file. `failure` is what they raised, which a library may have wrapped."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self.failure: Exception | None = None
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._rest = self._rest or memoryview(next(self._pieces, b""))
        except Exception as error:
            self.failure = error
            raise
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    """With `read1`, since `read` drops what it has when it meets an error."""
    while piece := cast(io.BufferedIOBase, file).read1(READ_SIZE):
        yield piece


def gzip_writer(file: IO[bytes]) -> IO[bytes]:
    """Closing it leaves `file` open."""
    from isal import igzip

    return cast(IO[bytes], igzip.IGzipFile("", "wb", GZIP_LEVEL, file))  # type: ignore[no-untyped-call]


def is_compressed(head: bytes) -> bool:
    file = io.BufferedReader(PiecesFile([head]))
    with _opened(file) as opened:
        return opened is not file


def decompressed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Raises `Damaged`, or whatever `pieces` raises."""
    source = PiecesFile(pieces)
    try:
        with _opened(io.BufferedReader(source)) as file:
            yield from pieces_of(file)
    except Exception as error:  # each codec has errors of its own
        if source.failure or isinstance(error, MemoryError):
            raise
        raise (CutOff if isinstance(error, EOFError) else Damaged)(error) from None


def _opened(file: "io.BufferedReader[Any]") -> IO[bytes]:
    from xopen import xopen  # most commands never need it

    is_zstd = _ZSTD_SKIPPABLE_FRAME.match(file.peek(4))  # which xopen does not recognise
    return xopen(file, "rb", threads=0, format="zst" if is_zstd else None)
