"""Taking a dump: in a forked child where that is possible, and never without the memory for it."""

from __future__ import annotations

import sys

from . import memory, places
from .session import AgentError, Session

try:
    from . import dump_in_child, dump_in_process, fork, pause
except ImportError as error:  # a Python built without ctypes still gives its figures
    _missing: str | None = error.name
else:
    _missing = None

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .exit_dump import ExitDumpFile

# Estimates for each block that the interpreter has allocated.
WALK_BYTES = 150
TRACED_BYTES = 200
COPIED_BYTES = 256
BASE_BYTES = 16 << 20


def dump(session: Session, in_process: bool, timeout: float) -> None:
    """Raises `AgentError` if nothing was sent, and `OSError` if the connection is lost."""
    if _missing:
        raise AgentError(f"dumps need the module {_missing}, which this Python lacks")
    forking = not in_process and fork.is_possible()
    used = memory.usage()[1] or 0
    _check_headroom(forking, used)
    if forking:
        dump_in_child.dump(session, _figures(used), timeout)
    else:
        dump_in_process.dump(session, _figures(used), timeout)


def dump_to_file(file: ExitDumpFile, timeout: float) -> None:
    """Raises `AgentError`."""
    if _missing or not fork.is_possible():
        raise AgentError(
            "it is not supported in a Python that is free-threaded, cannot fork or has no ctypes"
        )
    _check_headroom(True, used := memory.usage()[1] or 0)
    dump_in_child.dump(file, _figures(used), timeout)


def after_fork() -> None:
    """In a worker that the program forked: undo what a dump in its parent had changed."""
    if not _missing:
        pause.restore_settings()


def _figures(used: int) -> dict[str, int]:
    """The program's private memory now and at its highest, without tracemalloc's; or else 0."""
    own = max(used - places.tracing_bytes(), 0)
    return {"process_bytes": own, "peak_bytes": own and own + memory.fall_since_peak()}


def _check_headroom(forking: bool, used: int) -> None:
    room = memory.headroom()
    blocks = sys.getallocatedblocks() or used // 64
    per_block = WALK_BYTES + TRACED_BYTES if places.is_tracing() else WALK_BYTES
    needed = for_walk = BASE_BYTES + blocks * per_block
    if forking:  # counting a reference writes to the object, so each page that has one is copied
        needed += min(used, blocks * COPIED_BYTES)
    if room is not None and room < needed:
        advice = "raise its limit"
        if room >= for_walk:
            advice += f", or use `ddms dump --in-process`, which needs {for_walk >> 20} MiB"
        raise AgentError(
            f"a dump needs about {needed >> 20} MiB of memory, and {max(room, 0) >> 20} MiB is "
            f"free (the program uses {used >> 20} MiB); {advice}"
        )
