"""A dump written by a forked child, while the program runs on."""

from __future__ import annotations

import _socket
import os
import signal
import time
from contextlib import closing, suppress

from . import allocators, fork, memory, unpatched
from .buffers import Buffers
from .heap import PythonHeap
from .session import AgentError, Session, describe
from .snapshot import Snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .exit_dump import ExitDumpFile

# What the child reports, after `fork.FILES_CLOSED`. A failure is followed by its reason.
_STREAMING, _DONE, _FAILED = b"S", b"D", b"F"


def dump(receiver: Session | ExitDumpFile, figures: dict[str, int], timeout: float) -> None:
    """Raises `AgentError` if nothing was sent, and `ConnectionError` if the dump was cut."""
    # The child reports on a socket, because the program may reap it and take its exit status.
    ours, childs = _socket.socketpair()
    with closing(ours):
        with closing(childs):
            snapshot = Snapshot()
            try:
                pid = fork.fork(snapshot, receiver.fileno(), ours.fileno(), childs.fileno())
            except OSError as error:
                raise AgentError(f"cannot fork: {error}; try `ddms dump --in-process`") from None
            if pid == 0:
                _be_the_child(receiver, snapshot, childs, figures, timeout)
        report = _await_child(pid, ours, timeout)
    if report == _STREAMING + _DONE:
        return
    if report.startswith(_STREAMING):
        raise ConnectionError("the dump was cut, so the connection is out of step")
    why = report[1:].decode(errors="replace")
    raise AgentError(why or "the child that writes the dump was killed, perhaps for lack of memory")


def _await_child(pid: int, reports: _socket.socket, timeout: float) -> bytes:
    """Reap the child, and return what it reported after closing its files."""
    deadline, report = time.monotonic() + timeout, b""
    try:
        while report != fork.FILES_CLOSED + _STREAMING + _DONE:
            reports.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (piece := reports.recv(4096)):
                break
            report += piece
    except OSError:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
        report += _FAILED + f"the dump was ended after {timeout:g} s (`dump_timeout`)".encode()
    with suppress(ChildProcessError):
        unpatched.waitpid(pid, 0)
    return report[1:] if report.startswith(fork.FILES_CLOSED) else report


def _be_the_child(
    receiver: Session | ExitDumpFile,
    snapshot: Snapshot,
    reports: _socket.socket,
    figures: dict[str, int],
    timeout: float,
) -> None:
    """It never returns, and runs no exit handler."""
    try:
        fork.close_all_but(receiver.fileno(), reports.fileno())
        memory.volunteer_for_oom_kill()
        unpatched.signal(signal.SIGALRM, signal.SIG_DFL)  # the deadline holds if the program exits
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.alarm(int(timeout) + 2)
        allocators.restore()
        snapshot.complete()
        heap = PythonHeap(snapshot, figures, Buffers(memory.file_mappings()), is_alone=True)
        receiver.send_dump(heap, on_start=lambda: _report(reports, _STREAMING))
        _report(reports, _DONE)
    except BaseException as error:
        _report(reports, _FAILED + describe(error).encode(errors="replace"))
        os._exit(1)  # while the error still holds the objects: freeing them would run finalizers
    finally:
        os._exit(0)


def _report(reports: _socket.socket, message: bytes) -> None:
    with suppress(OSError):  # the program has exited, and the dump is still worth finishing
        reports.sendall(message)
