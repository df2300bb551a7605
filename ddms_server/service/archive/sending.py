"""Writing one dump's file to the bucket as gzip, in parts, in constant memory."""

from collections.abc import Iterable, Iterator
from typing import IO

import trio

from ddms_server.fleet.bucket import Bucket
from ddms_server.model.checksum import Checksum
from ddms_server.model.compression import Damaged, decompressed, gzipped, pieces_of
from ddms_server.model.errors import BadDump
from ddms_server.model.race import all_of
from ddms_server.service.archive.threads import in_thread
from ddms_server.store.record import Record

SMALLEST_PART = 5 << 20  # S3's limit, for all but the last
MOST_PARTS = 9000  # S3 allows 10,000, and gzip can be larger than its input
PARTS_AT_ONCE = 4


async def send(bucket: Bucket, key: str, record: Record, file: IO[bytes]) -> str:
    """Returns the checksum of the dump's plain bytes. After a failure, parts may be left.

    Raises `BadDump`, and makes no object, if the file does not match the record.
    """
    dump = record.dump
    pieces = _checked(pieces_of(file), dump.checksum)
    if dump.compressed_bytes:
        plain_checksum = record.plain_checksum or await in_thread(_checksum_unpacked, file)
    else:
        pieces, plain_checksum = gzipped(pieces), str(dump.checksum)
    if dump.file_bytes <= SMALLEST_PART:
        await in_thread(lambda: bucket.write(key, b"".join(pieces)))
    else:
        part_size = max(SMALLEST_PART, dump.file_bytes // MOST_PARTS)
        await _send_parts(bucket, key, enumerate(_joined(pieces, part_size), 1))
    return plain_checksum


async def _send_parts(bucket: Bucket, key: str, parts: Iterator[tuple[int, bytes]]) -> None:
    upload = await in_thread(bucket.begin_upload, key)
    tags: dict[int, str] = {}
    reading = trio.Lock()

    async def send_next() -> bool:
        async with reading:
            part = await in_thread(lambda: next(parts, None))
        if part:
            number, content = part
            tags[number] = await in_thread(bucket.write_part, key, upload, number, content)
        return bool(part)

    async def keep_sending() -> None:
        while await send_next():
            pass

    await all_of(*[keep_sending] * PARTS_AT_ONCE)
    await in_thread(bucket.finish_upload, key, upload, tags)


def _checked(pieces: Iterable[bytes], expected: str | None) -> Iterator[bytes]:
    checksum = Checksum()
    for piece in pieces:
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


def _joined(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Each but the last has at least `size` bytes."""
    batch, batched = list[bytes](), 0
    for piece in pieces:
        batch.append(piece)
        if (batched := batched + len(piece)) >= size:
            yield b"".join(batch)
            batch, batched = [], 0
    if batch:
        yield b"".join(batch)
