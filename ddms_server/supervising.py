"""Running a command so that it, and whoever started us, notice as little as possible."""

import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from ddms_server.model.errors import DdmsError

_PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH),
}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class Command:
    """Make it before any thread: they must all inherit the signals that it blocks."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, no status would come

    def run(
        self, words: Sequence[str], environment: Mapping[str, str], *, keep_stdout: bool
    ) -> int:
        """Its exit status, or minus the signal that ended it."""
        try:
            pid = os.posix_spawnp(
                words[0],
                list(words),
                environment,
                file_actions=[] if keep_stdout else [(os.POSIX_SPAWN_DUP2, 2, 1)],
                setsigmask=self._mask,
                setsigdef=_IGNORED_BY_PYTHON,
            )
        except OSError as error:
            raise DdmsError(f"cannot run {words[0]}: {error.strerror}") from None
        while True:
            got = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
            if got.si_signo == signal.SIGCHLD:
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    return os.waitstatus_to_exitcode(ended[1])
            elif got.si_code <= 0 and got.si_pid != pid:  # the terminal's reach it by themselves
                os.kill(pid, got.si_signo)

    def is_interrupted_within(self, seconds: float) -> bool:
        return bool(signal.sigtimedwait({signal.SIGINT, signal.SIGTERM, signal.SIGHUP}, seconds))


def end_like(status: int) -> NoReturn:
    if status < 0:
        sys.stdout.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the program's core is the one to keep
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
