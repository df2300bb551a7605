"""Whether a process lives, and how large it is, on any system."""

import psutil


def is_alive(pid: int) -> bool:
    """Return whether it has a thread that runs. One that only waits to be reaped has none."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.AccessDenied:
        return True
    except psutil.NoSuchProcess:
        return False


def has_lived_since(pid: int, moment: float) -> bool:
    """Return whether the process that had a pid at a time, in seconds since 1970, still runs."""
    try:
        return is_alive(pid) and psutil.Process(pid).create_time() <= moment
    except psutil.Error:
        return False


def private_bytes(pid: int) -> int:
    """Return its resident memory, less mapped files where the system tells; or 0 if unknown."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))
