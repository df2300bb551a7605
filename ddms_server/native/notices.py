"""What the hooks say of all that goes unprofiled; `notices.c` sends it."""

import socket
import struct
import threading
from collections import Counter
from enum import IntEnum

CREDENTIALS = struct.Struct("iII")

_NOTICE = struct.Struct("ii64s")  # its kind, the pid of a child, and a file's name


class _Kind(IntEnum):
    STARTED, FORKED, WILL_EXEC, EXEC_FAILED, SPAWNED = range(5)
    OWN_MALLOC, OWN_NEW, DEEP_MALLOC, NAMESPACE = range(5, 9)
    UNCHECKED = 9


_LOSSES: dict[int, str] = {
    _Kind.OWN_MALLOC: "{} has a malloc of its own, which is not seen; build it with the system's",
    _Kind.OWN_NEW: "operator new of {} is not seen; put libstdc++.so.6 first in LD_PRELOAD",
    _Kind.DEEP_MALLOC: (
        "a plugin opened with RTLD_DEEPBIND may use the malloc of {}, which is not seen; "
        "build the plugin with the system's"
    ),
    _Kind.NAMESPACE: "the malloc of {}, which dlmopen loads apart, is not seen; use dlopen",
}


def deep_malloc_loss(file_name: str) -> str:
    """Return the sentence for a library whose malloc a deeply bound plugin could call unseen."""
    return _LOSSES[_Kind.DEEP_MALLOC].format(file_name)


class Notices:
    """Its answers are complete once it is closed. The system vouches for each sender's pid."""

    def __init__(self) -> None:
        self._losses: dict[int, frozenset[str]] = {}  # by pid
        self._unchecked_openings = Counter[int]()  # by pid
        self._allocators: dict[int, str] = {}  # by pid, the name of the file that the hooks call
        self._started: set[int] = set()
        self._has_forks = False
        self._spawned: dict[int, str] = {}  # a child may start before or after we hear of it
        self._in_exec: dict[int, str] = {}
        self._is_closed = False
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._reader = threading.Thread(target=self._read, daemon=True)

    @property
    def has_children(self) -> bool:
        return self._has_forks or len(self._started | self.unentered.keys()) > 1

    @property
    def unentered(self) -> dict[int, str]:
        """By pid, the programs that were started and that the hooks never entered."""
        spawned = {pid: name for pid, name in self._spawned.items() if pid not in self._started}
        return spawned | self._in_exec

    def losses_of(self, pid: int) -> list[str]:
        """Return a sentence for each way, so far, in which a process allocates unseen."""
        return sorted(self._losses.get(pid, ()))

    def allocator_if_unchecked(self, pid: int) -> str | None:
        """Return the hooked allocator's file name, if the hooks may have missed a deep plugin."""
        return self._allocators.get(pid) if self._unchecked_openings[pid] > 0 else None

    def listen(self, address: bytes) -> None:
        self._socket.bind(address)
        self._reader.start()

    def close(self) -> None:
        self._is_closed = True
        with self._socket:
            if self._reader.is_alive():
                self._socket.shutdown(socket.SHUT_RD)  # what has been sent can still be read
                self._reader.join()

    def _read(self) -> None:
        while True:
            data, control, _, _ = self._socket.recvmsg(
                _NOTICE.size, socket.CMSG_SPACE(CREDENTIALS.size)
            )
            if self._is_closed and not data:
                return
            if len(data) == _NOTICE.size:
                kind, child, name = _NOTICE.unpack(data)
                pid, _, _ = CREDENTIALS.unpack(control[0][2])
                self._note(kind, pid, child, name.rstrip(b"\0").decode(errors="replace"))

    def _note(self, kind: int, pid: int, child: int, name: str) -> None:
        match kind:
            case _Kind.STARTED:
                self._started.add(pid)
                self._losses.pop(pid, None)
                self._unchecked_openings.pop(pid, None)
                self._in_exec.pop(pid, None)
            case _Kind.FORKED:
                self._has_forks = True
            case _Kind.WILL_EXEC:
                self._in_exec[pid] = name
            case _Kind.EXEC_FAILED:
                self._in_exec.pop(pid, None)
            case _Kind.SPAWNED:
                self._spawned[child] = name
            case _Kind.UNCHECKED:
                self._allocators[pid] = name
                self._unchecked_openings[pid] += child
            case _ if kind in _LOSSES:
                loss = _LOSSES[kind].format(name)
                self._losses[pid] = frozenset({loss, *self._losses.get(pid, ())})
