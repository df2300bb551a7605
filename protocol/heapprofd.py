"""heapprofd's records, its client configuration, and the shared ring that carries the records.

All are little-endian, and the same for 32-bit and 64-bit clients.
"""

import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from construct import (
    Array,
    Bytes,
    Construct,
    ExprAdapter,
    Flag,
    Int8ul,
    Int32ul,
    Int64ul,
    Padding,
    Struct,
)

from protocol.errors import ProtocolError

FREE, MALLOC, HEAP_NAME = range(3)
ARM64, X86_64 = 2, 4
BAD_STACK_BOUNDS = 2  # an `error_state` of the ring
MOST_CONFIGURED_HEAPS = 64

_NAME: "Construct[Any, Any]" = ExprAdapter(
    Bytes(64),
    lambda data, _: data.partition(b"\0")[0].decode(errors="replace"),
    lambda name, _: name.encode()[:63].ljust(64, b"\0"),
)
MALLOC_RECORD = Struct(
    "sequence" / Int64ul,
    "size" / Int64ul,
    "sample_size" / Int64ul,
    "address" / Int64ul,
    "stack_pointer" / Int64ul,
    "time_ns" / Int64ul,
    "registers" / Bytes(272),
    "heap" / Int32ul,
    "arch" / Int8ul,
    Padding(3),
)
FREE_RECORD = Struct("sequence" / Int64ul, "address" / Int64ul, "heap" / Int32ul, Padding(4))
HEAP_NAME_RECORD = Struct("interval" / Int64ul, "heap" / Int32ul, "name" / _NAME, Padding(4))
CLIENT_CONFIGURATION = Struct(
    "default_interval" / Int64ul,
    "block_client_timeout_us" / Int64ul,
    "num_heaps" / Int64ul,
    "adaptive_sampling_shmem_threshold" / Int64ul,
    "adaptive_sampling_max_interval" / Int64ul,
    "heaps" / Array(MOST_CONFIGURED_HEAPS, Struct("name" / _NAME, "interval" / Int64ul)),
    "block_client" / Flag,
    "disable_fork_teardown" / Flag,
    "disable_vfork_detection" / Flag,
    "all_heaps" / Flag,
    Padding(4),
)
RING_METADATA = Struct(
    "locked" / Flag,
    "poisoned" / Flag,
    Padding(6),
    "read_pos" / Int64ul,
    "write_pos" / Int64ul,
    "client_spinlock_blocked_us" / Int64ul,
    "failed_spinlocks" / Int64ul,
    "error_state" / Int64ul,
    "shutting_down" / Flag,
    Padding(7),
    "reader_paused" / Flag,
    Padding(7),
    "stats" / Array(10, Int64ul),
)

# The same layouts, for the per-record loop. The metadata is indexed by word.
_MALLOC, _FREE = struct.Struct("<8x6Q272sIB3x"), struct.Struct("<8xQQI4x")
_READ_POS, _WRITE_POS, _FAILED_LOCKS, _ERROR, _SHUTTING_DOWN, _PAUSED = 1, 2, 4, 5, 6, 7


class Malloc(NamedTuple):
    """`stack` is raw memory from `stack_pointer` up, and may hold secrets."""

    sequence: int
    size: int
    sample_size: int
    address: int
    stack_pointer: int
    time_ns: int
    registers: bytes
    heap: int
    arch: int
    stack: bytes


class Free(NamedTuple):
    sequence: int
    address: int
    heap: int


class HeapName(NamedTuple):
    """With an empty name, it only tells the heap's present interval."""

    interval: int
    heap: int
    name: str


Record = Malloc | Free | HeapName


def decode_record(message: bytes) -> Record:
    kind = int.from_bytes(message[:8], "little")
    if kind == FREE and len(message) >= _FREE.size:
        return Free._make(_FREE.unpack_from(message))
    if kind == MALLOC and len(message) >= _MALLOC.size:
        return Malloc._make((*_MALLOC.unpack_from(message), message[_MALLOC.size :]))
    if kind == HEAP_NAME and len(message) >= 8 + HEAP_NAME_RECORD.sizeof():
        fields = HEAP_NAME_RECORD.parse(message[8:])
        return HeapName(fields.interval, fields.heap, fields.name)
    raise ProtocolError(f"a record of type {kind} and {len(message)} bytes")


def encode_configuration(
    interval: int,
    heaps: Mapping[str, int],
    *,
    block_seconds: float,
    adapt_below: int = 0,
    adapt_up_to: int = 0,
) -> bytes:
    """`interval` is for every heap that `heaps` does not name; an interval of 0 turns one off."""
    listed = [{"name": name, "interval": each} for name, each in heaps.items()]
    unused = [{"name": "", "interval": 0}] * (MOST_CONFIGURED_HEAPS - len(listed))
    return CLIENT_CONFIGURATION.build(
        {
            "default_interval": interval,
            "block_client_timeout_us": round(block_seconds * 1e6),
            "num_heaps": len(listed),
            "adaptive_sampling_shmem_threshold": adapt_below,
            "adaptive_sampling_max_interval": adapt_up_to,
            "heaps": listed + unused,
            "block_client": True,
            "disable_fork_teardown": False,
            "disable_vfork_detection": False,
            "all_heaps": True,
        }
    )


class RingReader:
    """The one reader of a ring: a page of metadata, then a power of two of data.

    The writer can change any byte at any time. So each value is read once and then checked, and
    the reader keeps its own position.
    """

    def __init__(self, memory: memoryview, page_size: int) -> None:
        self._words = memory[:page_size].cast("Q")  # so that each access is one aligned move
        self._data = memory[page_size:]
        self._lengths = self._data.cast("I")
        self._position: int = self._words[_READ_POS]

    def release(self) -> None:
        for view in (self._words, self._lengths, self._data):
            view.release()

    @property
    def is_empty(self) -> bool:
        return self._words[_WRITE_POS] == self._position

    @property
    def trouble(self) -> str | None:
        """Why the writer gave up, if it says that it did."""
        error = self._words[_ERROR]
        if error == BAD_STACK_BOUNDS:
            return "the program could not find the bounds of a stack, and stopped sending"
        if error:
            return "the ring stayed full, and the program stopped sending"
        return "the program could not lock the ring" if self._words[_FAILED_LOCKS] else None

    def pause(self) -> None:
        """Ask to be woken by the next record."""
        self._words[_PAUSED] = 1

    def shut_down(self) -> None:
        self._words[_SHUTTING_DOWN] = 1

    def messages(self) -> Iterator[bytes]:
        """Copies of those that are there now. One's room is freed as the next is asked for."""
        words, data, size = self._words, self._data, len(self._data)
        at, end = self._position, words[_WRITE_POS]
        if not at <= end <= at + size or (at | end) % 8:
            raise ProtocolError(f"the ring is corrupt: it is read to {at}, and written to {end}")
        while at < end and (length := self._lengths[at % size // 4]):  # 0 is "still being written"
            start, at = (at + 8) % size, at + 8 + (length + 7) // 8 * 8
            if at > end:
                raise ProtocolError(
                    f"the ring is corrupt: a record of {length} bytes passes its end"
                )
            message = data[start : start + length].tobytes()
            if len(message) < length:
                message += data[: length - len(message)]
            self._position = at
            yield message
            words[_READ_POS] = at
