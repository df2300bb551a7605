"""Doing a piece of work in a forked copy of this process, which is ended if it takes too much.

A library's own limits miss some of what it does, and a limit on this process would also hit the
other threads of a program that uses us. A fork needs no copy of the data that the work reads.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn, TypeVar

import psutil

from ddms_server.system import memory

MEMORY_POLL = 0.005  # two cores fill about 20 MB of new pages in this time
PARENT_POLL = 0.05

T = TypeVar("T")


class OverMemory(Exception):
    """The work needs more memory than it is allowed."""


class Crashed(Exception):
    """The copy ended with no result."""


def confined(work: Callable[[], T], *, most_bytes: int, most_seconds: float) -> T:
    """Return or raise what `work` does, which must be fit for pickle. It can change nothing here.

    Raises `OverMemory` or `TimeoutError` at a limit, and `Crashed`. Where there is no fork, the
    work is done in this process, with no limits.
    """
    if not hasattr(os, "fork"):
        return work()
    parent, (ours, theirs) = os.getpid(), Pipe(duplex=False)
    with ours, theirs:
        allowed = _own_bytes(psutil.Process()) + most_bytes
        # Python warns that a copy of a process with threads may deadlock. It would be timed out.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if not pid:
            _be_the_copy(work, theirs, parent)
        theirs.close()
        try:
            _watch(psutil.Process(pid), ours, allowed, time.monotonic() + most_seconds)
            result, error = ours.recv()
        except TimeoutError:
            raise
        except (EOFError, OSError, psutil.NoSuchProcess):
            raise Crashed from None
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def _watch(copy: psutil.Process, results: Connection, allowed: int, deadline: float) -> None:
    """Return when the copy has begun to send its result, or has ended."""
    while not results.poll(MEMORY_POLL):
        if _own_bytes(copy) > allowed:
            raise OverMemory
        if time.monotonic() > deadline:
            raise TimeoutError


def _own_bytes(process: psutil.Process) -> int:
    """Return a process's resident bytes; on Linux, without those of mapped files."""
    figures = process.memory_info()
    return figures.rss - figures.shared if sys.platform == "linux" else figures.rss


def _be_the_copy(work: Callable[[], object], results: Connection, parent: int) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal's is for the parent
        for fault in (signal.SIGBUS, signal.SIGSEGV, signal.SIGABRT):
            signal.signal(fault, signal.SIG_DFL)  # and so is explaining a crash
        memory.be_first_to_go()
        threading.Thread(target=end_with, args=(parent,), daemon=True).start()
        try:
            results.send((work(), None))
        except Exception as error:
            results.send((None, error))
    finally:
        os._exit(0)


def end_with(parent: int) -> NoReturn:
    """Wait until this process's parent has gone, and then end this process. For a thread."""
    while os.getppid() == parent:
        time.sleep(PARENT_POLL)
    os._exit(1)
