"""How much memory this process, or another on this machine, has and can still have."""

import ctypes
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from ddms_server.agent import memory

LIMITS_LAST = 30.0  # finding a process's cgroups takes dozens of system calls


class Reading(NamedTuple):
    """`limit_bytes` is the cgroup's if there are `cgroup_bytes`, and else the machine's memory."""

    private_bytes: int
    limit_bytes: int | None
    cgroup_bytes: int | None


class Gauge:
    """The kernel's running totals for one process, which cost that process nothing to read."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._find_limits()

    def read(self) -> Reading | None:
        """Return the totals now, or None if the process has ended."""
        if (private := private_bytes(self.pid)) is None:
            return None
        if time.monotonic() > self._limits_until:
            self._find_limits()
        limit, held = self._limits.lowest() or (memory.machine_bytes(), None)
        return Reading(private_bytes=private, limit_bytes=limit, cgroup_bytes=held)

    def _find_limits(self) -> None:
        self._limits = memory.Limits(self.pid)
        self._limits_until = time.monotonic() + LIMITS_LAST


def free_on_machine() -> int:
    """Before the machine or a cgroup runs out."""
    return min(psutil.virtual_memory().available, memory.headroom() or sys.maxsize)


def free_for_this_process() -> int:
    """Return what `free_on_machine` does, but within `ulimit -d`."""
    if sys.platform != "linux":
        return free_on_machine()
    return min(free_on_machine(), _left_under(psutil.RLIMIT_DATA, psutil.Process()))


def free_for(pid: int) -> int:
    """Return the bytes that a process can still have, within its cgroups and its `ulimit`."""
    rooms = [memory.headroom(pid)]
    with suppress(psutil.Error):  # the next request will find that it has ended
        process = psutil.Process(pid)
        rooms += [_left_under(each, process) for each in (psutil.RLIMIT_DATA, psutil.RLIMIT_AS)]
    return max(0, min((room for room in rooms if room is not None), default=sys.maxsize))


def _left_under(kind: int, process: psutil.Process) -> int:
    limit, _ = process.rlimit(kind)
    used = process.memory_info().data if kind == psutil.RLIMIT_DATA else process.memory_info().vms
    return sys.maxsize if limit == psutil.RLIM_INFINITY else int(limit - used)


def figures_of(pid: int) -> tuple[int | None, int | None, int | None]:
    """Its resident bytes, its private bytes and its limit, as an agent in it would give them."""
    return *memory.usage(pid), memory.limit(pid)


def private_bytes(pid: int) -> int | None:
    """Return the bytes that a process has in RAM or swap and that belong to no file."""
    return memory.usage(pid)[1]


def limit_of(pid: int) -> int | None:
    """Return the lowest memory limit of a process's cgroups, or None if they have none."""
    return memory.limit(pid)


def be_first_to_go() -> None:
    """If the machine runs out, let the system end this process and not its parent."""
    memory.volunteer_for_oom_kill()


def give_back_freed() -> None:
    """Have glibc's malloc return its free pages, which no other thread would use again."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
