"""One gzip stream, whose pieces are compressed side by side so that it keeps up with a network.

Deflate's blocks may follow each other freely if none refers back to another, and each ends on a
whole byte. Bytes that do not compress are the slowest to try, so a piece whose sample does not
compress is copied.
"""

import struct
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from isal import isal_zlib

from ddms_server.files.compression import GZIP_LEVEL

THREADS, PIECES_AHEAD = 2, 6
SAMPLES, SAMPLE_SIZE, WORTHWHILE_RATIO = 8, 1024, 0.95

_HEADER = bytes.fromhex("1f8b 08 00 00000000 00 ff")  # deflate, with no name or time
_LAST_BLOCK = b"\x03\x00"  # an empty one
_NO_FRAMING = -15


def gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Pieces should have some hundred kilobytes, since each is compressed by itself."""
    crc, size, ahead = 0, 0, deque[Future[bytes]]()
    yield _HEADER
    with ThreadPoolExecutor(THREADS) as pool:
        for piece in pieces:
            ahead.append(pool.submit(_deflated, piece))
            crc, size = isal_zlib.crc32(piece, crc), size + len(piece)
            if len(ahead) > PIECES_AHEAD:
                yield ahead.popleft().result()
    yield from (each.result() for each in ahead)
    yield _LAST_BLOCK + struct.pack("<II", crc, size % 2**32)


def _deflated(piece: bytes) -> bytes:
    step = max(len(piece) // SAMPLES, SAMPLE_SIZE)
    sample = b"".join(piece[at : at + SAMPLE_SIZE] for at in range(0, len(piece), step))
    if len(isal_zlib.compress(sample, GZIP_LEVEL)) < WORTHWHILE_RATIO * len(sample):
        packer = isal_zlib.compressobj(GZIP_LEVEL, wbits=_NO_FRAMING)
        return packer.compress(piece) + packer.flush(isal_zlib.Z_SYNC_FLUSH)
    copier = zlib.compressobj(0, wbits=_NO_FRAMING)
    return copier.compress(piece) + copier.flush(zlib.Z_SYNC_FLUSH)
