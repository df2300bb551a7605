"""An end to our holds on programs that comes even if this process is stopped or hung.

A program that waits for us is let go when its connection ends. A kill ends it, but Ctrl-Z does not.
So a small process in a session of its own has a copy of each socket on which a program may be
waiting, and ends the connection if it hears nothing from us for `SILENT_SECONDS`. A disk that
stalls while the rest of this process runs on is the business of `pause`.

Windows can pass no sockets this way, and has no watchdog.
"""

import itertools
import json
import logging
import math
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import trio

from ddms_server.link import watchdog_process
from ddms_server.link.watchdog_process import (
    ALIVE,
    CONNECTION,
    FOLDER,
    FOR_HEIR,
    IDLE,
    LISTENER,
    MESSAGE,
    RELEASE,
    SILENT_SECONDS,
    URGENT,
)
from ddms_server.model.errors import cause_of

SIGN_OF_LIFE_EVERY = 2.0
RESTART_PAUSE = 10.0

log = logging.getLogger(__name__)


class Watchdog:
    """Its process starts at the first `guarding`. Keep `run` going for as long as it is used."""

    def __init__(self) -> None:
        self._keys = itertools.count(1)
        self._wanted: dict[int, tuple[bytes, Callable[[], int]]] = {}
        self._handed_over: set[int] = set()
        self._untold = deque[int]()  # the keys that have come or gone since the process was told
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._next_start = math.inf if sys.platform == "win32" else -math.inf
        self._last_sign = math.inf
        self._silence_ended = -math.inf

    def has_let_go_since(self, time: float) -> bool:
        """Whether we have been silent for so long, since then, that it cut what it guarded."""
        self._note_silence()
        return self._silence_ended > time

    async def run(self) -> None:
        try:
            while True:
                await trio.sleep(SIGN_OF_LIFE_EVERY)
                self._update()
        finally:
            self._next_start = math.inf
            self._end_process()

    def guarding(
        self, sock: trio.socket.SocketType, *, listening: bool = False
    ) -> AbstractContextManager[None]:
        """For a block in which a program may wait for us. It never blocks, and never fails."""
        return self._guarding(LISTENER if listening else CONNECTION, sock.fileno)

    def guarding_urgently(self, sock: trio.socket.SocketType) -> AbstractContextManager[None]:
        """Do as `guarding` does, but end the connection as soon as we are seen to be suspended."""
        return self._guarding(URGENT, sock.fileno)

    def guarding_idle(self, sock: trio.socket.SocketType) -> AbstractContextManager[None]:
        """Do as `guarding` does, but spare the connection unless its peer starts to send much."""
        return self._guarding(IDLE, sock.fileno)

    def get_ready(self) -> None:
        """Start its process now, so that what is guarded next is handed over without delay."""
        with self._guarding(FOLDER, lambda: -1):
            pass

    def guarding_folder(self, fd: int) -> AbstractContextManager[None]:
        """If we stop or die in the block, its pipes are drained. If we die, it is removed."""
        return self._guarding_descriptor(FOLDER, fd)

    async def remove_at_death(self, folder: Path) -> None:
        """Have a folder of ours removed if we die before this is cancelled."""
        if sys.platform != "win32":
            with ExitStack() as held:
                held.callback(os.close, fd := os.open(folder, os.O_RDONLY))
                held.enter_context(self.guarding_folder(fd))
                await trio.sleep_forever()

    @contextmanager
    def guarding_will(self, will: dict[str, str], *folders: int) -> Iterator[Callable[[], None]]:
        """If we die in the block, `service/heir.py` gets the will and these descriptors.

        It gives a function that has this done now, for work that must outlast our stop.
        """
        with ExitStack() as held:
            reading, writing = os.pipe()
            held.callback(os.close, reading)
            with os.fdopen(writing, "w", encoding="ascii") as pipe:
                json.dump(will, pipe)
            for fd in (*folders, reading):
                held.enter_context(self._guarding_descriptor(FOR_HEIR, fd))
            yield lambda: watchdog_process.start_heir([*folders, reading])

    def _guarding_descriptor(self, kind: bytes, fd: int) -> AbstractContextManager[None]:
        return self._guarding(kind, lambda: fd)

    @contextmanager
    def _guarding(self, kind: bytes, fileno: Callable[[], int]) -> Iterator[None]:
        self._wanted[key := next(self._keys)] = kind, fileno
        self._note_change(key, can_wait=kind == IDLE)
        try:
            yield
        finally:
            del self._wanted[key]
            self._note_change(key, can_wait=False)

    def _note_change(self, key: int, *, can_wait: bool) -> None:
        if self._channel:  # a new process is told of all
            self._untold.insert(len(self._untold) if can_wait else 0, key)
        self._update()

    def _update(self) -> None:
        """Tell the process what has changed. What does not fit now goes with the next update."""
        try:
            if self._wanted and not self._channel and trio.current_time() >= self._next_start:
                self._start_process()
            if channel := self._channel:
                self._note_silence()
                channel.send(MESSAGE.pack(ALIVE, 0))
                while self._untold:
                    self._tell(channel, self._untold[0])
                    self._untold.popleft()
        except BlockingIOError:
            pass
        except OSError as error:
            log.warning("the watchdog failed, and will be started again: %s", cause_of(error))
            self._end_process()

    def _tell(self, channel: socket.socket, key: int) -> None:
        if key in self._wanted:
            kind, fileno = self._wanted[key]
            if fileno() >= 0:
                socket.send_fds(channel, [MESSAGE.pack(kind, key)], [fileno()])
                self._handed_over.add(key)
        elif key in self._handed_over:
            channel.send(MESSAGE.pack(RELEASE, key))
            self._handed_over.remove(key)

    def _note_silence(self) -> None:
        now = trio.current_time()
        if now - self._last_sign >= SILENT_SECONDS:
            self._silence_ended = now
        self._last_sign = now if self._channel else math.inf

    def _start_process(self) -> None:
        self._next_start = trio.current_time() + RESTART_PAUSE
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        self._untold = deque(self._wanted)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog_process.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def _end_process(self) -> None:
        if self._channel:
            self._channel.close()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._channel = self._process = None
        self._handed_over.clear()
