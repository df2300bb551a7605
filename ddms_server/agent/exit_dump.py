"""`ddms run --dump-at-exit`: a dump to the run's folder, after all other exit handlers."""

from __future__ import annotations

import atexit
import io
import os
import time
from contextlib import suppress

from . import dumping
from .agent import DUMP_TIMEOUT, SHORT_LIVED, Agent
from .session import AgentError, DumpSource

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .session import Write

LONGEST_NAME = 100


class ExitDumpFile(io.FileIO):
    """It takes a dump as a `Session` does."""

    def stream_dump(self, source: DumpSource, size: int, send: Write) -> None:
        source.write_to(send)


def register(agent: Agent, folder: str, drop_box: str | None, is_outermost: bool) -> None:
    """Have a dump written at exit: to `folder`, or to `drop_box` if the program has dropped root.

    A forked worker inherits this, and dumps unless it ends as soon as most forks do.
    """
    first_pid = os.getpid()

    def at_exit() -> None:
        needed = 0 if is_outermost and os.getpid() == first_pid else SHORT_LIVED
        if time.monotonic() - agent.started_at >= needed:
            name = os.fsencode(agent.name)[:LONGEST_NAME].hex()
            place = drop_box if drop_box and os.geteuid() else folder
            _write(os.path.join(place, f"exit.python.{os.getpid()}.{name}.hprof"))

    atexit.register(at_exit)


def _write(path: str) -> None:
    """Write the dump, or else a note of the reason, which `ddms run` gives when it ends."""
    draft = f"{path}.part"
    try:
        with ExitDumpFile(draft, "x", opener=_owner_only) as file:
            dumping.dump(file, in_process=False, timeout=DUMP_TIMEOUT)
        os.rename(draft, path)
    except (AgentError, OSError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        with suppress(OSError), io.FileIO(f"{path}.failed", "x", opener=_owner_only) as note:
            note.write(f"Python, pid {os.getpid()}: {reason}".encode(errors="replace"))


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
