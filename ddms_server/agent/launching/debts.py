"""The notes by which `ddms run --dump-at-exit` knows which programs should have left a dump.

An outermost program's note ends in `.owed`. Any other's ends in `.inner`, and counts only if the
program grows large and then vanishes. A fork's also has the bytes that it inherited, in its name.
A small one that vanishes leaves its note, as `.stopped` after a SIGTERM, and its size in another.

Before a large program is told to stop, it is asked for a spare dump, in case it writes no other.
"""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from functools import update_wrapper

from .. import memory
from ..interpreter import unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

# Far more than a helper has that only imports a few libraries. `debts.cjs` has them too.
LARGE_BYTES = {"python": 32 << 20, "node": 48 << 20}
INNER, OWED, ASKED, SPARE = ".inner", ".owed", ".asked", ".spare"
STOPPED, SIZE = ".stopped", ".size"
SIGKILL, SIGTERM = 9, 15
LONGEST_WAIT, POLL = 60.0, 0.02  # seconds, for a dump that a signal would cut short
ANSWER_WAIT = 10.0  # for a spare dump to begin; an agent sleeps through its program's first second
_FLAGS_FIELD, _FORKED_WITHOUT_EXEC = 6, 0x40  # of those in /proc/PID/stat that follow the name


class Debt:
    """This program's note. From now on, its execs and the signals that it sends are noted too."""

    def __init__(self, path: str) -> None:
        self.take_on(path)
        for name in ("execv", "execve"):  # which the others call
            _Replacement(name, self._execute)
        precede("kill", self._before_signal)
        if hasattr(os, "killpg"):
            precede("killpg", lambda group, number: self._before_signal(-group, number))

    def take_on(self, path: str) -> None:
        """Make this the note of the calling process, which may be a fork of the first debtor."""
        self.folder = os.path.dirname(path)
        self._path = path
        self._debtor = os.getpid()
        self._note(b"")

    def settle(self) -> None:
        """Note that the program has exited in order."""
        if os.getpid() == self._debtor and self._path.endswith(INNER):
            for path in (self._path, _with_suffix(self._path, STOPPED)):
                with suppress(OSError):
                    os.unlink(path)

    def _note(self, text: bytes) -> None:
        if os.getpid() == self._debtor:
            with suppress(OSError), io.FileIO(self._path, "w", opener=owner_only) as file:
                file.write(text)

    def _execute(self, execute: Callable[..., None], *arguments: object, **options: object) -> None:
        self._note(b"exec")
        try:
            execute(*arguments, **options)
        finally:  # it returns only if it has failed
            self._note(b"")

    def _before_signal(self, target: int, number: int) -> None:
        if number in (SIGKILL, SIGTERM) and target != os.getpid():
            _wait_for_dump(self.folder, target)
        if number == SIGKILL:
            call_in(self.folder, target)
        elif number == SIGTERM and target != os.getpid():
            for path, pid in _inner_notes(self.folder, target).items():
                if _call_in_if_large(path, pid):
                    ask_for_dump(self.folder, pid)
                elif not _has_died(pid):
                    os.rename(path, _with_suffix(path, STOPPED))


def call_in(folder: str, target: int) -> None:
    """Have the large inner programs of a pid, or of minus a group's id, owe a dump."""
    for path, pid in _inner_notes(folder, target).items():
        _call_in_if_large(path, pid)


def ask_for_dump(folder: str, pid: int) -> None:
    """Have a Python or a Node write a spare dump, and wait for that. A busy one may not answer."""
    request = os.path.join(folder, f"{pid}{ASKED}")
    with suppress(OSError):
        io.FileIO(request, "x", opener=owner_only).close()
        for _ in range(int(ANSWER_WAIT / POLL)):
            if not os.path.exists(request) or _drafts_of(folder, pid) or _has_died(pid):
                break
            unpatched.sleep(POLL)
        _wait_for_dump(folder, pid)
        os.unlink(request)


