"""How much more memory this process, or one that it starts, can have."""

import sys

import psutil

from ddms_server.agent import memory


def free_on_machine() -> int:
    """Before the machine or a cgroup runs out."""
    return min(psutil.virtual_memory().available, memory.headroom() or sys.maxsize)


def free_for_this_process() -> int:
    """As `free_on_machine`, and within `ulimit -d`."""
    if sys.platform != "linux":
        return free_on_machine()
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_DATA)
    left = sys.maxsize if limit == psutil.RLIM_INFINITY else limit - process.memory_info().data
    return min(free_on_machine(), left)


def be_first_to_go() -> None:
    """If the machine runs out, let the system end this process and not its parent."""
    memory.volunteer_for_oom_kill()
