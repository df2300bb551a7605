"""Which processes there are, who started each, and when. It is light enough for `ddms run`."""

import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

from ddms_server.files.runs import RunFolder, RunRecord

_FORKED_WITHOUT_EXEC = 0x40


class Lineage(NamedTuple):
    parent: int
    started: float  # by `seconds_since_boot`
    is_only_forked: bool


def all_pids() -> list[int]:
    return sorted(int(name) for name in os.listdir("/proc") if name.isdecimal())


def seconds_since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def lineage_of(pid: int) -> Lineage | None:
    """None if it has ended, and on any system but Linux."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):  # its other threads may live on
        return None
    started = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return Lineage(int(fields[1]), started, bool(int(fields[6]) & _FORKED_WITHOUT_EXEC))


def pid_space() -> str | None:
    """A pid means the same wherever this does: the boot, a space, and the namespace."""
    if sys.platform != "linux":
        return None
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return None


def has_launcher_ended(folder: RunFolder, record: RunRecord, own_space: str | None) -> bool:
    """Of a launcher in another container, or off Linux, only its own last word tells."""
    if own_space and record.pid_space == own_space:
        lineage = lineage_of(record.launcher)
        return not lineage or lineage.started != record.launched
    if own_space and record.pid_space and record.pid_space.split()[0] != own_space.split()[0]:
        return True  # the machine has restarted
    return folder.ending() is not None
