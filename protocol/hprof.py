"""The outer framing of an HPROF file: enough to tell, while it streams by, whether it is whole."""

import struct

from construct import Bytes, Int8ub, Int32ub, Int64ub, Struct

FILE_HEADER = Struct("magic" / Bytes(19), "id_size" / Int32ub, "time_ms" / Int64ub)
RECORD_HEADER = Struct("tag" / Int8ub, "time" / Int32ub, "length" / Int32ub)

HEAP_DUMP = 0x0C
HEAP_DUMP_SEGMENT = 0x1C
HEAP_DUMP_END = 0x2C

_ANDROID_MAGIC = b"JAVA PROFILE 1.0.3\0"
_MAGICS = (b"JAVA PROFILE 1.0.1\0", b"JAVA PROFILE 1.0.2\0", _ANDROID_MAGIC)
_MAGIC_SIZE = len(_ANDROID_MAGIC)
_TAG_AND_LENGTH = struct.Struct(">B4xI")  # RECORD_HEADER, for the per-record loop


class Framing:
    """Follows the records of a stream that may or may not be HPROF, in constant memory.

    With `stop_at_android_end`, an Android dump ends at its end record, and `feed` takes nothing
    after it: Android 6 to 8.1 announce more bytes than they send.
    """

    def __init__(self, *, stop_at_android_end: bool = False) -> None:
        self.size = 0
        self.stopped = False
        self._may_stop = stop_at_android_end
        self._magic = b""
        self._split_header = b""
        self._next_record = FILE_HEADER.sizeof()
        self._last_heap_tag: int | None = None

    @property
    def is_hprof(self) -> bool:
        """True also while the stream is too short to say otherwise."""
        return any(magic.startswith(self._magic) for magic in _MAGICS)

    @property
    def flaw(self) -> str | None:
        """Why the bytes so far are not a whole dump, if they are not."""
        if not self.is_hprof:
            return None
        if self.size == 0:
            return "the dump is empty"
        if self.size < FILE_HEADER.sizeof():
            return "the dump ends inside the HPROF header"
        if self.size != self._next_record:
            return "the dump ends inside an HPROF record"
        if self._last_heap_tag is None:
            return "the dump ends before the heap begins"
        if self._last_heap_tag == HEAP_DUMP_SEGMENT:
            return "the dump ends between heap segments, with no end record"
        return None

    def feed(self, data: bytes | memoryview) -> int:
        """Follow the next bytes, and return how many of them belong to the dump."""
        if self.stopped:
            return 0
        if self.size < _MAGIC_SIZE:
            self._magic += data[: _MAGIC_SIZE - self.size]
        taken = self._walk(data) if self.is_hprof else len(data)
        self.size += taken
        return taken

    def _walk(self, data: bytes | memoryview) -> int:
        unpack, header_size = _TAG_AND_LENGTH.unpack_from, _TAG_AND_LENGTH.size
        stop_at_end = self._may_stop and self._magic == _ANDROID_MAGIC
        at = self._next_record - self.size  # negative when a header began in an earlier piece
        last_start = len(data) - header_size
        heap_tag = self._last_heap_tag
        while at <= last_start:
            if at >= 0:
                tag, length = unpack(data, at)
            else:
                tag, length = unpack(self._split_header + data[:header_size])
            at += header_size + length
            if tag == HEAP_DUMP_SEGMENT or tag == HEAP_DUMP:  # noqa: SIM109  (faster)
                heap_tag = tag
            elif tag == HEAP_DUMP_END:
                heap_tag = tag
                if stop_at_end and length == 0:
                    self.stopped = True
                    break
        self._last_heap_tag = heap_tag
        self._next_record = self.size + at
        if self.stopped:
            return at
        self._split_header = self._split_header + data if at < 0 else bytes(data[at:])
        return len(data)
