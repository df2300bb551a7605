"""How much more memory this process, or another on this machine, can have."""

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


def free_for(pid: int) -> int | None:
    """For another process of this machine, which may be in a container."""
    return memory.headroom(pid)


def figures_of(pid: int) -> tuple[int | None, int | None, int | None]:
    """Its resident bytes, its private bytes and its limit, as an agent in it would give them."""
    return *memory.usage(pid), memory.limit(pid)


def be_first_to_go() -> None:
    """If the machine runs out, let the system end this process and not its parent."""
    memory.volunteer_for_oom_kill()
