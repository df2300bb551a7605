"""A command as our child, on a system that does not say who sent a signal."""

import signal
import subprocess
from collections.abc import Mapping, Sequence

from ddms_server.system.supervising.ending import cannot_run

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH")
_PASSED_ON = {each for each in signal.Signals if each.name.removeprefix("SIG") in _NAMES}


def run(executable: str, words: Sequence[str], environment: Mapping[str, str]) -> tuple[int, int]:
    """Run it, and return its pid, and its exit status or minus the signal that ended it."""
    try:
        child = subprocess.Popen(words, executable=executable, env=environment, close_fds=False)
    except OSError as error:
        raise cannot_run(executable, error) from None

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT:  # which the terminal has sent to it too
            child.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    status = child.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return child.pid, status
