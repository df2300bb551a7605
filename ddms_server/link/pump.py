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
from functools import partial
from typing import Protocol, TypeVar

import trio

from ddms_server.link.pause import Pause
from ddms_server.link.sockets import lent_out
from ddms_server.link.workers import TURN_SECONDS, WORKERS, new_worker
from protocol import Decoder
from protocol.events import DumpData

BUFFER_SIZE = 1 << 20
LINGER_SECONDS = 0.002
BYTES_PER_LINGER = 32 << 10  # what a sender must deliver to earn one

T = TypeVar("T")

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # needs no descriptor
_spare_buffers: list[memoryview] = []


class PeerClosed(Exception):
    """The stream reached its end."""


class BodySink(Protocol):
    def write(self, data: memoryview) -> None:
        """Called on a worker thread. It must not fail: the program is frozen until all is read."""


async def receive_body(
    sock: trio.socket.SocketType,
    decoder: Decoder,
    sink: BodySink,
    pause: Pause,
    stall_timeout: float,
) -> None:
    """Pass the dump that `decoder` has just started to `sink`, up to its end.

    Raises `PeerClosed`, `OSError`, `DiskTooSlow`, or `trio.TooSlowError` if the peer stalls. A
    cancellation waits for the worker's turn to end, so the sink and the socket are free on return.
    """
    with lent_out(sock) as lent:
        turn = partial(_turn, lent, decoder, sink, pause)
        await _take_turns(turn, lent.fileno(), pause, stall_timeout)


async def receive_pipe(
    pipe: int, take: Callable[[memoryview], bool], pause: Pause, stall_timeout: float
) -> None:
    """Do the same for a pipe that does not block and has had a writer, until that closes it.

    `take` is called on a worker thread, and returns whether it wants more.
    """
    await _take_turns(partial(_pipe_turn, pipe, take, pause), pipe, pause, stall_timeout)


async def _take_turns(
    turn: Callable[[], bool], source: int, pause: Pause, stall_timeout: float
) -> None:
    async with new_worker() as worker:
        while True:
            with pause.waiting():
                if await worker.run(turn):
                    return
            pause.raise_if_cut_short()
            with trio.fail_after(stall_timeout):
                await trio.lowlevel.wait_readable(source)


def _pipe_turn(pipe: int, take: Callable[[memoryview], bool], pause: Pause) -> bool:
    deadline = time.monotonic() + TURN_SECONDS
    with _buffer() as buffer:
        while time.monotonic() < deadline:
            try:
                count = os.readv(pipe, [buffer])
            except BlockingIOError:
                if _more_comes_soon(pipe):
                    continue
                break
            pause.raise_if_cut_short()
            if not count or not _charged(take, buffer[:count], pause):
                return True
    return False


def _turn(sock: socket.socket, decoder: Decoder, sink: BodySink, pause: Pause) -> bool:
    """Move what has arrived, and say whether the dump has ended."""
    deadline = time.monotonic() + TURN_SECONDS
    earned = 0
    with _buffer() as buffer:
        while True:
            while isinstance(event := decoder.next_event(), DumpData):
                _charged(sink.write, event.data, pause)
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
            finally:
                pause.raise_if_cut_short()  # letting go discards bytes, so these may follow a gap
            if not count:
                raise PeerClosed
            earned += count
            decoder.feed(buffer[:count])


def _charged(write: Callable[[memoryview], T], data: memoryview, pause: Pause) -> T:
    began = time.monotonic()
    result = write(data)
    pause.charge(time.monotonic() - began, len(data))
    return result


def _more_comes_soon(source: socket.socket | int) -> bool:
    with _Selector() as selector:
        selector.register(source, selectors.EVENT_READ)
        return bool(selector.select(LINGER_SECONDS))


@contextmanager
def _buffer() -> Iterator[memoryview]:
    try:
        buffer = _spare_buffers.pop()
    except IndexError:
        buffer = memoryview(bytearray(BUFFER_SIZE))
    try:
        yield buffer
    finally:
        if len(_spare_buffers) < WORKERS:  # more are in use only while the disk is stuck
            _spare_buffers.append(buffer)
