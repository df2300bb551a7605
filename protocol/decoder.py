"""The debugger's reading of a VM's byte stream.

The grammar is written as generators that yield an event when they have one and None when they
need more input, so it reads from top to bottom however the bytes were split.
"""

import io
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from protocol import jdwp
from protocol.chunks import (
    CHUNK_HEADER_SIZE,
    DUMP_TAG,
    FROM_VM,
    QUICK_CHUNK_HEADER,
    Chunk,
    OwnAgent,
)
from protocol.errors import ProtocolError
from protocol.events import (
    Command,
    DumpData,
    DumpEnded,
    DumpStarted,
    Event,
    Handshake,
    Reply,
    Skipped,
)
from protocol.hprof import Framing

# The most that is ever held in memory. Dumps and skipped bytes have no such limit.
MAX_REPLY = 4 << 20
MAX_UNASKED = 256 << 10

T = TypeVar("T")
_Step = Generator[Event | None, None, T]
_NOTHING = memoryview(b"")


class _Header(NamedTuple):
    length: int
    id: int
    flags: int
    code: int


class Decoder:
    """Turns a VM's bytes into events. Any split of the same bytes gives the same events.

    `feed` copies nothing: the buffer may be reused once `next_event` has returned None or
    `DumpEnded`. After a `ProtocolError` the stream is out of step, and every call raises it.
    """

    def __init__(self) -> None:
        self._unread = _NOTHING
        self._offset = 0
        self._packet_end = 0
        self._awaited: dict[int, jdwp.Operation] = {}
        self._lengths_are_exact = False
        self._error: ProtocolError | None = None
        self._events = self._stream()

    @property
    def mid_packet(self) -> bool:
        return self._offset != self._packet_end

    def expect_reply(self, packet_id: int, operation: jdwp.Operation) -> None:
        """Only the request says how its reply is laid out. Other replies are skipped."""
        self._awaited[packet_id] = operation

    def forget_reply(self, packet_id: int) -> None:
        self._awaited.pop(packet_id, None)

    def feed(self, data: bytes | memoryview) -> None:
        self._unread = memoryview(bytes(self._unread) + data if self._unread else data)

    def next_event(self) -> Event | None:
        """The next event, or None if more bytes are needed."""
        if self._error:
            raise self._error
        try:
            return next(self._events)
        except ProtocolError as error:
            self._error = error
            raise

    def _stream(self) -> _Step[None]:
        yield from self._handshake()
        while True:
            yield from self._packet()

    def _handshake(self) -> _Step[None]:
        # An app that starts on Android 9 to 11 may send DDM packets before its echo.
        while (start := (yield from self._read(jdwp.HEADER_SIZE))) != jdwp.HANDSHAKE[: len(start)]:
            header = jdwp.HEADER.parse(start)
            is_ddm = header.flags == 0 and divmod(header.code, 256) == jdwp.DDM
            if not (is_ddm and jdwp.HEADER_SIZE <= header.length <= MAX_UNASKED):
                raise ProtocolError(f"expected the JDWP handshake, got {start!r}")
            self._packet_end = self._offset + header.length - jdwp.HEADER_SIZE
            yield from self._chunks()
        start += yield from self._read(len(jdwp.HANDSHAKE) - len(start))
        if start != jdwp.HANDSHAKE:
            raise ProtocolError(f"expected the JDWP handshake, got {start!r}")
        self._packet_end = self._offset
        yield Handshake()

    def _packet(self) -> _Step[None]:
        start = self._offset
        header = _Header(*jdwp.QUICK_HEADER.unpack((yield from self._read(jdwp.HEADER_SIZE))))
        if header.length < jdwp.HEADER_SIZE or header.flags not in (0, jdwp.REPLY_FLAG):
            raise ProtocolError(
                f"not a JDWP packet at byte {start}: "
                f"length {header.length}, flags {header.flags:#04x}"
            )
        self._packet_end = start + header.length
        if header.flags == jdwp.REPLY_FLAG:
            yield from self._reply(header)
        elif (operation := divmod(header.code, 256)) == jdwp.DDM:
            yield from self._chunks()
        elif header.length <= MAX_UNASKED:
            yield Command(operation, (yield from self._read(self._packet_left)))
        else:
            yield from self._skip_to(self._packet_end)
            yield Skipped(None, header.length, "it is too large")

    def _reply(self, header: _Header) -> _Step[None]:
        operation = self._awaited.pop(header.id, None)
        if operation is None:
            yield from self._skip_to(self._packet_end)
            yield Skipped(None, header.length, "nobody waits for that reply")
        elif operation == jdwp.DDM and not header.code:
            chunk = (yield from self._chunks()) if self._packet_left else None
            yield Reply(header.id, 0, chunk=chunk)
        elif header.length <= MAX_REPLY:
            yield Reply(header.id, header.code, (yield from self._read(self._packet_left)))
        else:
            raise ProtocolError(f"a reply of {header.length} bytes; the limit is {MAX_REPLY}")

    def _chunks(self) -> _Step[Chunk | None]:
        """Read the chunks that fill the packet, and return the first typed one."""
        first = yield from self._chunk()
        while self._packet_left:
            another = yield from self._chunk()
            first = first or another
        return first

    def _chunk(self) -> _Step[Chunk | None]:
        start = self._offset
        if self._packet_left < CHUNK_HEADER_SIZE:
            raise ProtocolError(f"no room for a DDM chunk header at byte {start}")
        letters, length = QUICK_CHUNK_HEADER.unpack((yield from self._read(CHUNK_HEADER_SIZE)))
        tag = letters.decode("latin-1")
        if length > self._packet_left:
            raise ProtocolError(
                f"chunk {tag!r} at byte {start} claims {length} bytes, "
                f"but its packet has {self._packet_left} left"
            )
        if tag == DUMP_TAG:
            yield from self._dump(length)
            return None
        if tag not in FROM_VM or length > MAX_UNASKED:
            yield from self._skip_to(self._offset + length)
            yield Skipped(tag, length, "it is too large" if tag in FROM_VM else "it is unknown")
            return None
        data = yield from self._read(length)
        try:
            chunk = FROM_VM.decode(tag, data)
        except ProtocolError as error:  # the framing still holds, so the stream goes on
            yield Skipped(tag, length, str(error))
            return None
        self._lengths_are_exact |= isinstance(chunk, OwnAgent)
        yield chunk
        return chunk

    def _dump(self, length: int) -> _Step[None]:
        framing = Framing(stop_at_android_end=not self._lengths_are_exact)
        yield DumpStarted(length, framing)
        while framing.size < length and not framing.stopped:
            while not self._unread:
                yield None
            yield DumpData(self._take(framing.feed(self._unread[: length - framing.size])))
        self._packet_end -= length - framing.size
        self._unread = memoryview(bytes(self._unread))  # let go of the caller's buffer
        yield DumpEnded()

    @property
    def _packet_left(self) -> int:
        return self._packet_end - self._offset

    def _read(self, count: int) -> _Step[bytes]:
        if len(self._unread) >= count:
            return bytes(self._take(count))
        held = io.BytesIO()
        held.write(self._take(count))
        while held.tell() < count:
            yield None
            held.write(self._take(count - held.tell()))
        return held.getvalue()  # which, unlike `bytes` of a bytearray, makes no copy

    def _skip_to(self, offset: int) -> _Step[None]:
        self._take(offset - self._offset)
        while self._offset < offset:
            yield None
            self._take(offset - self._offset)

    def _take(self, most: int) -> memoryview:
        piece = self._unread[:most]
        self._unread = self._unread[most:] or _NOTHING  # an empty slice would pin its buffer
        self._offset += len(piece)
        return piece
