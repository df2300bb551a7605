"""How much memory a process uses and may use. The agent's Linux-only reads are all here."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

PROC = "/proc"
_NO_LIMIT = 1 << 60  # cgroup v1 spells it as a huge number

# By cgroup version: the limit, the usage, and the key of the page cache that can be dropped.
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_V2 = ("memory.max", "memory.current", "inactive_file")


def usage(pid: int | str = "self") -> tuple[int | None, int | None]:
    """Resident bytes, and the bytes that belong to no file. Without /proc, the peak for both."""
    status = _table(f"{PROC}/{pid}/status")
    if "VmRSS" in status:
        private = status.get("RssAnon", status["VmRSS"]) + status.get("VmSwap", 0)
        return (status["VmRSS"] + status.get("VmSwap", 0)) * 1024, private * 1024
    if sys.platform == "win32" or pid != "self":
        return None, None
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return peak, peak


def fall_since_peak() -> int:
    """How much more was resident at this process's highest than is now. 0 without /proc."""
    status = _table(f"{PROC}/self/status")
    return max(status.get("VmHWM", 0) - status.get("VmRSS", 0) - status.get("VmSwap", 0), 0) * 1024


def limit(pid: int | str = "self") -> int | None:
    return min((most for most, _, _ in _limited_cgroups(pid)), default=None)


def headroom(pid: int | str = "self") -> int | None:
    """The bytes left before the machine, or any cgroup above the process, runs out."""
    rooms = [
        most - (_number(f"{folder}/{used}") or 0) + _table(f"{folder}/memory.stat").get(cache, 0)
        for most, folder, (_, used, cache) in _limited_cgroups(pid)
    ]
    machine = _table(f"{PROC}/meminfo")
    if "MemAvailable" in machine:
        rooms.append(machine["MemAvailable"] * 1024)
    return min(rooms, default=None)


def file_mappings() -> list[tuple[int, int]] | None:
    """The address ranges at which files are mapped, in order. None without /proc."""
    rows = [line.split(None, 5) for line in _lines(f"{PROC}/self/maps")]
    ranges = [
        row[0].split("-")
        for row in rows
        # Shared anonymous memory is listed as /dev/zero.
        if len(row) == 6 and row[5].startswith("/") and not row[5].startswith("/dev/zero")
    ]
    return [(int(start, 16), int(end, 16)) for start, end in ranges] if rows else None


def volunteer_for_oom_kill() -> None:
    with suppress(OSError), io.FileIO(f"{PROC}/self/oom_score_adj", "w") as file:
        file.write(b"1000")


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


def _lines(path: str) -> list[str]:
    try:
        with io.FileIO(path) as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []


def _number(path: str) -> int | None:
    text = "".join(_lines(path))
    return int(text) if text.isdigit() else None


def _table(path: str) -> dict[str, int]:
    rows = (line.replace(":", " ").split() for line in _lines(path))
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}
