"""How much memory a process uses and may use. Each system's way to ask is here."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress

if sys.platform == "darwin":
    import resource
if sys.platform == "win32":
    import ctypes
    import struct

    _kernel = ctypes.PyDLL("kernel32")
    _COUNTERS = struct.Struct("2I 8N")  # PROCESS_MEMORY_COUNTERS
    _CountersBuffer = type(ctypes.create_string_buffer(_COUNTERS.size))

    def _windows_counters() -> tuple[int, int, int]:
        """Return this process's resident bytes, its private bytes, and the peak of the latter."""
        this_process, counters = ctypes.c_void_p(-1), _CountersBuffer()
        _kernel.K32GetProcessMemoryInfo(this_process, counters, _COUNTERS.size)
        _, _, _, resident, *_, private, peak = _COUNTERS.unpack(counters.raw)
        return resident, private, peak


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    Read = Callable[[str], bytes]  # gives a file's contents, or nothing if it cannot be read

PROC = "/proc"
_NO_LIMIT = 1 << 60  # cgroup v1 spells it as a huge number

# By cgroup version: the limit, the usage, and the key of the page cache that can be dropped.
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_V2 = ("memory.max", "memory.current", "inactive_file")


def _read_file(path: str) -> bytes:
    if sys.platform != "linux":  # another system's /proc has other formats, or other pids
        return b""
    try:
        with io.FileIO(path) as file:
            return file.read()
    except OSError:
        return b""


def _write_file(path: str, data: bytes) -> None:
    if sys.platform == "linux":
        with suppress(OSError), io.FileIO(path, "w") as file:
            file.write(data)


def usage(pid: int | str = "self") -> tuple[int | None, int | None]:
    """Return the resident bytes, and those that belong to no file. On macOS both are the peak."""
    status = _table(f"{PROC}/{pid}/status")
    if "VmRSS" in status:
        private = status.get("RssAnon", status["VmRSS"]) + status.get("VmSwap", 0)
        return (status["VmRSS"] + status.get("VmSwap", 0)) * 1024, private * 1024
    if sys.platform == "darwin" and pid == "self":
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak, peak
    if sys.platform == "win32" and pid == "self":
        return _windows_counters()[:2]
    return None, None


def fall_since_peak() -> int:
    """Return how far this process's resident bytes are below their peak, or 0 on macOS."""
    if sys.platform == "win32":
        _, private, peak = _windows_counters()
        return max(peak - private, 0)
    status = _table(f"{PROC}/self/status")
    return max(status.get("VmHWM", 0) - status.get("VmRSS", 0) - status.get("VmSwap", 0), 0) * 1024


def limit(pid: int | str = "self") -> int | None:
    """Return the lowest memory limit of the process's cgroups, or None if they have none."""
    return min((most for most, _, _ in _limited_cgroups(pid)), default=None)


def machine_bytes() -> int | None:
    """Return the size of the machine's memory, or None on Windows."""
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return None


def headroom(pid: int | str = "self") -> int | None:
    return Limits(pid).headroom()


class Limits:
    """The machine's memory and the cgroups above a process, for asking again and again."""

    def __init__(self, pid: int | str = "self") -> None:
        self._cgroups = _limited_cgroups(pid)

    def headroom(self, read: Read = _read_file) -> int | None:
        """Return the bytes left before the first of them runs out."""
        rooms = []
        for most, folder, (_, used_file, cache_key) in self._cgroups:
            used = _number(f"{folder}/{used_file}", read) or 0
            cache = _table(f"{folder}/memory.stat", read).get(cache_key, 0)
            rooms.append(most - used + cache)
        machine = _table(f"{PROC}/meminfo", read)
        if "MemAvailable" in machine:
            rooms.append(machine["MemAvailable"] * 1024)
        return min(rooms, default=None)

    def lowest(self) -> tuple[int, int] | None:
        """Return the lowest limit of a cgroup, and what that group holds but for cached files."""
        if not self._cgroups:
            return None
        most, folder, (_, used_file, inactive_key) = min(self._cgroups)
        stat = _table(f"{folder}/memory.stat")
        active_key = inactive_key.replace("inactive", "active")
        cached = stat.get(inactive_key, 0) + stat.get(active_key, 0)
        return most, max((_number(f"{folder}/{used_file}") or 0) - cached, 0)


def unshared_bytes(pid: int, read: Read) -> int:
    """Return what a forked child has copied or allocated. It takes about 10 ms for each GB."""
    return _table(f"{PROC}/{pid}/smaps_rollup", read).get("Private_Dirty", 0) * 1024


def file_mappings() -> list[tuple[int, int]] | None:
    """Return the address ranges at which files are mapped, in order, or None off Linux."""
    rows = [line.split(None, 5) for line in _lines(f"{PROC}/self/maps")]
    ranges = [
        row[0].split("-")
        for row in rows
        # Shared anonymous memory is listed as /dev/zero.
        if len(row) == 6 and row[5].startswith("/") and not row[5].startswith("/dev/zero")
    ]
    return [(int(start, 16), int(end, 16)) for start, end in ranges] if rows else None


def volunteer_for_oom_kill(write: Callable[[str, bytes], None] = _write_file) -> None:
    write(f"{PROC}/self/oom_score_adj", b"1000")


def _limited_cgroups(pid: int | str) -> list[tuple[int, str, tuple[str, str, str]]]:
    ours = {}
    for line in _lines(f"{PROC}/{pid}/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            ours["cgroup" if controllers else "cgroup2"] = path
    found = []
    for line in _lines(f"{PROC}/self/mountinfo"):
        mount, _, source = line.partition(" - ")
        kind = source.partition(" ")[0]
        if kind not in ours or (kind == "cgroup" and "memory" not in source):
            continue
        # In a container the mount may start partway down the tree.
        root, mount_point = mount.split()[3:5]
        parts = os.path.relpath(ours[kind], root).split("/")
        files = _V1 if kind == "cgroup" else _V2
        for depth in range(1 if parts[0] in (".", "..") else len(parts) + 1):
            folder = "/".join([mount_point, *parts[:depth]])
            most = _number(f"{folder}/{files[0]}")
            if most is not None and most < _NO_LIMIT:
                found.append((most, folder, files))
    return found


def _lines(path: str, read: Read = _read_file) -> list[str]:
    return os.fsdecode(read(path)).splitlines()


def _number(path: str, read: Read = _read_file) -> int | None:
    text = read(path).strip()
    return int(text) if text.isdigit() else None


def _table(path: str, read: Read = _read_file) -> dict[str, int]:
    """Return the numbers of a file whose lines are `name: number`, by name."""
    rows = (line.replace(":", " ").split() for line in _lines(path, read))
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}
