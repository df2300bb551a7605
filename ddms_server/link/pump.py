"""The fast path: a dump's body, from the socket to its sink.

The socket is lent to a worker thread, which receives into one reused buffer and writes from it,
with no hop between threads for each piece. A worker waits only for a moment, and only for a
sender that has just been fast. Otherwise trio does the waiting, so slow senders hold no workers.
"""

import os
import selectors
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import trio

from ddms_server.link.sockets import lent_out
from protocol import Decoder
from protocol.events import DumpData

# One core is left for the requests of other runtimes, which busy workers would starve.
WORKERS = min(8, max(1, (os.cpu_count() or 2) - 1))
BUFFER_SIZE = 1 << 20
TURN_SECONDS = 0.05  # then other dumps, and cancellation, get their chance
LINGER_SECONDS = 0.002
BYTES_PER_LINGER = 32 << 10  # what a sender must deliver to earn one

_workers = trio.lowlevel.RunVar[trio.CapacityLimiter]("dump workers")
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # needs no descriptor
_spare_buffers: list[memoryview] = []


class PeerClosed(Exception):
    """The stream reached its end."""


class BodySink(Protocol):
    def write(self, data: memoryview) -> None:
        """Called on a worker thread. It must not fail: the program is frozen until all is read."""


async def receive_body(
    sock: trio.socket.SocketType, decoder: Decoder, sink: BodySink, stall_timeout: float
) -> None:
    """Pass the dump that `decoder` has just started to `sink`, up to its end.

    Raises `PeerClosed`, `OSError`, or `trio.TooSlowError` on a stall. A cancellation waits for
    the worker's turn to end, so the sink and the socket are free when this returns.
    """
    with lent_out(sock) as lent:
        while not await trio.to_thread.run_sync(_turn, lent, decoder, sink, limiter=_limiter()):
            with trio.fail_after(stall_timeout):
                await trio.lowlevel.wait_readable(sock)


async def receive_pipe(pipe: int, take: Callable[[memoryview], bool], stall_timeout: float) -> None:
    """The same for a pipe that does not block and has had a writer, until that closes it.

    `take` is called on a worker thread, and returns whether it wants more.
    """
    while not await trio.to_thread.run_sync(_pipe_turn, pipe, take, limiter=_limiter()):
        with trio.fail_after(stall_timeout):
            await trio.lowlevel.wait_readable(pipe)


def _pipe_turn(pipe: int, take: Callable[[memoryview], bool]) -> bool:
    deadline = time.monotonic() + TURN_SECONDS
    with _buffer() as buffer:
        while time.monotonic() < deadline:
            try:
                count = os.readv(pipe, [buffer])
            except BlockingIOError:
                if _more_comes_soon(pipe):
                    continue
                break
            if not count or not take(buffer[:count]):
                return True
    return False


def _turn(sock: socket.socket, decoder: Decoder, sink: BodySink) -> bool:
    """Move what has arrived, and say whether the dump has ended."""
    deadline = time.monotonic() + TURN_SECONDS
    earned = 0
    with _buffer() as buffer:
        while True:
            while isinstance(event := decoder.next_event(), DumpData):
                sink.write(event.data)
            if event is not None:
                return True
            if time.monotonic() > deadline:
                return False
            try:
                count = sock.recv_into(buffer)
            except BlockingIOError:
                earned -= BYTES_PER_LINGER
                if earned < 0 or not _more_comes_soon(sock):
                    return False
                continue
            if not count:
                raise PeerClosed
            earned += count
            decoder.feed(buffer[:count])


def _more_comes_soon(source: socket.socket | int) -> bool:
    with _Selector() as selector:
        selector.register(source, selectors.EVENT_READ)
        return bool(selector.select(LINGER_SECONDS))


def _limiter() -> trio.CapacityLimiter:
    try:
        return _workers.get()
    except LookupError:
        _workers.set(trio.CapacityLimiter(WORKERS))
        return _workers.get()


@contextmanager
def _buffer() -> Iterator[memoryview]:
    try:
        buffer = _spare_buffers.pop()
    except IndexError:
        buffer = memoryview(bytearray(BUFFER_SIZE))
    try:
        yield buffer
    finally:
        _spare_buffers.append(buffer)
