"""Freeing a program that is stuck in a write to one of our sockets or pipes."""

import os
import select

import trio

from ddms_server.link.sockets import lent_out
from ddms_server.link.watchdog_process import cut_connection, has_backlog


class SocketSender:
    def __init__(self, sock: trio.socket.SocketType) -> None:
        self._socket = sock

    def is_held_up(self) -> bool:
        with lent_out(self._socket) as lent:
            return has_backlog(lent)

    async def let_go(self) -> None:
        own_thread = trio.CapacityLimiter(1)  # the shared ones may all be stuck on the disk
        with lent_out(self._socket) as lent:
            await trio.to_thread.run_sync(cut_connection, lent, limiter=own_thread)


class PipeSender:
    """The writer of a pipe whose reading end we have."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe

    def is_held_up(self) -> bool:
        poller = select.poll()
        poller.register(self._pipe, select.POLLIN)
        return poller.poll(0) == [(self._pipe, select.POLLIN)]  # and no POLLHUP: it is still there

    async def let_go(self) -> None:
        """Close the pipe, and leave an empty file under its number."""
        empty = os.open(os.devnull, os.O_RDONLY)
        os.dup2(empty, self._pipe, inheritable=False)
        os.close(empty)
