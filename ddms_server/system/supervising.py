"""Running a command so that it, and whoever started us, notice as little as possible."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from ddms_server.model.errors import DdmsError, cause_of

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH")
_PASSED_ON = {each for each in signal.Signals if each.name.removeprefix("SIG") in _NAMES}
_SET_PARENT_DEATH_SIGNAL = 1


class SupervisedCommand:
    """For Linux. Make it before any thread: they must all inherit the signals that it blocks."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, no status would come

    def run(
        self, words: Sequence[str], environment: Mapping[str, str], *, keep_stdout: bool
    ) -> tuple[int, int]:
        """Its pid, and its exit status or minus the signal that ended it."""
        try:
            pid = os.posix_spawnp(
                words[0],
                list(words),
                environment,
                file_actions=[] if keep_stdout else [(os.POSIX_SPAWN_DUP2, 2, 1)],
                setsigmask=self._mask,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        except OSError as error:
            raise DdmsError(f"cannot run {words[0]}: {error.strerror}") from None
        return pid, self._wait_for(pid)

    def run_tied_to_us(
        self, executable: str, words: Sequence[str], environment: Mapping[str, str]
    ) -> tuple[int, int]:
        """Its pid and status. It is killed if we are, as it would be had we called exec."""
        import ctypes

        prctl = ctypes.CDLL(None).prctl

        def in_child() -> None:
            prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

        child = subprocess.Popen(
            words, executable=executable, env=environment, close_fds=False, preexec_fn=in_child
        )
        child.returncode = self._wait_for(child.pid)
        while signal.sigtimedwait(_PASSED_ON, 0):  # those were meant for the command
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        return child.pid, child.returncode

    def _wait_for(self, pid: int) -> int:
        reaped = -1 if os.getpid() == 1 else pid  # a container's first process inherits orphans
        while True:
            got = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
            if got.si_signo == signal.SIGCHLD:
                while (ended := os.waitpid(reaped, os.WNOHANG))[0]:
                    if ended[0] == pid:
                        return os.waitstatus_to_exitcode(ended[1])
            elif got.si_code <= 0 and got.si_pid != pid:  # the terminal's reach it by themselves
                os.kill(pid, got.si_signo)

    def allow_interrupt(self) -> None:
        """Once the command has ended, let a new Ctrl-C or SIGTERM be meant for us."""
        while self.is_interrupted_within(0):
            pass
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})

    def is_interrupted_within(self, seconds: float) -> bool:
        return bool(signal.sigtimedwait({signal.SIGINT, signal.SIGTERM, signal.SIGHUP}, seconds))


def run_in_our_place(
    executable: str, words: Sequence[str], environment: Mapping[str, str]
) -> tuple[int, int]:
    """Its pid, and its exit status or minus the signal that ended it."""
    run = SupervisedCommand().run_tied_to_us if sys.platform == "linux" else _run_portably
    try:
        return run(executable, words, environment)
    except OSError as error:
        advice = "; does it begin with #!/bin/sh?" if error.errno == errno.ENOEXEC else ""
        raise DdmsError(f"cannot run {executable}: {cause_of(error)}{advice}") from None


def _run_portably(
    executable: str, words: Sequence[str], environment: Mapping[str, str]
) -> tuple[int, int]:
    child = subprocess.Popen(words, executable=executable, env=environment, close_fds=False)

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT:  # which the terminal has sent to it too
            child.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    status = child.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return child.pid, status


def end_like(status: int) -> NoReturn:
    if status < 0:
        import resource

        sys.stdout.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's core is the one to keep
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
