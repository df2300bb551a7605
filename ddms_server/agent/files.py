"""A dump file, plain or compressed, as a source of bytes."""

from __future__ import annotations

import gzip
import lzma
import os
import zlib
from typing import IO, TYPE_CHECKING, Iterator, cast

from . import wire
from .session import AgentError, DumpSource

if TYPE_CHECKING:
    from .session import Write

READ_SIZE = 1 << 20
_GZIP, _XZ = b"\x1f\x8b", b"\xfd7zXZ\x00"


class DumpFile(DumpSource):
    """Compression is told from the content, since dumps are often misnamed. Raises `AgentError`."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._raw = open(path, "rb")  # noqa: SIM115
            self._magic = self._raw.peek(len(_XZ))
        except OSError as error:
            raise AgentError(f"cannot read {path}: {error.strerror}") from None

    def close(self) -> None:
        self._raw.close()

    def measure(self) -> int:
        if not self._raw.seekable():
            raise AgentError(f"{self._path} cannot be read twice; use `ddms import` for a pipe")
        if self.plain_size is not None:
            return self.plain_size
        size = 0
        for piece in self.pieces():
            size += len(piece)
            if size > wire.MAX_DUMP:
                break
        self._raw.seek(0)
        return size

    def write_to(self, write: Write) -> None:
        for piece in self.pieces():
            write(piece)

    @property
    def plain_size(self) -> int | None:
        """The size, where it is known without reading."""
        if self._magic.startswith((_GZIP, _XZ)) or not self._raw.seekable():
            return None
        return os.fstat(self._raw.fileno()).st_size

    def pieces(self) -> Iterator[bytes]:
        plain = cast("IO[bytes]", self._raw)
        if self._magic.startswith(_GZIP):
            plain = cast("IO[bytes]", gzip.GzipFile(fileobj=self._raw))
        elif self._magic.startswith(_XZ):
            plain = cast("IO[bytes]", lzma.LZMAFile(self._raw))  # noqa: SIM115
        try:
            while piece := plain.read(READ_SIZE):
                yield piece
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise AgentError(f"{self._path} is cut off or damaged: {error}") from None
