"""The watchdog's own process: it lets programs go when the daemon has fallen silent.

It is run as a script, with the standard library alone, and ends when the daemon does, after
removing the folders that it was given, and starting the daemon's heir if there is work for one.
Messages come on stdin, which is a Unix socket. Any message is a sign of life.
"""

import os
import select
import shutil
import socket
import stat
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

MESSAGE = struct.Struct("cQ")  # a kind and a key
ALIVE, CONNECTION, IDLE, LISTENER, FOLDER, RELEASE = b"A", b"C", b"I", b"L", b"F", b"R"
FOR_HEIR, URGENT = b"H", b"U"
HEIR = "ddms_server.service.heir"

# Counted one by one, so that a pause of the whole machine is not taken for the daemon's.
SILENT_SECONDS = 20
URGENT_TICK = 0.05  # seconds between looks at the daemon, each of which reads one small file
DRAIN_SECONDS = 0.2
START_SECONDS = 10.0  # for a JVM to start in, which takes several on a loaded machine
LINGER_SECONDS = 3.0  # for it to act on a resume
BEGINS_WITHIN, JOINS_WITHIN = 1.0, 60.0  # a dump that a JVM was asked for just before we died
# More than an idle peer's answers add up to, and less than any socket holds before it blocks one.
BACKLOG_BYTES = 16 << 10

_HANDSHAKE = b"JDWP-Handshake"
_FIRST_PACKET_END = len(_HANDSHAKE) + 11  # of its header, which ends in its command
_EVENT = b"\x40\x64"
_RESUME = struct.pack(">IIBBB", 11, 1, 0, 1, 9)


def main() -> None:
    daemon = socket.socket(fileno=0)
    guarded: dict[int, tuple[bytes, socket.socket]] = {}
    folders: dict[int, int] = {}
    for_heir: dict[int, int] = {}
    silent_for = 0.0
    while True:
        urgent = [key for key, (kind, _) in guarded.items() if kind == URGENT]
        tick = URGENT_TICK if urgent else 1
        if select.select([daemon], [], [], tick)[0]:
            message, fds, _, _ = socket.recv_fds(daemon, MESSAGE.size, 1)
            if len(message) < MESSAGE.size:
                break
            silent_for, (kind, key) = 0, MESSAGE.unpack(message)
            if fds and kind == FOLDER:
                folders[key] = fds[0]
            elif fds and kind == FOR_HEIR:
                for_heir[key] = fds[0]
            elif fds:
                guarded[key] = kind, socket.socket(fileno=fds[0])
            elif kind == RELEASE and key in guarded:
                guarded.pop(key)[1].close()
            elif kind == RELEASE and key in folders:
                os.close(folders.pop(key))
            elif kind == RELEASE and key in for_heir:
                os.close(for_heir.pop(key))
        elif urgent and _is_suspended(os.getppid()):
            for key in urgent:
                with guarded.pop(key)[1] as sock:
                    cut_connection(sock)
        elif (silent_for := silent_for + tick) >= SILENT_SECONDS:
            for key, (kind, sock) in list(guarded.items()):
                if kind in (CONNECTION, URGENT) or (kind == IDLE and has_backlog(sock)):
                    cut_connection(sock)
                    guarded.pop(key)[1].close()
            for kind, sock in guarded.values():
                if kind == LISTENER:
                    _turn_away_waiting(sock)
            for folder in folders.values():
                _free_writers(folder)
    for _, sock in guarded.values():
        sock.close()
    for folder in folders.values():
        _free_writers(folder)
    if for_heir:
        start_heir(list(for_heir.values()))
    for folder in folders.values():
        _wait_for_parts(folder)
        _remove(folder)


def _is_suspended(pid: int) -> bool:
    """Return whether a signal has stopped a process, as Ctrl-Z does. Only Linux tells."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:  # noqa: PTH123
        return status.read().rpartition(b")")[2].startswith(b" T")
    return False


def start_heir(fds: list[int]) -> None:
    """Start the process that carries out a daemon's wills, and do not wait for it."""
    with suppress(OSError):
        subprocess.Popen(
            [sys.executable, "-P", "-m", HEIR, *map(str, fds)],
            pass_fds=fds,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def _free_writers(folder: int) -> None:
    """A JVM is paused while its pipe is full, and waits for ever to open one with no reader."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if stat.S_ISFIFO(os.lstat(name, dir_fd=folder).st_mode):
                pipe = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
                os.unlink(name, dir_fd=folder)
                threading.Thread(target=_drain, args=[pipe]).start()


def _drain(pipe: int) -> None:
    time.sleep(DRAIN_SECONDS)  # for a writer that is just opening it
    os.set_blocking(pipe, True)
    while os.read(pipe, 1 << 20):
        pass
    os.close(pipe)


def _wait_for_parts(folder: int) -> None:
    """Return when a JVM has joined the parts of its dump. It logs an error if they vanish first."""
    time.sleep(BEGINS_WITHIN)
    deadline = time.monotonic() + JOINS_WITHIN
    with suppress(OSError):
        while any(".hprof.p" in name for name in os.listdir(folder)):
            if time.monotonic() > deadline:  # it has died too
                return
            time.sleep(DRAIN_SECONDS)


def _remove(folder: int) -> None:
    with suppress(OSError):
        parent = os.open("..", os.O_RDONLY, dir_fd=folder)
        for name in os.listdir(parent):
            with suppress(OSError):
                if os.path.samestat(os.lstat(name, dir_fd=parent), os.fstat(folder)):
                    shutil.rmtree(name, dir_fd=parent)


def has_backlog(sock: socket.socket) -> bool:
    """Return whether so much is unread, on a socket that does not block, that its peer may wait."""
    try:
        return len(sock.recv(BACKLOG_BYTES, socket.MSG_PEEK)) == BACKLOG_BYTES
    except OSError:
        return False


def cut_connection(sock: socket.socket) -> None:
    """End a connection that another thread or process still has open, so that closing would not.

    Reading frees a peer that is stuck in a write. Whatever it sends after the last step is reset.
    """
    with suppress(OSError):
        sock.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + DRAIN_SECONDS
        while time.monotonic() < deadline:
            try:
                if not sock.recv(1 << 20):
                    return
            except BlockingIOError:
                time.sleep(0.005)
        sock.shutdown(socket.SHUT_RD)
        while sock.recv(1 << 20):
            pass


def _turn_away_waiting(listener: socket.socket) -> None:
    """A JVM that dials in does not start until it has a handshake, and maybe a resume."""
    heard: dict[socket.socket, bytes] = {}
    with suppress(OSError):
        while True:
            heard[peer := listener.accept()[0]] = b""
            peer.setblocking(False)
            peer.send(_HANDSHAKE)
    # Java 8 and 11 lose their stdin if they are dropped before they have started.
    deadline = time.monotonic() + START_SECONDS
    while heard and time.monotonic() < deadline:
        time.sleep(0.05)
        for peer, said in heard.items():
            with suppress(OSError):
                if len(said) < _FIRST_PACKET_END:
                    heard[peer] = said + peer.recv(_FIRST_PACKET_END - len(said))
                    if heard[peer][_FIRST_PACKET_END - len(_EVENT) :] == _EVENT:
                        peer.send(_RESUME)
                        deadline = max(deadline, time.monotonic() + LINGER_SECONDS)
    for peer in heard:
        with peer, suppress(OSError):
            peer.recv(4096)  # or the close would be a reset


if __name__ == "__main__":
    main()
