"""What we were started with, so that a command can be started with the same."""

import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")  # what Python puts in place of the C locale
_NAME_THEIR_RECEIVER = ("LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID")
_IGNORED_BY_PYTHON = ("SIGPIPE", "SIGXFSZ")
# Others, such as Python and Node, ignore SIGPIPE for themselves and not for their children.
_PASS_ON_WHAT_THEY_IGNORE = {"sh", "ash", "bash", "dash", "ksh", "zsh", "busybox", "systemd"}


def environment_for(executable: str, variables: Mapping[str, str], our_pid: int) -> dict[str, str]:
    """Return the variables as the calling process would have them, had it been started directly."""
    restored = dict(variables)
    if restored.get("LC_CTYPE") in _COERCED_LOCALES:
        _restore_from_start(restored, "LC_CTYPE")
    if restored.get("_") == sys.argv[0]:  # a shell puts the program's path there
        restored["_"] = executable
    for name in _NAME_THEIR_RECEIVER:
        if restored.get(name) == str(our_pid):
            restored[name] = str(os.getpid())
    return restored


def signals_only_python_ignores() -> list[signal.Signals]:
    """Return the signals that must get their default action back before an exec.

    Python ignores them as it starts, and keeps no note of how it found them. Only our parent shows
    whether they were ignored already.
    """
    passed_on = _ignored_by_parent()
    ignored = [each for each in signal.Signals if each.name in _IGNORED_BY_PYTHON]
    return [each for each in ignored if not passed_on >> (each - 1) & 1]


def descriptors() -> list[int]:
    """Return the open descriptors that a command inherits. Python's own are not among them."""
    found = []
    with suppress(OSError):
        for entry in Path("/dev/fd").iterdir():
            with suppress(OSError):  # the one through which the folder was read
                if os.get_inheritable(fd := int(entry.name)):
                    found.append(fd)
    return found


def release_descriptors() -> None:
    """Let go of all that we inherited but stderr, so that it closes when the command closes it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in set(descriptors()) - {2}:
        os.dup2(nothing, fd)
    os.close(nothing)


def _restore_from_start(variables: dict[str, str], name: str) -> None:
    with suppress(OSError):
        lines = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        values = [line.partition("=")[2] for line in lines if line.startswith(f"{name}=")]
        if values:
            variables[name] = values[0]
        else:
            del variables[name]


def _ignored_by_parent() -> int:
    """Return a mask of the signals that our parent is known to leave ignored in its children."""
    parent = Path(f"/proc/{os.getppid()}")
    with suppress(OSError, KeyError):
        lines = os.fsdecode((parent / "status").read_bytes()).split("\n")
        rows = (line.partition(":\t") for line in lines)
        status = {key: value for key, _, value in rows}
        names = {status["Name"]}
        with suppress(OSError):  # a script has its own name, and not its shell's
            names.add((parent / "exe").readlink().name)
        if names & _PASS_ON_WHAT_THEY_IGNORE:
            return int(status["SigIgn"], 16)
    return 0
