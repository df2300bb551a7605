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

from .. import memory
from ..agent import DUMP_TIMEOUT, SHORT_LIVED, Agent
from ..dumping import dumper
from ..interpreter import threads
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

    A forked worker inherits this, and dumps unless it ends as soon as most forks do. The program
    itself also dumps before `os._exit`, where that changes nothing but how long the call takes.
    """
    first_pid, first_bytes = os.getpid(), _private_bytes()
    exiting: set[int] = set()  # pids, since a fork inherits it

    def path_for(suffix: str) -> str:
        name = os.fsencode(agent.name)[:LONGEST_NAME].hex()
        place = drop_box if drop_box and os.geteuid() else folder
        return os.path.join(place, f"exit.python.{os.getpid()}.{name}.{suffix}")

    def matters() -> bool:
        is_fork = os.getpid() != first_pid  # whose size is its parent's
        if not is_fork and (is_outermost or debts.is_large(first_pid)):
            return True
        if time.monotonic() - agent.started_at >= SHORT_LIVED:
            return True
        return not is_fork and short_lives.takes_turn(debt.folder, _private_bytes() - first_bytes)

    def at_exit() -> None:
        exiting.add(os.getpid())
        if matters():
            _write(path_for("hprof"))
        debt.settle()

    def before_sudden_exit(status: object = None) -> None:
        if os.getpid() != first_pid or first_pid in exiting or not isinstance(status, int):
            return
        debts.call_in(debt.folder, first_pid)
        if matters() and threads.is_program_alone():  # other threads would run on meanwhile
            gc.disable()  # no finalizer and no signal handler may run any more
            threads.block_signals()
            threads.run_apart(at_exit)  # a dump leaves out the stack of the thread that takes it

    debt = debts.Debt(path_for("owed" if is_outermost else "inner"))
    atexit.register(at_exit)
    debts.precede("_exit", before_sudden_exit)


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
