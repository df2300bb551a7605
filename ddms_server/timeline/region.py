"""The memory that the timeline lives in: a mapped file, reserved once."""

import mmap
import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from ddms_server.timeline.layout import (
    BLOCK,
    BLOCK_SIZE,
    HEADER,
    MAGIC,
    VERSION,
    Event,
    Filter,
    events_in,
)


class UnknownFormat(Exception):
    pass


class EventRegion:
    """Stores are single copies, so that a kill leaves each header old or new, never half."""

    def __init__(self, memory: mmap.mmap) -> None:
        self.memory = memory
        magic, version, self.blocks, _ = HEADER.unpack_from(memory)
        if magic != MAGIC or len(memory) != (self.blocks + 1) * BLOCK_SIZE or not self.blocks:
            raise UnknownFormat("it is damaged")
        if version != VERSION:
            raise UnknownFormat(f"it has format {version}, and this ddms-server reads {VERSION}")
        self._file: Path | None = None

    @classmethod
    def in_memory(cls, size: int) -> "EventRegion":
        memory = mmap.mmap(-1, size := _whole_blocks(size))
        memory.write(_header(size))
        return cls(memory)

    @classmethod
    def open(cls, path: Path, *, writable: bool) -> "EventRegion":
        with path.open("r+b" if writable else "rb") as file:
            if os.fstat(file.fileno()).st_size < BLOCK_SIZE:
                raise UnknownFormat("it is cut off")
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            region = cls(mmap.mmap(file.fileno(), 0, access=access))
        region._file = path
        return region

    @classmethod
    def reserve(cls, path: Path, size: int) -> "EventRegion":
        """The file at `path`, made or resized as needed. Resizing keeps the newest blocks."""
        size = _whole_blocks(size)
        old = cls.open(path, writable=True) if path.exists() else None
        if old and len(old.memory) == size:
            return old
        draft = path.with_suffix(".new")
        try:
            with os.fdopen(
                os.open(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "wb"
            ) as file:
                _allocate(file.fileno(), size)
                file.write(_header(size))
            if old:
                with cls.open(draft, writable=True) as new, old:
                    new._take_over(old)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        region = cls.open(path, writable=True)
        if not old and hasattr(mmap, "MADV_RANDOM"):
            region.memory.madvise(mmap.MADV_RANDOM)  # reading ahead would only cache its zeros
        return region

    def __enter__(self) -> "EventRegion":
        return self

    def __exit__(self, *_: object) -> None:
        self.memory.close()

    @property
    def is_cut(self) -> bool:
        """Whether someone has truncated the file. Touching the memory would then be fatal."""
        return self._file is not None and self.memory.size() < len(self.memory)

    def renew(self) -> None:
        """Go on with an empty file; or in memory, if the disk has no room for one."""
        size = len(self.memory)
        fresh = self.in_memory(size)
        if self._file:
            with suppress(OSError):
                self._file.unlink(missing_ok=True)
                fresh = self.reserve(self._file, size)
        self._file, self.memory = fresh._file, fresh.memory

    @property
    def dropped(self) -> int:
        return 0 if self.is_cut else int(HEADER.unpack_from(self.memory)[-1])

    @dropped.setter
    def dropped(self, count: int) -> None:
        self.memory[: HEADER.size] = HEADER.pack(MAGIC, VERSION, self.blocks, count)

    def offsets(self) -> range:
        return range(BLOCK_SIZE, len(self.memory), BLOCK_SIZE)

    def used_blocks(self) -> list[tuple[int, int]]:
        """The sequence number and the offset of each, oldest first."""
        if self.is_cut:
            return []
        numbered = []
        for at in self.offsets():
            numbered.append((BLOCK.unpack_from(self.memory, at)[0], at))
            self.unload(at, BLOCK_SIZE)  # the system maps a header's neighbours with it
        self.unload(0, len(self.memory))
        return sorted(block for block in numbered if block[0])

    def read(
        self, wanted: Filter, process_ids: Container[str] | None = None
    ) -> Iterator[list[Event]]:
        """A block at a time. Recording may go on meanwhile; what it overwrites is left out."""
        for sequence, at in self.used_blocks():
            if self.is_cut:
                return
            now_there, _, _, latest = BLOCK.unpack_from(self.memory, at)
            is_wanted = now_there == sequence and latest >= wanted.since
            block = self.memory[at : at + BLOCK_SIZE] if is_wanted else None
            self.unload(at, BLOCK_SIZE)
            if block:
                yield list(filter(wanted.admits, events_in(block, process_ids)))

    def unload(self, at: int, length: int) -> None:
        """Take pages out of our resident memory. The file keeps what they hold."""
        if self._file and hasattr(mmap, "MADV_DONTNEED"):
            self.memory.madvise(mmap.MADV_DONTNEED, at, length)

    def _take_over(self, old: "EventRegion") -> None:
        blocks = [at for _, at in old.used_blocks()]
        lost = sum(BLOCK.unpack_from(old.memory, at)[2] for at in blocks[: -self.blocks])
        self.dropped = old.dropped + lost
        for to, at in zip(self.offsets(), blocks[-self.blocks :], strict=False):
            self.memory[to : to + BLOCK_SIZE] = old.memory[at : at + BLOCK_SIZE]


def _whole_blocks(size: int) -> int:
    return max(size // BLOCK_SIZE, 3) * BLOCK_SIZE


def _header(size: int) -> bytes:
    return HEADER.pack(MAGIC, VERSION, size // BLOCK_SIZE - 1, 0)


def _allocate(fd: int, size: int) -> None:
    """A store into a hole of a mapped file on a full disk would be a fatal signal."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(fd, 0, size)
    else:
        for _ in range(size // BLOCK_SIZE):
            os.write(fd, bytes(BLOCK_SIZE))
        os.lseek(fd, 0, os.SEEK_SET)
