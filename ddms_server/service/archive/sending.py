"""Writing one dump's file to the bucket as gzip, in parts, in constant memory."""

import itertools
from collections.abc import Iterator
from typing import IO

import trio

from ddms_server.files.checksum import Checksum
from ddms_server.files.compression import Damaged, decompressed, pieces_of
from ddms_server.fleet.bucket import Bucket
from ddms_server.model.errors import BadDump
from ddms_server.race import all_of
from ddms_server.service.archive.parallel_gzip import gzipped
from ddms_server.service.archive.threads import in_thread
from ddms_server.store import disk
from ddms_server.store.record import Record

SMALLEST_PART = 5 << 20  # S3's limit, for all but the last
MOST_PARTS = 9000  # S3 allows 10,000, and gzip can be larger than its input
PARTS_AT_ONCE = 3
READ_SIZE = 256 << 10
READ_AHEAD = 16 << 20


async def send(bucket: Bucket, key: str, record: Record, file: IO[bytes]) -> str:
    """Returns the checksum of the dump's plain bytes. After a failure, parts may be left.

    Raises `BadDump`, and makes no object, if the file does not match the record.
    """
    dump = record.dump
    pieces = _checked(file, dump.checksum)
    if dump.compressed_bytes:
        plain_checksum = record.plain_checksum or await in_thread(_checksum_unpacked, file)
    else:
        pieces, plain_checksum = gzipped(pieces), str(dump.checksum)
    if dump.file_bytes <= SMALLEST_PART:
        await in_thread(lambda: bucket.write(key, b"".join(pieces)))
    else:
        await _send_parts(bucket, key, pieces, max(SMALLEST_PART, dump.file_bytes // MOST_PARTS))
    return plain_checksum


async def _send_parts(bucket: Bucket, key: str, pieces: Iterator[bytes], part_size: int) -> None:
    upload, may_have_twin = await in_thread(bucket.begin_upload, key)
    tags: dict[int, str] = {}
    numbers, reading = itertools.count(1), trio.Lock()

    async def keep_sending() -> None:
        part = bytearray(part_size)
        while True:
            async with reading:
                await in_thread(_fill, part, pieces, part_size)
                number = next(numbers)
            if not part:
                return
            tags[number] = await in_thread(bucket.write_part, key, upload, number, part)

    await all_of(*[keep_sending] * PARTS_AT_ONCE)
    await in_thread(bucket.finish_upload, key, upload, tags)
    if may_have_twin:
        await in_thread(bucket.abort_uploads, key)


def _fill(part: bytearray, pieces: Iterator[bytes], size: int) -> None:
    """In place, with at least `size` bytes, or else with all that are left."""
    end = 0
    while end < size and (piece := next(pieces, None)) is not None:
        part[end : end + len(piece)] = piece
        end += len(piece)
    del part[end:]


def _checked(file: IO[bytes], expected: str | None) -> Iterator[bytes]:
    checksum = Checksum()
    for offset in itertools.count(0, READ_SIZE):
        if offset % READ_AHEAD < READ_SIZE:
            disk.read_ahead(file.fileno(), offset, 2 * READ_AHEAD)
        if not (piece := file.read(READ_SIZE)):
            break
        checksum.update(piece)
        yield piece
    if str(checksum) != expected:
        raise BadDump("its file does not match its checksum")


def _checksum_unpacked(file: IO[bytes]) -> str:
    checksum = Checksum()
    try:
        for piece in decompressed(pieces_of(file)):
            checksum.update(piece)
    except Damaged as error:
        raise BadDump(f"its file cannot be unpacked: {error}") from None
    file.seek(0)
    return str(checksum)
