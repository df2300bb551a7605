"""The work between two dumps: runs of the user's command, or the program's own traffic."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from signal import Signals

import psutil

from ddms_server.model.advice import as_typed
from ddms_server.model.errors import DdmsError, cause_of
from ddms_server.model.text import format_duration

_IN_A_SHELL = 'cmd /c "..."' if sys.platform == "win32" else "sh -c '...'"
PATIENCE = 2.0  # seconds for an interrupted command to end, before it is killed


@dataclass(frozen=True)
class Command:
    """Work whose round is one run of a command. Its output goes to stderr, not to stdout."""

    words: tuple[str, ...]

    def spell(self, rounds: int) -> str:
        """Return words for so many rounds."""
        return "1 run" if rounds == 1 else f"{rounds:,} runs"

    def do_round(self) -> None:
        """Run it once. Raises `DdmsError` if it fails, since a failed run proves nothing."""
        program, *arguments = self.words
        if sys.platform == "win32":  # which by itself finds no batch file, such as npm's
            program = shutil.which(program) or program
        try:
            process = subprocess.Popen(
                [program, *arguments], stdin=subprocess.DEVNULL, stdout=sys.stderr
            )
        except OSError as error:
            raise DdmsError(
                f"cannot run {self.words[0]}: {cause_of(error)}; the command is run with no "
                f"shell, so for a pipeline write `-- {_IN_A_SHELL}`"
            ) from None
        try:
            status = process.wait()
        finally:
            _end(process)
        if status:
            raise DdmsError(f"`{as_typed(self.words)}` {_ending(status)}")


@dataclass(frozen=True)
class Traffic:
    """Work whose round is a wait, in which the program serves its own traffic."""

    seconds: float

    def spell(self, rounds: int) -> str:
        """Return words for so many rounds."""
        return format_duration(rounds * self.seconds)

    def do_round(self) -> None:
        time.sleep(self.seconds)


Workload = Command | Traffic


def _end(process: "subprocess.Popen[bytes]") -> None:
    """End the command and all that it has started, so that nothing outlives the check."""
    if process.poll() is not None:
        return
    command = psutil.Process(process.pid)
    family = [command, *command.children(recursive=True)]
    for member in family:
        with suppress(psutil.Error):
            member.terminate()
    for member in psutil.wait_procs(family, PATIENCE)[1]:
        with suppress(psutil.Error):
            member.kill()
    process.wait()


def _ending(status: int) -> str:
    if status > 0:
        return f"failed with status {status}"
    names = {each.value: each.name for each in Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
