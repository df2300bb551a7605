"""One JDWP connection, from the debugger's side.

Three rules keep the observed program safe, and are enforced here so that no caller can slip:
nothing is ever sent in reply to the VM, DDM goes only to a peer known to speak it, and no packet
goes out in part.
"""

import itertools
import math
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import Protocol

import trio

from ddms_server.link.pause import DiskTooSlow, Pause, bounded_pause
from ddms_server.link.pump import BodySink, PeerClosed, receive_body
from ddms_server.link.senders import SocketSender
from ddms_server.link.sockets import UNUSABLE, hang_up, lent_out
from ddms_server.link.throttle import Throttle
from ddms_server.link.watchdog import Watchdog
from ddms_server.model import endings
from ddms_server.model.errors import Disconnected, NotSupported, TimedOut, cause_of
from protocol import Decoder, ProtocolError, jdwp
from protocol.chunks import Chunk, HeapInfo
from protocol.events import Command, DumpStarted, Event, Handshake, Reply, Skipped
from protocol.hprof import Framing

HANDSHAKE_TIMEOUT = 10.0
WRITE_TIMEOUT = 10.0
QUIET = 0.1
IDLE_POLL = 0.01
MOST_UNHEEDED = 4  # requests whose replies may come late; those to older ones count as skipped
READ_SIZE = 64 << 10
LARGE_READ_SIZE = 1 << 20  # while a reply is due, which may be a piece of a JVM's dump

PACKETS_PER_SECOND = 2000
DUMP_COST = 40  # in packets: a dump takes files and syncs, however small it is

RESET = "the connection was reset: the program exited or was killed, or the link broke"
OUT_OF_STEP = "a write was interrupted, which left the connection out of step"


class DumpSink(BodySink, Protocol):
    async def finish(self, framing: Framing, cut: str | None = None) -> object:
        """Called once, also under cancellation. `cut` says why the body ended early."""


class Receiver(Protocol):
    """Whoever takes what the VM sends."""

    def on_event(self, event: Chunk | Command | Skipped) -> None: ...

    async def open_dump(self, announced: int) -> DumpSink: ...


class PendingReply:
    def __init__(self) -> None:
        self._settled = trio.Event()
        self._result: Reply | str = ""

    @property
    def is_settled(self) -> bool:
        return self._settled.is_set()

    def settle(self, result: Reply | str) -> None:
        """With the reply, or with the reason that none will come."""
        if not self._settled.is_set():
            self._result = result
            self._settled.set()

    async def wait(self) -> Reply:
        await self._settled.wait()
        if isinstance(self._result, str):
            raise Disconnected(self._result)
        return self._result


