"""Taking the signals that we have blocked, with the calls of Linux that Python lacks."""

import ctypes
import os
import select
import signal
from collections.abc import Iterable, Iterator

CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
JOB_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}

_EVERY_SIGNAL = b"\xff" * 128  # a sigset_t
_SENT_WITH_VALUE = -1  # SI_QUEUE

_libc = ctypes.CDLL(None)


def take(numbers: Iterable[int] = CATCHABLE) -> Iterator[signal.struct_siginfo]:
    """Yield each of these signals that is pending, without waiting."""
    while got := signal.sigtimedwait(numbers, 0):
        yield got


def wait(seconds: float) -> None:
    """Return when a signal is pending, or after this time.

    Python's `sigtimedwait` will not do: it makes up a signal if a stop outlasts its timeout.
    """
    fd = _libc.signalfd(-1, _EVERY_SIGNAL, os.O_CLOEXEC)
    arrival = select.poll()
    if fd < 0:  # no descriptor is free, so only the time counts
        arrival.poll(1000 * seconds)
        return
    try:
        arrival.register(fd, select.POLLIN)
        arrival.poll(1000 * seconds)
    finally:
        os.close(fd)


def send_again(got: signal.struct_siginfo, pid: int) -> None:
    """Send a process the same signal, with its value if it has one. A refusal is ignored."""
    if got.si_code == _SENT_WITH_VALUE:
        _libc.sigqueue(pid, got.si_signo, ctypes.c_long(got.si_status))  # where the value lies
    else:
        _libc.kill(pid, got.si_signo)