def is_large(pid: int, inherited_bytes: int = 0) -> bool:
    return _private_bytes(pid) - inherited_bytes >= LARGE_BYTES["python"]


def note_size(folder: str, pid: int, size: int) -> None:
    """Note an inner program's own bytes. No more than that goes unchecked if it vanishes."""
    path = os.path.join(folder, f"{pid}{SIZE}")
    if size > 0:  # else it has just ended
        with suppress(OSError), io.FileIO(path, "w", opener=owner_only) as file:
            file.write(b"%d" % size)


def precede(name: str, action: Callable[..., None]) -> None:
    """Have an action come before each call of a function of `os`, even if the action fails."""

    def call(original: Callable[..., None], *arguments: object, **options: object) -> None:
        try:
            with suppress(Exception):
                action(*arguments, **options)
        finally:
            original(*arguments, **options)

    _Replacement(name, call)


def owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class _Replacement:
    """Takes the place of a function of `os`. Like that, it can be pickled, and binds no `self`."""

    def __init__(self, name: str, call: Callable[..., None]) -> None:
        self._name, self._call, self._original = name, call, getattr(os, name)
        update_wrapper(self, self._original, updated=())
        self.__module__ = "os"
        setattr(os, name, self)
        if self._original in os.supports_fd:
            os.supports_fd.add(self)

    def __call__(self, *arguments: object, **options: object) -> None:
        self._call(self._original, *arguments, **options)

    def __reduce__(self) -> str:
        return self._name


def _call_in_if_large(path: str, pid: int) -> bool:
    """Have the program of an inner note owe a dump if it is large, and return whether it is."""
    _, runtime, _, _, *inherited, _ = os.path.basename(path).split(".")
    if inherited and not _is_only_forked(pid):
        return False
    size = _private_bytes(pid) - sum(map(int, inherited))
    if size < LARGE_BYTES[runtime]:
        note_size(os.path.dirname(path), pid, size)
        return False
    with suppress(FileNotFoundError):  # it has just exited
        os.rename(path, _with_suffix(path, OWED))
    return True


def _with_suffix(inner_note: str, suffix: str) -> str:
    return inner_note[: -len(INNER)] + suffix


def _private_bytes(pid: int) -> int:
    return memory.usage("self" if pid == os.getpid() else pid)[1] or 0


def _is_only_forked(pid: int) -> bool:
    """Return whether a fork is known to have made no exec, which its note misses if made in C."""
    with suppress(OSError, LookupError), io.FileIO(f"/proc/{pid}/stat") as stat:
        flags = int(stat.read().rpartition(b")")[2].split()[_FLAGS_FIELD])
        return bool(flags & _FORKED_WITHOUT_EXEC)
    return False


def _drafts_of(folder: str, pid: int) -> list[str]:
    names = [name for name in os.listdir(folder) if name.endswith(".part")]
    return [os.path.join(folder, name) for name in names if name.split(".")[2:3] == [str(pid)]]


def _wait_for_dump(folder: str, pid: int) -> None:
    """Let a program finish its dump at exit. A pool kills a worker that seems slow to end."""
    drafts = _drafts_of(folder, pid)
    for _ in range(int(LONGEST_WAIT / POLL)):
        if not any(map(os.path.exists, drafts)) or _has_died(pid):
            return
        unpatched.sleep(POLL)


def _has_died(pid: int) -> bool:
    """Return whether the process is known to have ended. A pool then signals all its workers."""
    return sys.platform == "linux" and memory.usage(pid)[0] is None


def _inner_notes(folder: str, target: int) -> dict[str, int]:
    """Return the pid by the note's path, for each inner program that a signal would reach."""
    notes = {}
    for name in os.listdir(folder):
        if name.endswith(INNER):
            pid = int(name.split(".")[2])
            with suppress(OSError):  # it has ended
                if pid == target or (target < 0 and os.getpgid(pid) == -target):
                    notes[os.path.join(folder, name)] = pid
    return notes
