"""How much processor time a program has had for its own work."""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

# The threads by which a JVM keeps house, and ours. Linux cuts their names to 15 characters.
_HOUSEKEEPERS = re.compile(
    r"VM (Periodic Tas|Thread)|C[12] CompilerThre|GC Thread#\d+|G1 .*|Z[A-Z].*|Shenandoah.*"
    r"|Service Thread|Monitor Deflati|Sweeper thread|Attach Listener|JFR .*|ddms.*"
)


def busy_seconds(pid: int) -> float | None:
    """Return the time that the program's threads have run so far, or None if it cannot be read."""
    try:
        if sys.platform == "linux":
            return _of_whole_process(pid) - _of_housekeepers(pid)
        times = psutil.Process(pid).cpu_times()
        return times.user + times.system
    except (OSError, psutil.Error):
        return None


def _of_whole_process(pid: int) -> float:
    """Return it to the nanosecond, with that of threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # the id that `clock_getcpuclockid` would give


def _of_housekeepers(pid: int) -> float:
    nanoseconds = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # it has ended meanwhile
            if _HOUSEKEEPERS.fullmatch((thread / "comm").read_text(errors="replace").strip()):
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9
