"""Which processes there are, who started each, and when. It is light enough for `ddms run`."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from ddms_server.files.runs import RUNS, RunFolder, RunRecord, run_tokens
from ddms_server.system import proc

_FORKED_WITHOUT_EXEC = 0x40


class Lineage(NamedTuple):
    parent: int
    started: float  # by `seconds_since_boot`
    is_only_forked: bool
    threads: int


def all_pids() -> list[int]:
    return sorted(int(name) for name in os.listdir(proc.folder()) if name.isdecimal())


def seconds_since_boot() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def lineage_of(pid: int) -> Lineage | None:
    """Return its parent and its start; or None if it has ended, and on any system but Linux."""
    try:
        fields = proc.stat_of(pid)
    except OSError:
        return None
    if not fields:
        return None
    threads = int(fields[17])
    if fields[0] in b"ZX" and threads <= 1:  # its other threads may live on
        return None
    started = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return Lineage(int(fields[1]), started, bool(int(fields[6]) & _FORKED_WITHOUT_EXEC), threads)


def pid_space() -> str | None:
    """A pid means the same wherever this does: the boot, a space, and the namespace."""
    try:
        return f"{proc.boot_id()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return None


def supervised_run_of(pid: int, data_dir: Path) -> RunFolder | None:
    """Return the folder of the nearest `ddms run` above a process that waits for its command."""
    by_launcher, space = {}, pid_space()
    for token in run_tokens(data_dir):
        folder = RunFolder(data_dir / RUNS / token)
        if (record := folder.record()) and record.is_supervised and record.pid_space == space:
            by_launcher[record.launcher, record.launched] = folder
    while by_launcher and (lineage := lineage_of(pid)):
        if found := by_launcher.get((pid, lineage.started)):
            return found
        pid = lineage.parent
    return None


def has_launcher_ended(folder: RunFolder, record: RunRecord, own_space: str | None) -> bool:
    """Of a launcher in another container, or off Linux, only its own last word tells."""
    if own_space and record.pid_space == own_space:
        lineage = lineage_of(record.launcher)
        return not lineage or lineage.started != record.launched
    if own_space and record.pid_space and record.pid_space.split()[0] != own_space.split()[0]:
        return True  # the machine has restarted
    return folder.ending() is not None
