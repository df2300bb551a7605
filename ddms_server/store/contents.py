"""What a dump's bytes say about it."""

import gzip
import zlib
from contextlib import suppress
from pathlib import Path

from ddms_server.model.checksum import Checksum
from protocol.formats import identify
from protocol.hprof import Framing

READ_SIZE = 1 << 20


def read_through(path: Path) -> tuple[str, Framing]:
    """The checksum and the framing of a stored file."""
    checksum, framing = Checksum(), Framing()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(READ_SIZE):
            checksum.update(piece)
            framing.feed(piece)
    return str(checksum), framing


def unpacked_framing(path: Path) -> Framing:
    """The framing of a compressed file's contents, as far as they can be read."""
    framing = Framing()
    with gzip.open(path) as file, suppress(EOFError, zlib.error, gzip.BadGzipFile):
        while piece := file.read(READ_SIZE):
            framing.feed(piece)
    return framing


def format_of(framing: Framing) -> str | None:
    if not framing.size:
        return None
    if framing.is_hprof:
        return "hprof"
    kind = identify(framing.head)
    return "unknown" if kind == "hprof" else kind  # a version that is not followed
