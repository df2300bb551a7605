"""Compressing a complete dump in place.

The gzip file takes its name only when it is whole and synced. It stands for the dump once the plain
one has gone, so a crash at any step leaves a whole dump.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ddms_server.files.checksum import Checksum
from ddms_server.files.compression import READ_SIZE, gzip_writer
from ddms_server.files.locks import exclusively
from ddms_server.model.errors import Busy, StorageFailed
from ddms_server.model.values import Dump
from ddms_server.store import disk
from ddms_server.store.contents import checksum_of
from ddms_server.store.folder import draft_path, packed_path
from ddms_server.store.record import Record

READERS_POLL = 0.2
READERS_TIMEOUT = 600.0


def pack(dump: Dump, plain: Path, carry_on: Callable[[], None]) -> Record:
    """The caller holds the dump's claim, and writes the note. `carry_on` raises to give up."""
    draft, packed = draft_path(plain), packed_path(plain)
    try:
        if _compress(plain, draft, carry_on) != dump.checksum:
            raise StorageFailed(f"{plain} does not match its checksum, and was left as it is")
        size, checksum = draft.stat().st_size, checksum_of(draft)
        deadline = time.monotonic() + READERS_TIMEOUT
        while not _swap(draft, plain):
            if time.monotonic() > deadline:
                raise Busy(f"{plain} stayed in use, and was left as it is")
            carry_on()
            time.sleep(READERS_POLL)
    finally:
        draft.unlink(missing_ok=True)
    compressed = replace(dump, path=packed, checksum=checksum, compressed_bytes=size)
    return Record.just_written(compressed, plain_checksum=dump.checksum)


def _compress(plain: Path, draft: Path, carry_on: Callable[[], None]) -> str:
    checksum = Checksum()
    with plain.open("rb") as source, open(draft, "wb", opener=disk.owner_only) as file:
        with gzip_writer(file) as packer:
            while piece := source.read(READ_SIZE):
                carry_on()
                checksum.update(piece)
                packer.write(piece)
        file.flush()
        disk.sync_file(file.fileno())
    return str(checksum)


def _swap(draft: Path, plain: Path) -> bool:
    try:
        with exclusively(plain):
            draft.replace(packed_path(plain))
            disk.sync_folder(plain.parent)
            plain.unlink()
    except Busy:
        return False
    return True
