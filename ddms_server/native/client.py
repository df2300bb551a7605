"""One heapprofd client: its handshake, its ring, and what its records add up to."""

import fcntl
import mmap
import os
import select
import socket
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from ddms_server.native.ledger import MOST_HEAPS, HeapLedger, Level
from ddms_server.native.stacks import StackCache
from ddms_server.native.symbols.files import MappedFile
from ddms_server.native.symbols.naming import Symbols
from protocol import ProtocolError
from protocol.heapprofd import Free, Malloc, RingReader, decode_record, encode_configuration
from protocol.pprof import Peak, Profile, Sample

RING_SIZE = 8 << 20
HANDSHAKE_TIMEOUT = 5.0
BLOCK_SECONDS = 10.0  # how long a program waits for a collector that gets nowhere
POLL_MS = 20
LARGEST_ADAPTED = 256 << 10


@dataclass(frozen=True)
class Sampling:
    interval: int
    adaptive: bool

    def encode(self) -> bytes:
        return encode_configuration(
            self.interval,
            {},
            block_seconds=BLOCK_SECONDS,
            adapt_below=RING_SIZE // 2 if self.adaptive else 0,
            adapt_up_to=max(LARGEST_ADAPTED, self.interval),
        )


class RingClient:
    """`serve` reads the ring. Other threads may ask for figures meanwhile, and afterwards."""

    def __init__(self, sock: socket.socket, pid: int, sampling: Sampling, symbols: Symbols) -> None:
        """Takes the socket, and hears the client out. Raises `OSError` or `ProtocolError`."""
        self._socket, self._symbols = sock, symbols
        self.was_left_running = False  # by `stop`
        self._level = Level()
        self._largest_interval = 0
        self._heaps: dict[int, HeapLedger] = {}
        self._losses: list[str] = []
        self._skipped = 0
        self._since = time.time_ns()
        self._turn = threading.Lock()
        self._waiting = threading.Lock()  # held by one who wants a turn, so that it gets the next
        self._is_open = True
        self._is_stopped = False
        with ExitStack() as held:
            held.enter_context(sock)
            self._stacks = StackCache(self._receive_maps(held), pid, symbols.files)
            held.callback(self._stacks.close)
            held.callback(os.close, ring_fd := _sealed_memory())
            memory = held.enter_context(mmap.mmap(ring_fd, 0))
            self._ring = RingReader(held.enter_context(memoryview(memory)), mmap.PAGESIZE)
            held.callback(self._ring.release)
            self._answer = partial(socket.send_fds, sock, [sampling.encode()], [ring_fd])
            self._held = held.pop_all()

    def serve(self, *, outlasts_socket: bool, chore: Callable[[], None]) -> None:
        """Read the ring until the client disconnects, or with `outlasts_socket` until it exits.

        Our own hooks carry on when their program closes every descriptor. The `chore` is done
        between readings.
        """
        with suppress(OSError):  # then the socket is at its end, too
            self._answer()
        watched = select.poll()
        watched.register(self._socket, select.POLLIN)
        is_connected = True
        while self._is_open and not self._is_stopped:
            with self._caught_up():
                self._ring.pause()
            chore()
            if watched.poll(POLL_MS) and not self._receive():
                watched.unregister(self._socket)
                is_connected = False
            if not is_connected and not (outlasts_socket and self._stacks.has_program()):
                break
        with self._caught_up():
            self.was_left_running = self._is_stopped and self._stacks.has_program()
            self._finish(has_ended=not (is_connected and self._stacks.has_program()))

    def stop(self) -> None:
        self._is_stopped = True

    def live(self) -> tuple[int, int]:
        """Allocations and bytes."""
        with self._caught_up():
            return sum(heap.live_allocations() for heap in self._heaps.values()), self._level.bytes

    def peak(self) -> Peak:
        with self._caught_up():
            return self._level.peak(self._largest_interval)

    def mapped_files(self) -> set[MappedFile]:
        """Return the files whose code the program has now; none once it has ended."""
        with self._caught_up():
            if self._is_open:
                self._stacks.read_map()
            return self._stacks.files

    def reset(self) -> None:
        with self._caught_up():
            for heap in self._heaps.values():
                heap.reset()
            self._level.reset()
            self._since = time.time_ns()

    def profile(self, *, at_peak: bool = False) -> Profile:
        """The ring is read on while the stacks are named."""
        with self._caught_up():
            heaps, losses = self._heaps.values(), list(self._losses)
            if lost := self._skipped + sum(heap.lost for heap in heaps):
                losses.append(f"{lost:,} records were lost or malformed")
            rows = [(heap.name, *each) for heap in heaps for each in heap.totals(at_peak=at_peak)]
            profile = Profile(
                interval=self._largest_interval,
                time_ns=self._since,
                duration_ns=max(time.time_ns() - self._since, 0),
                losses=losses,
                peak=self._level.peak(self._largest_interval),
                is_at_peak=at_peak,
            )
        named = self._symbols.frames_of([stack for _, stack, _ in rows])
        for frames, (heap_name, _, figures) in zip(named, rows, strict=True):
            profile.samples.append(Sample(frames, heap_name, *figures))
        return profile

    def _receive_maps(self, held: ExitStack) -> int:
        """Take the handshake's descriptors, and return that of the program's maps file."""
        self._socket.settimeout(HANDSHAKE_TIMEOUT)
        byte, fds, _, _ = socket.recv_fds(self._socket, 1, 2)
        if not byte:
            raise ConnectionAbortedError
        for fd in fds:
            held.callback(os.close, fd)
        # The second is the program's memory, which a copied stack spares us from reading.
        if len(fds) != 2 or not stat.S_ISREG(os.fstat(fds[0]).st_mode):
            raise ProtocolError("it did not send its maps and mem files")
        return fds[0]

    def _receive(self) -> bytes:
        with suppress(OSError):
            return self._socket.recv(1 << 16)
        return b""

    @contextmanager
    def _caught_up(self) -> Iterator[None]:
        """Run the block with the lock held and the ring drained."""
        with self._waiting:
            self._turn.acquire()
        try:
            if self._is_open:
                self._drain()
            yield
        finally:
            self._turn.release()

    def _drain(self) -> None:
        try:
            trouble = self._ring.trouble  # first: what was sent before it is then in the ring
            for message in self._ring.messages():
                try:
                    self._apply(message)
                except ProtocolError:
                    self._skipped += 1
        except ProtocolError as error:
            trouble = str(error)
        if trouble:
            self._losses.append(trouble)
            self._is_open = False

    def _apply(self, message: bytes) -> None:
        record = decode_record(message)
        if (heap := self._heaps.get(record.heap)) is None:
            if len(self._heaps) >= MOST_HEAPS:
                raise ProtocolError("too many heaps")
            heap = self._heaps[record.heap] = HeapLedger(f"heap {record.heap}", self._level)
        if isinstance(record, Free):
            heap.apply(record.sequence, record.address)
        elif isinstance(record, Malloc):
            stack = self._stacks.of(record)
            heap.allocated(record.sequence, record.address, record.size, record.sample_size, stack)
        else:
            heap.name, heap.interval = record.name or heap.name, record.interval
            self._largest_interval = max(self._largest_interval, record.interval)
            self._stacks.read_map()

    def _finish(self, has_ended: bool) -> None:
        if self._is_open and has_ended and not self._ring.is_empty:
            self._losses.append("the program ended in the middle of a record")
        self._is_open = False
        for heap in self._heaps.values():
            heap.end()
        self._ring.shut_down()
        self._held.close()


def _sealed_memory() -> int:
    """Return a descriptor for the ring. It is sealed, or a client could shrink it under us."""
    fd = os.memfd_create("heapprofd_ringbuf", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, mmap.PAGESIZE + RING_SIZE)  # the first page has the ring's positions
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    return fd
