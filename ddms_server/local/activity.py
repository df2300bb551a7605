"""How much processor time a program has had for its own work."""

import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# The threads by which a JVM keeps house, and our agents'. Linux cuts names to 15 characters.
_HOUSEKEEPERS = re.compile(
    r"VM (Periodic Tas|Thread)|C[12] CompilerThre|GC Thread#\d+|G1 .*|Shenandoah.*"
    r"|Z(Director|Driver|Stat|Uncommitter|Unmapper|Worker).*"
    r"|Service Thread|Monitor Deflati|Sweeper thread|Attach Listener|JFR .*|JDWP .*|ddms.*"
)


@dataclass(frozen=True)
class ProcessorTime:
    """The seconds that a process has run so far; and by thread, those that were not its work."""

    in_all: float
    housekeeping: dict[int, float]

    def work_since(self, earlier: "ProcessorTime") -> float:
        """Return the seconds of its own work between the two readings."""
        housekeeping = sum(
            seconds - earlier.housekeeping.get(thread, 0)
            for thread, seconds in self.housekeeping.items()
        )
        return max(self.in_all - earlier.in_all - housekeeping, 0)


def processor_time(pid: int, *, main_thread_only: bool = False) -> ProcessorTime | None:
    """Return a reading of the process's time, or None if it cannot be read."""
    try:
        if sys.platform != "linux":
            times = psutil.Process(pid).cpu_times()
            return ProcessorTime(times.user + times.system, {})
        if main_thread_only:
            return ProcessorTime(_of_thread(Path(f"/proc/{pid}/task/{pid}")), {})
        return ProcessorTime(_of_whole_process(pid), _of_housekeepers(pid))
    except (OSError, psutil.Error):
        return None


def uses_port(pid: int, port: int) -> bool:
    """Return whether the process has a socket on this port, or one of those that started it has.

    Under `ddms native`, it is the profiler that has the socket.
    """
    with suppress(OSError, psutil.Error):
        program = psutil.Process(pid)
        for process in (program, *program.parents()):
            if any(each.laddr[1:] == (port,) for each in process.net_connections("tcp")):
                return True
    return False


def _of_whole_process(pid: int) -> float:
    """Return it to the nanosecond, with that of threads that have ended."""
    return time.clock_gettime(~pid << 3 | 2)  # the id that `clock_getcpuclockid` would give


def _of_housekeepers(pid: int) -> dict[int, float]:
    found = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # it has ended meanwhile
            name = (thread / "comm").read_text(errors="replace").strip()
            if int(thread.name) != pid and _HOUSEKEEPERS.fullmatch(name):
                found[int(thread.name)] = _of_thread(thread)
    return found


def _of_thread(folder: Path) -> float:
    return int((folder / "schedstat").read_text().split()[0]) / 1e9
