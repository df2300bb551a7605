"""The process's facts for a dump at exit, which the agent must write without the daemon.

The keys must match `model/process_facts.py`, and the record `protocol/trailer.py`.
"""

from __future__ import annotations

import io
import os
import sys
import time

from .. import memory
from ..heap import encoding
from ..interpreter import tracing

try:
    from ..interpreter import allocator_figures
except ImportError:  # a Python built without ctypes, which writes no dump
    _knows_allocators = False
else:
    _knows_allocators = True

VERSION = 1
_STRING_ID = int.from_bytes(b"DDMPDDMP", "big")
_OPENING = "ddms: the process of this dump "
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_START_FIELD = 19  # of those in /proc/self/stat that follow the name


def record() -> bytes:
    """Return the HPROF record that ends the dump, with the figures of this moment."""
    taken = _as_text(time.time_ns())
    facts = {"version": VERSION, "taken": taken, "pid": os.getpid(), "account": _account()}
    facts.update(_start())
    # It has only numbers and plain words, so this makes it JSON, whose module is slow to import.
    text = repr(facts).replace("'", '"').replace("None", "null")
    return encoding.string(_STRING_ID, _OPENING + text)


def _as_text(nanoseconds: int) -> str:
    seconds, microseconds = divmod(nanoseconds // 1000, 10**6)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{microseconds:06}Z", time.gmtime(seconds))


def _start() -> dict[str, str]:
    """Return the facts that show whether a file has changed since the start; none off Linux.

    `file_space` must match `system/proc.py`.
    """
    if sys.platform != "linux":
        return {}
    try:
        with io.FileIO("/proc/self/stat") as stat, io.FileIO(_BOOT_ID) as boot_id:
            ticks = int(stat.read().rpartition(b")")[2].split()[_START_FIELD])
            boot = boot_id.read().decode().strip()
        root = os.stat("/")
    except (OSError, LookupError, ValueError):
        return {}
    # A test may have frozen `time.time`.
    booted = time.clock_gettime_ns(time.CLOCK_REALTIME) - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    started = booted + ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return {"start_time": _as_text(started), "file_space": f"{boot} {root.st_dev} {root.st_ino}"}


def _account() -> dict[str, object] | None:
    _, total = memory.usage()
    if not (total and _knows_allocators):
        return None
    sizes = {}  # each part's, and what of that is in use
    if small_objects := allocator_figures.small_objects():
        arenas, in_blocks, _ = small_objects
        sizes["heap"] = arenas, in_blocks
    if malloc := allocator_figures.malloc():
        arenas, in_use, mapped = malloc
        sizes["malloc"] = arenas + mapped, in_use + mapped - tracing.table_bytes()
    parts, left = [], total
    for name, (size, used) in sizes.items():
        resident = min(size, left)  # allocators count pages that were never touched
        parts.append({"name": name, "bytes": resident, "unused_bytes": max(resident - used, 0)})
        left -= resident
    parts.append({"name": "other", "bytes": left})
    return {"process_bytes": total, "parts": parts, "limit_bytes": memory.limit()}
