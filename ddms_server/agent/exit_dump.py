"""`ddms run --dump-at-exit`: a dump to the run's folder, after all other exit handlers."""

from __future__ import annotations

import atexit
import io
import os
import sys
import time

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


def register(agent: Agent, folder: str, is_outermost: bool) -> None:
    """A forked worker inherits it, and dumps unless it ends as soon as most forks do."""
    first_pid = os.getpid()

    def at_exit() -> None:
        needed = 0 if is_outermost and os.getpid() == first_pid else SHORT_LIVED
        if time.monotonic() - agent.started_at >= needed:
            name = os.fsencode(agent.name)[:LONGEST_NAME].hex()
            _write(os.path.join(folder, f"exit.python.{os.getpid()}.{name}.hprof"))

    atexit.register(at_exit)


def _write(path: str) -> None:
    draft = f"{path}.part"
    try:
        with ExitDumpFile(draft, "x") as file:
            dumping.dump(file, in_process=False, timeout=DUMP_TIMEOUT)
        os.rename(draft, path)
    except (AgentError, OSError) as error:
        print(f"ddms: no dump was taken at exit: {error}", file=sys.stderr)
