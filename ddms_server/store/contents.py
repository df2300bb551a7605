"""What a stored file's bytes say about it."""

from pathlib import Path
from typing import NamedTuple

from ddms_server.files.checksum import Checksum
from ddms_server.files.compression import READ_SIZE, Damaged, decompressed, pieces_of
from protocol.formats import identify
from protocol.hprof import Framing


class FileFacts(NamedTuple):
    """`checksum` is that of the file. The rest is of what it unpacks to, if it is named .gz."""

    checksum: str
    plain_checksum: str
    size: int
    format: str | None
    flaw: str | None


def read_contents(path: Path) -> FileFacts:
    plain_checksum, framing, damage = Checksum(), Framing(), None
    is_packed = path.suffix == ".gz"
    with path.open("rb") as file:
        try:
            for piece in decompressed(pieces_of(file)) if is_packed else pieces_of(file):
                plain_checksum.update(piece)
                framing.feed(piece)
        except Damaged as error:
            damage = f"its compression is cut off or damaged: {error}"
    checksum = checksum_of(path) if is_packed else str(plain_checksum)
    flaw = damage or framing.flaw
    return FileFacts(checksum, str(plain_checksum), framing.size, format_of(framing), flaw)


def checksum_of(path: Path) -> str:
    checksum = Checksum()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(READ_SIZE):
            checksum.update(piece)
    return str(checksum)


def format_of(framing: Framing) -> str | None:
    if not framing.size:
        return None
    if framing.is_hprof:
        return "hprof"
    kind = identify(framing.head)
    return "unknown" if kind == "hprof" else kind  # a version that is not followed