class Connection:
    """Call `handshake`, then keep `run` going while other tasks make requests.

    The caller owns the stream, and closes it once `run` has returned.
    """

    def __init__(
        self, stream: trio.SocketStream, address: str, *, stall_timeout: float, watchdog: Watchdog
    ) -> None:
        self.address = address
        self.speaks_ddm = False
        self.complains_of_resets = False
        self.close_reason: str | None = None
        self.farewell: Chunk | None = None
        self._socket = stream.socket
        self._stall_timeout = stall_timeout
        self._watchdog = watchdog
        self._decoder = Decoder()
        self._throttle = Throttle(PACKETS_PER_SECOND, address)
        self._socket_lock = trio.StrictFIFOLock()
        self._packet_ids = itertools.count(1)
        self._pending: dict[int, PendingReply] = {}
        self._reader_scope = trio.CancelScope()
        self._between_packets = trio.lowlevel.ParkingLot()
        self._idle_since = math.inf
        self._was_reset = False
        self._is_mid_write = False
        self._unheeded: list[int] = []
        self._before_echo: Chunk | None = None

    async def handshake(self) -> None:
        """The debugger speaks first, whoever dialled. Raises `Disconnected`."""
        try:
            with trio.fail_after(HANDSHAKE_TIMEOUT):
                await self._write(jdwp.HANDSHAKE)
                while not isinstance(event := await self._next_event(), Handshake):
                    if isinstance(event, Chunk):
                        self._before_echo = event
                    await self._throttle.spend(1)
        except trio.TooSlowError:
            raise Disconnected(f"no JDWP handshake within {HANDSHAKE_TIMEOUT:g} s") from None
        except ProtocolError as error:
            raise Disconnected(str(error)) from None
        except (PeerClosed, OSError):
            raise Disconnected("the peer closed the connection before its handshake") from None

    async def run(self, receiver: Receiver) -> str:
        """Read until the connection ends, and return the reason. Open requests then fail."""
        try:
            with self._reader_scope, self._watchdog.guarding_idle(self._socket):
                if self._before_echo:
                    receiver.on_event(self._before_echo)
                while True:
                    await self._dispatch(await self._next_event(), receiver)
        except (ProtocolError, PeerClosed, OSError, DiskTooSlow, trio.TooSlowError) as error:
            self.close(self._explain(error))
        finally:
            self.close(endings.LET_GO)
            await self._say_farewell()
            if self.complains_of_resets:
                await hang_up(self._socket)
        return str(self.close_reason)

    def close(self, reason: str) -> None:
        """End `run` and fail every request. The first reason given stands."""
        self.close_reason = self.close_reason or reason
        self._reader_scope.cancel()
        self._between_packets.unpark_all()
        for pending in self._pending.values():
            pending.settle(self.close_reason)

    def holding_program(self) -> AbstractContextManager[None]:
        """For a block in which the program may wait for us. If we stop, the connection is cut."""
        return self._watchdog.guarding(self._socket)

    def watching_program(self) -> AbstractContextManager[None]:
        """Do as `holding_program` does, for work that is worth no pause: Ctrl-Z cuts it at once."""
        return self._watchdog.guarding_urgently(self._socket)

    async def wait_until_idle(self) -> None:
        """Return when closing would cut no dump: the reader waits between packets, or has ended."""
        while not self.close_reason and self._idle_since == math.inf:
            await trio.sleep(IDLE_POLL)

    async def wait_for_quiet(self) -> None:
        """Return once the peer has had nothing to say for a moment.

        A simple agent pushes its chunks and closes. A question that it left unread would turn
        that close into a reset, which discards whatever it has not sent yet.
        """
        while self._idle_since + QUIET > trio.current_time() or self._socket.is_readable():
            await trio.sleep(QUIET / 4)

    async def request(
        self, operation: jdwp.Operation, body: bytes = b"", *, timeout: float
    ) -> Reply:
        """Send a command and return its reply. Raises `Disconnected` or `TimedOut`."""
        with trio.move_on_after(timeout):
            async with self.posted(operation, body) as [pending]:
                return await pending.wait()
        raise TimedOut(f"no answer within {timeout:g} s")

    async def ask(self, chunk: Chunk) -> Reply:
        return await self.request(jdwp.DDM, chunk.encode(), timeout=math.inf)

    async def tell(self, chunk: Chunk) -> None:
        """Send a chunk whose reply, if one comes, is of no interest."""
        await self._send(self._unheeded_packet(chunk))

    def tell_now(self, chunk: Chunk) -> bool:
        """As `tell`, for a small chunk. Returns False, with nothing sent, if it must wait."""
        if self._socket_lock.locked() or self._decoder.mid_packet or self.close_reason:
            return False
        packet = self._unheeded_packet(chunk)
        try:
            with lent_out(self._socket) as lent:
                sent = lent.send(packet)
        except OSError as error:
            self._was_reset |= not isinstance(error, BlockingIOError)
            return False
        if sent < len(packet):
            self._is_mid_write = True
            self.close(OUT_OF_STEP)
        return True

    @asynccontextmanager
    async def posted(
        self, operation: jdwp.Operation, *bodies: bytes
    ) -> AsyncIterator[list[PendingReply]]:
        """Send commands with one write. Replies that come after the block are dropped."""
        self._refuse_if_unsafe(operation)
        commands = {self._new_id(): body for body in bodies}
        for packet_id in commands:
            self._pending[packet_id] = PendingReply()
            self._decoder.expect_reply(packet_id, operation)
        try:
            packets = (jdwp.encode_command(n, operation, body) for n, body in commands.items())
            await self._send(b"".join(packets))
            yield [self._pending[packet_id] for packet_id in commands]
        finally:
            for packet_id in commands:
                if not self._pending.pop(packet_id).is_settled:
                    self._stop_waiting(packet_id)

    def _unheeded_packet(self, chunk: Chunk) -> bytes:
        self._refuse_if_unsafe(jdwp.DDM)
        self._decoder.expect_reply(packet_id := self._new_id(), jdwp.DDM)
        self._stop_waiting(packet_id)
        return jdwp.encode_command(packet_id, jdwp.DDM, chunk.encode())

    def _stop_waiting(self, packet_id: int) -> None:
        self._unheeded.append(packet_id)
        if len(self._unheeded) > MOST_UNHEEDED:
            self._decoder.forget_reply(self._unheeded.pop(0))

    def _refuse_if_unsafe(self, operation: jdwp.Operation) -> None:
        if operation == jdwp.DDM and not self.speaks_ddm:
            raise NotSupported("the peer is not known to speak DDM, which can crash other VMs")

    def _new_id(self) -> int:
        return next(self._packet_ids) & 0xFFFFFFFF

    async def _send(self, packets: bytes) -> None:
        async with self._socket_lock:
            while self._decoder.mid_packet and not self.close_reason:
                await self._between_packets.park()
            await self._write(packets)

    async def _say_farewell(self) -> None:
        if self.farewell and not self._is_mid_write:
            packet = jdwp.encode_command(self._new_id(), jdwp.DDM, self.farewell.encode())
            with trio.move_on_after(QUIET, shield=True), suppress(*UNUSABLE):
                await self._socket.send(packet)

    async def _write(self, packet: bytes) -> None:
        if self.close_reason:
            raise Disconnected(self.close_reason)
        sent = 0
        try:
            with trio.fail_after(WRITE_TIMEOUT):
                while sent < len(packet):
                    sent += await self._socket.send(memoryview(packet)[sent:])
                    self._is_mid_write = sent < len(packet)
        except trio.TooSlowError:
            self.close(f"the peer read nothing for {WRITE_TIMEOUT:g} s")
            raise Disconnected(self.close_reason) from None
        except (OSError, trio.ClosedResourceError):
            # The reader goes on: a whole dump may still wait in the socket.
            self._was_reset = True
            raise Disconnected(self.close_reason or "the peer closed the connection") from None
        finally:
            if 0 < sent < len(packet):
                self.close(OUT_OF_STEP)

    async def _next_event(self) -> Event:
        while True:
            event = self._decoder.next_event()
            if not self._decoder.mid_packet:
                self._between_packets.unpark_all()
            if event is not None:
                return event
            await self._wait_readable()
            self._receive_some()

    async def _wait_readable(self) -> None:
        # Waiting apart from receiving keeps an idle connection from holding a buffer.
        if self._decoder.mid_packet:
            with trio.fail_after(self._stall_timeout):
                await trio.lowlevel.wait_readable(self._socket)
        else:
            self._idle_since = trio.current_time()
            await trio.lowlevel.wait_readable(self._socket)
            self._idle_since = math.inf

    def _receive_some(self) -> None:
        """Not through trio, which would give every other task one more turn first."""
        with lent_out(self._socket) as lent, suppress(BlockingIOError):
            if not (data := lent.recv(LARGE_READ_SIZE if self._pending else READ_SIZE)):
                raise PeerClosed
            self._decoder.feed(data)

    async def _dispatch(self, event: Event, receiver: Receiver) -> None:
        match event:
            case Reply(id=packet_id):
                if pending := self._pending.get(packet_id):
                    pending.settle(event)
            case DumpStarted():
                await self._receive_dump(event, receiver)
                await self._throttle.spend(DUMP_COST)
            case Chunk() | Command() | Skipped():
                receiver.on_event(event)
                # The turn lets whoever waited for an earlier reply act before a later one comes.
                await self._throttle.spend(1, may_keep_turn=isinstance(event, HeapInfo))

    async def _receive_dump(self, started: DumpStarted, receiver: Receiver) -> None:
        with self.holding_program():
            async with bounded_pause(SocketSender(self._socket), self.address) as pause:
                await self._store_dump(started, receiver, pause)
        pause.raise_if_cut_short()

    async def _store_dump(self, started: DumpStarted, receiver: Receiver, pause: Pause) -> None:
        with pause.on_disk():
            sink = await receiver.open_dump(started.length)
        cut = None
        try:
            await receive_body(self._socket, self._decoder, sink, pause, self._stall_timeout)
        except BaseException as error:
            cut = self.close_reason or self._explain(error)
            raise
        finally:
            pause.renew()
            with pause.on_disk():  # nothing is read meanwhile, and the peer may send another
                await sink.finish(started.framing, cut)

    def _explain(self, error: BaseException) -> str:
        match error:
            case trio.TooSlowError():
                return f"the peer stalled: nothing came for {self._stall_timeout:g} s"
            case trio.Cancelled():
                return endings.DAEMON_STOPPED
            case PeerClosed() | ConnectionResetError() | BrokenPipeError():
                reset = self._was_reset or not isinstance(error, PeerClosed)
                if reset and self._decoder.mid_packet:
                    return RESET
                return "the peer closed the connection"
        return cause_of(error)
