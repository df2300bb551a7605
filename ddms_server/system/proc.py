"""The formats of a process's files in Linux's /proc."""

import errno
import sys
from pathlib import Path, PurePosixPath
from typing import NamedTuple

DELETED = " (deleted)"  # after the name of a file that an upgrade has replaced


class Region(NamedTuple):
    """A range of addresses. `file` is empty for anonymous memory, or a word such as `[stack]`."""

    start: int
    end: int
    permissions: str
    offset: int
    file: str

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.file)


def regions_in(maps: str) -> list[Region]:
    found = []
    for line in filter(None, maps.split("\n")):
        span, permissions, offset, _, _, *rest = line.split(None, 5)
        start, end = (int(address, 16) for address in span.split("-"))
        file = "".join(rest).removesuffix(DELETED)
        found.append(Region(start, end, permissions, int(offset, 16), file))
    return found


def rows_in(status: str) -> dict[str, str]:
    rows = (line.partition(":") for line in status.split("\n"))
    return {key: value.strip() for key, _, value in rows}


def variables_in(environ: str) -> dict[str, str]:
    pairs = (each.partition("=") for each in environ.split("\0"))
    return {name: value for name, _, value in pairs}


def folder() -> Path:
    """Return /proc. Raises `OSError` off Linux, where one may exist and have other pids."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "this is not Linux")
    return Path("/proc")


def stat_of(pid: int) -> list[bytes]:
    """Return the fields of `stat` after the name, starting with the state. Raises `OSError`."""
    return (folder() / f"{pid}/stat").read_bytes().rpartition(b")")[2].split()


def boot_id() -> str:
    """Return a name that is new at each start of the machine. Raises `OSError`."""
    return (folder() / "sys/kernel/random/boot_id").read_text("ascii").strip()


def root_of(pid: int) -> Path:
    """Return the path to a process's root folder, which is not ours if it is in a container."""
    return Path(f"/proc/{pid}/root")


def file_space_of(root: Path) -> str | None:
    """Return a name for a root folder, which no other has on any machine; None if it is hidden.

    It lasts until the machine restarts.
    """
    try:
        boot, status = boot_id(), root.stat()
    except OSError:
        return None
    return f"{boot} {status.st_dev} {status.st_ino}"
