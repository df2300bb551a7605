"""The agent's threads, which the program must not notice."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress

from . import unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal as _signal
    from typing import Any, Callable, Iterator
else:
    import _signal  # `signal` would load `enum`

NAME = b"ddms-agent"  # for the system, so that our processor time can be told from the program's
END_POLL = 0.02
LONGEST_END = 5.0  # over the agent's longest sleep

_running: list[object] = vars(sys).setdefault("_ddms_threads", [])  # a token for each, of any agent
_with_frames: set[int] = vars(sys).setdefault("_ddms_thread_ids", set())  # those past their delay


def start(function: Callable[[], None], delay: float = 0) -> None:
    """Start a thread that `threading` does not list, so that nothing waits for it or joins it.

    During the `delay` it runs no Python code, so not even `sys._current_frames` has it.
    """
    token = object()

    def run(_: None) -> None:
        _with_frames.add(unpatched.get_ident())
        with suppress(ImportError):
            from . import gil

            list(gil.results_of(gil.untrace_steps()))
            if sys.platform == "linux":
                gil.write_file("/proc/thread-self/comm", NAME)
        try:
            function()
        finally:
            _running.remove(token)
            _with_frames.discard(unpatched.get_ident())

    _running.append(token)
    with signals_blocked():  # it inherits that, so each goes to a thread of the program's own
        try:
            unpatched.start_new_thread(list, (map(run, map(unpatched.sleep, [delay])),))
        except RuntimeError:
            _running.remove(token)
            raise


def run_apart(function: Callable[[], None]) -> None:
    """Call a function in a thread of ours, and wait until it has ended."""
    busy = unpatched.allocate_lock()

    def run() -> None:
        try:
            function()
        finally:
            busy.release()

    busy.acquire()
    start(run)
    busy.acquire()


def wait_until_ended(meanwhile: Callable[[], None]) -> bool:
    """Return whether our threads have ended within a few seconds. The caller has asked them to."""
    for _ in range(int(LONGEST_END / END_POLL)):
        has_ended = not _running
        meanwhile()
        unpatched.sleep(END_POLL)  # also for the last one to leave the kernel's list
        if has_ended:
            return True
    return False


def is_program_alone() -> bool:
    """Return whether the caller is the only thread that runs Python, besides ours."""
    return len(sys._current_frames().keys() - _with_frames) <= 1


def is_in_ours() -> bool:
    """Return whether the calling thread is one of ours."""
    return unpatched.get_ident() in _with_frames


def block_signals() -> None:
    """Keep every signal from the calling thread for good."""
    if sys.platform != "win32":
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Keep every signal from the calling thread during the block."""
    if sys.platform == "win32":
        yield
        return
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    try:
        yield
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


class _ForkWarningFilter:
    """Hides Python's warning about a fork with several threads, if the others are only ours.

    It stands where a filter has the pattern for a warning's text, and is used up by one warning.
    """

    def __init__(self) -> None:
        warnings = sys.modules.get("warnings") or sys.modules["_warnings"]
        self._filters: list[Any] = warnings.filters
        self._entry = "ignore", self, DeprecationWarning, None, 0
        self._filters.insert(0, self._entry)

    def match(self, text: str) -> bool:
        if is_ours := "is multi-threaded, use of fork" in text:
            self.remove()
        return is_ours

    def remove(self) -> None:
        with suppress(ValueError):
            self._filters.remove(self._entry)


_filters: list[_ForkWarningFilter] = []


def _before_fork() -> None:
    _remove_filter()
    with suppress(OSError):
        if _running and len(os.listdir("/proc/self/task")) <= len(_running) + 1:
            _filters.append(_ForkWarningFilter())


def _after_fork_in_child() -> None:
    _running.clear()
    _with_frames.clear()
    _remove_filter()


def _remove_filter() -> None:
    while _filters:
        _filters.pop().remove()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
if sys.version_info >= (3, 12) and sys.platform == "linux":
    os.register_at_fork(before=_before_fork)
