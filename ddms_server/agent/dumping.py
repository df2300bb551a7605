"""Taking a dump: in a forked child where that is possible, and never without the memory for it."""

from __future__ import annotations

import _socket
import gc
import os
import signal
import sys
import time
from contextlib import closing, suppress

from . import memory, unpatched
from .session import AgentError, Session, describe

try:
    from .heap import PythonHeap
    from .snapshot import Snapshot, can_fork
except ImportError as error:  # a Python built without ctypes still gives its figures
    _missing: str | None = error.name
else:
    _missing = None

# Estimates for each block that the interpreter has allocated.
WALK_BYTES = 150
COPIED_BYTES = 256
BASE_BYTES = 16 << 20

_STREAMING, _DONE, _FAILED = b"S", b"D", b"F"

_collector_is_paused = False


def dump(session: Session, in_process: bool, timeout: float) -> None:
    """Raises `AgentError` if nothing was sent, and `OSError` if the connection is lost."""
    if _missing:
        raise AgentError(f"dumps need the module {_missing}, which this Python lacks")
    forking = not in_process and can_fork()
    used = memory.usage()[1] or 0
    _check_headroom(forking, used)
    if forking:
        _dump_in_child(session, used, timeout)
        return
    global _collector_is_paused
    _collector_is_paused = gc.isenabled()
    gc.disable()  # our own allocations would run the program's finalizers on this thread
    try:
        snapshot = Snapshot()
        snapshot.take()
        session.send_dump(PythonHeap(snapshot, used))
    finally:
        resume_collector()


def resume_collector() -> None:
    """After an in-process dump, and in a worker that was forked during one."""
    global _collector_is_paused
    if _collector_is_paused:
        _collector_is_paused = False
        gc.enable()


def _check_headroom(forking: bool, used: int) -> None:
    room = memory.headroom()
    blocks = sys.getallocatedblocks() or used // 64
    for_walk = BASE_BYTES + blocks * WALK_BYTES
    # Counting a reference writes to the object, so the child copies each page that has one.
    needed = for_walk + forking * min(used, blocks * COPIED_BYTES)
    if room is not None and room < needed:
        advice = "raise its limit"
        if room >= for_walk:
            advice += f", or use `ddms dump --in-process`, which needs {for_walk >> 20} MiB"
        raise AgentError(
            f"a dump needs about {needed >> 20} MiB of memory, and {max(room, 0) >> 20} MiB is "
            f"free (the program uses {used >> 20} MiB); {advice}"
        )


def _dump_in_child(session: Session, used: int, timeout: float) -> None:
    # The child reports on a socket, because the program may reap it and take its exit status.
    ours, childs = _socket.socketpair()
    with closing(ours):
        with closing(childs):
            snapshot = Snapshot()
            try:
                pid = snapshot.fork()
            except OSError as error:
                raise AgentError(f"cannot fork: {error}; try `ddms dump --in-process`") from None
            if pid == 0:
                _be_the_child(session, snapshot, childs, used, timeout)
            del snapshot  # it holds the program's frames
        report = _await_child(pid, ours, timeout)
    if report == _STREAMING + _DONE:
        return
    if report.startswith(_STREAMING):
        raise ConnectionError("the dump was cut, so the connection is out of step")
    why = report[1:].decode(errors="replace")
    raise AgentError(why or "the child that writes the dump was killed, perhaps for lack of memory")


def _await_child(pid: int, reports: _socket.socket, timeout: float) -> bytes:
    deadline, report = time.monotonic() + timeout, b""
    try:
        while report != _STREAMING + _DONE:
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
    return report


def _be_the_child(
    session: Session, snapshot: Snapshot, reports: _socket.socket, used: int, timeout: float
) -> None:
    """It never returns, and runs no exit handler."""
    try:
        _close_all_but(session.socket.fileno(), reports.fileno())
        memory.volunteer_for_oom_kill()
        unpatched.signal(signal.SIGALRM, signal.SIG_DFL)  # the deadline holds if the program exits
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.alarm(int(timeout) + 2)
        heap = PythonHeap(snapshot, used)
        session.send_dump(heap, on_start=lambda: _report(reports, _STREAMING))
        _report(reports, _DONE)
    except BaseException as error:
        _report(reports, _FAILED + describe(error).encode(errors="replace"))
        os._exit(1)  # while the error still holds the objects: freeing them would run finalizers
    finally:
        os._exit(0)


def _report(reports: _socket.socket, message: bytes) -> None:
    with suppress(OSError):  # the program has exited, and the dump is still worth finishing
        reports.sendall(message)


def _close_all_but(*kept: int) -> None:
    """Else a file, lock or socket that the program closes would stay open until the dump ends."""
    try:
        end = max(map(int, os.listdir("/dev/fd"))) + 1
    except OSError:
        end = os.sysconf("SC_OPEN_MAX")
    start = 0
    for fd in [*sorted(kept), end]:
        if start < fd:
            os.closerange(start, fd)
        start = fd + 1
