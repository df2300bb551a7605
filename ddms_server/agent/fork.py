"""A fork that the program cannot notice in the lives of its objects and files.

`os.fork` would not do. In the child it calls `PyOS_AfterFork_Child`, which frees the data of every
other thread. That would hide it from the dump, and run its finalizers: a thread's database
connection would say goodbye on the socket that the program still uses. So the child takes its
snapshot, which keeps all that alive, just before that call. The parent never holds any of it.
"""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from functools import partial
from itertools import chain, compress, tee

from . import frames, gil

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .snapshot import Snapshot

FILES_CLOSED = b"C"
CLOSING_TIMEOUT = 1.0
UNREACHABLE_THRESHOLD = 2**31 - 1
SPARE_DESCRIPTORS = 64  # the program may open more between our count and the fork


_HAS_FORK = hasattr(os, "fork") and hasattr(ctypes.pythonapi, "PyOS_BeforeFork")
if _HAS_FORK:
    _before_fork = gil.python_api("PyOS_BeforeFork", None)
    _after_fork_in_parent = gil.python_api("PyOS_AfterFork_Parent", None)
    _after_fork_in_child = gil.python_api("PyOS_AfterFork_Child", None)


def is_possible() -> bool:
    """Not in a free-threaded build, even with its GIL on.

    There a fork stops the world, and the child's snapshot would wait for ever to stop it again.
    """
    return _HAS_FORK and "t" not in sys.abiflags


def fork(snapshot: Snapshot, connection: int, parents_end: int, childs_end: int) -> int:
    """Like `os.fork`. The child has its collector off, and the snapshot's steps have run there.

    The child closes every descriptor but `connection` and `childs_end`, and then writes
    FILES_CLOSED to that end of a socket pair. The program goes on only then. Otherwise a file that
    it closed would stay locked for a while, or a port bound.
    """
    kept = (connection, childs_end)
    end = _descriptors_end(unknown=1024) + SPARE_DESCRIPTORS
    in_child: list[gil.Step] = [
        partial(list, map(gil.libc.close, [fd for fd in range(end) if fd not in kept])),
        partial(gil.libc.write, childs_end, FILES_CLOSED, ctypes.c_size_t(1)),
        # A hook may enable the collector, and 3.12 runs a collection that was due though it is off.
        partial(gc.set_threshold, *[UNREACHABLE_THRESHOLD] * 3),
        gc.unfreeze,
        *snapshot.capture_steps(frames.top_frames_after_fork_step),
        _after_fork_in_child,
    ]
    was_collecting: list[bool] = []
    resume: list[gil.Step] = [
        partial(list, gil.results_of(compress([gc.enable], was_collecting))),
        _after_fork_in_parent,
    ]
    in_parent = [gil.wait_step(parents_end, gil.READABLE, CLOSING_TIMEOUT), *resume]

    # The collector is off across the fork, so that the child's first allocation cannot start it.
    prepare: list[gil.Step] = [
        _before_fork,
        partial(was_collecting.extend, gil.results_of([gc.isenabled])),
        gc.disable,
    ]
    pids, same_pids = tee(gil.results_of([gil.libc.fork]))
    branch = chain.from_iterable(map({0: in_child, -1: resume}.get, same_pids, [in_parent]))
    parent = os.getpid()
    try:
        list(gil.results_of(chain(prepare, branch)))
    except BaseException:
        if os.getpid() != parent:
            os._exit(1)  # else it would live on as a second agent
        raise
    pid = int(next(pids))
    if pid < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pid


def close_all_but(*kept: int) -> None:
    """For the child: what its at-fork hooks opened, and any descriptor that `fork` missed."""
    start = 0
    for fd in [*sorted(kept), _descriptors_end(unknown=os.sysconf("SC_OPEN_MAX"))]:
        if start < fd:
            os.closerange(start, fd)
        start = fd + 1


def _descriptors_end(unknown: int) -> int:
    try:
        return max(map(int, os.listdir("/dev/fd"))) + 1
    except OSError:
        return unknown
