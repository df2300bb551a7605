"""`ddms run --dump-at-exit`: a dump to the run's folder, after all other exit handlers."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import time
from contextlib import suppress
from functools import partial
from os import access  # which a test may replace, and count the calls of

from .. import memory
from ..agent import DUMP_TIMEOUT, SHORT_LIVED, Agent
from ..dumping import dumper
from ..interpreter import threads, unpatched
from ..link.session import AgentError, DumpSource
from . import debts, exit_facts, short_lives

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..link.session import Write

LONGEST_NAME = 100


class ExitDumpFile(io.FileIO):
    """A file that takes a dump as a `Session` does."""

    def stream_dump(self, source: DumpSource, size: int, send: Write) -> None:
        if sys.platform == "win32":  # where `send` suits only sockets
            from ..interpreter import gil

            send = partial(gil.write_all_to_file, self.fileno())
        source.write_to(send)


def register(agent: Agent, folder: str, drop_box: str | None, is_outermost: bool) -> None:
    """Have a dump written at exit: to `folder`, or to `drop_box` if the program has dropped root.

    A forked worker inherits this. Both also dump before `os._exit`, where that changes nothing but
    how long the call takes, and write a spare dump when they are asked for one.
    """
    dumps = _ExitDumps(agent, folder, drop_box, is_outermost)
    atexit.register(dumps.at_exit)
    debts.precede("_exit", dumps.before_sudden_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=dumps.after_fork)
    agent.chore = dumps.answer_request


class _ExitDumps:
    def __init__(self, agent: Agent, folder: str, drop_box: str | None, is_outermost: bool) -> None:
        self._agent, self._folder, self._drop_box = agent, folder, drop_box
        self._is_outermost = is_outermost
        self._forking_thread: int | None = None  # only a fork has one
        self._begin()
        self._debt = debts.Debt(self._path_for("owed" if is_outermost else "inner"))

    def after_fork(self) -> None:
        self._forking_thread = unpatched.get_ident()
        self._begin()
        self._debt.take_on(self._path_for(f"{self._first_bytes}.inner"))

    def at_exit(self) -> None:
        self._finish(with_dump=self._matters())

    def before_sudden_exit(self, status: object = None) -> None:
        if os.getpid() != self._pid or self._is_exiting or not isinstance(status, int):
            return
        if self._is_fork and not self._has_grown():
            self._debt.settle()
            return
        if not self._is_fork:
            debts.call_in(self._debt.folder, self._pid)
        # Other threads run on meanwhile. That is harmless only where the main one ends a worker.
        may_wait = threads.is_program_alone() or unpatched.get_ident() == self._forking_thread
        if may_wait and (self._is_fork or self._matters()):
            gc.disable()  # no finalizer and no signal handler may run any more
            threads.block_signals()
            # A dump leaves out the stack of the thread that takes it.
            threads.run_apart(lambda: self._finish(with_dump=True))

    def answer_request(self) -> None:
        """Write a spare dump if one has been asked for. It is called in the agent's thread."""
        request = f"{self._debt.folder}{os.sep}{self._pid}{debts.ASKED}"
        if access(request, os.F_OK):
            with self._writing, suppress(Exception):  # none of it is the program's concern
                if not self._is_exiting:
                    _write(self._path_for("hprof") + debts.SPARE)
                os.unlink(request)

    @property
    def _is_fork(self) -> bool:
        return self._forking_thread is not None

    def _begin(self) -> None:
        self._pid, self._first_bytes = os.getpid(), _private_bytes()
        self._is_exiting = False
        self._writing = unpatched.allocate_lock()

    def _finish(self, *, with_dump: bool) -> None:
        with self._writing:
            self._is_exiting = True
            if with_dump:
                _write(path := self._path_for("hprof"))
                with suppress(OSError):
                    os.unlink(path + debts.SPARE)
        self._debt.settle()

    def _matters(self) -> bool:
        """Return whether the program is more than a small, short-lived helper."""
        if time.monotonic() - self._agent.started_at >= SHORT_LIVED:
            return True
        if self._is_fork:
            return self._has_grown()
        if self._is_outermost or debts.is_large(self._pid):
            return True
        return short_lives.takes_turn(self._debt.folder, _private_bytes() - self._first_bytes)

    def _has_grown(self) -> bool:
        """Return whether a fork has gained enough for a dump, which repeats its parent's heap."""
        if debts.is_large(self._pid, inherited_bytes=self._first_bytes):
            return True
        gain = _private_bytes() - self._first_bytes
        return gain > self._first_bytes and short_lives.takes_turn(self._debt.folder, gain)

    def _path_for(self, suffix: str) -> str:
        name = self._agent.worker_name if self._is_fork else self._agent.name
        encoded = os.fsencode(name)[:LONGEST_NAME].hex()
        place = self._drop_box if self._drop_box and os.geteuid() else self._folder
        return os.path.join(place, f"exit.python.{os.getpid()}.{encoded}.{suffix}")


def _private_bytes() -> int:
    return memory.usage()[1] or 0


def _write(path: str) -> None:
    """Write the dump, or else a note of the reason, which `ddms run` gives when it ends."""
    draft = f"{path}.part"
    try:
        with ExitDumpFile(draft, "x", opener=debts.owner_only) as file:
            facts = exit_facts.record()
            dumper.dump(file, in_process=False, timeout=DUMP_TIMEOUT)
            file.write(facts)
        os.rename(draft, path)
    except (AgentError, OSError) as error:
        with suppress(OSError):
            os.unlink(draft)
        reason = getattr(error, "strerror", None) or str(error)
        with suppress(OSError), io.FileIO(f"{path}.failed", "x", opener=debts.owner_only) as note:
            note.write(f"Python, pid {os.getpid()}: {reason}".encode(errors="replace"))
