"""The files that programs have mapped, kept readable though they are deleted or overwritten.

An open descriptor outlasts a deletion or a renaming, so each file is opened as soon as it is
mapped. It does not outlast `cp`, which writes into the same file. So a file is copied once a stack
passes through it. One that changed with no copy gives no names.
"""

import os
import shutil
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from ddms_server.native.symbols.binary import Binary

LARGEST_COPY = 128 << 20  # the program may wait while it is made, for about a tenth of a second
MOST_COPIED = 512 << 20  # in all, since the temporary folder may be in memory

_HEAD_SIZE = 4096  # it has the build id, which tells builds of one size and time apart
# Package managers replace a file with a new one, and never write into it.
_PACKAGED = (b"/usr/lib/", b"/usr/lib64/", b"/usr/bin/", b"/usr/sbin/", b"/lib/", b"/lib64/")
_DELETED = b" (deleted)"


@dataclass(frozen=True)
class FileId:
    """A file as a memory map lists it. It stays the same file when it is deleted."""

    path: bytes
    device: bytes
    inode: int
    is_deleted: bool = field(compare=False)

    @classmethod
    def listed_as(cls, path: bytes, device: bytes, inode: int) -> "FileId":
        return cls(path.removesuffix(_DELETED), device, inode, is_deleted=path.endswith(_DELETED))


class MappedFile:
    """One version of a file. It takes the descriptor, which stays open as long as it lives."""

    def __init__(self, path: bytes, fd: int) -> None:
        weakref.finalize(self, os.close, fd)
        self.path, self.fd = path, fd
        self.binary: Binary | None = None  # set by `MappedFiles.keep`
        self.is_copied = False
        self._version = _version_of(fd)

    @property
    def lasting_path(self) -> bytes:
        """A path by which this process can open it, whatever has become of its own."""
        return b"/proc/self/fd/%d" % self.fd

    def has_changed(self) -> bool:
        return _version_of(self.fd) != self._version

    def can_give_names(self) -> bool:
        return self.is_copied or not self.has_changed()


class MappedFiles:
    """The files of all the profiled programs, each read once. Any thread may use it."""

    def __init__(self) -> None:
        self._latest = weakref.WeakValueDictionary[FileId, MappedFile]()
        self._kept: set[MappedFile] = set()
        self._room_for_copies = MOST_COPIED
        self._lock = threading.Lock()

    def open(self, file: FileId, pid: int) -> MappedFile | None:
        """Return the present version of a file that a process has mapped, if it can be read."""
        with self._lock, suppress(OSError):
            known = self._latest.get(file)
            if known and not known.has_changed():
                return known
            fd = os.dup(known.fd) if known else _open_mapped(file, pid)
            opened = self._latest[file] = MappedFile(file.path, fd)
            return opened
        return None

    def keep(self, file: MappedFile) -> None:
        """Give a file its `binary`, which reads a copy if the file could be overwritten."""
        with self._lock, suppress(OSError):
            if file in self._kept:
                return
            self._kept.add(file)
            copy = self._copy_of(file)
            file.is_copied = copy is not None
            if file.can_give_names():
                file.binary = Binary(file.path, file.fd, copy)

    def _copy_of(self, file: MappedFile) -> int | None:
        """Return the descriptor of a faithful copy with no name, or None if none is made."""
        size = os.fstat(file.fd).st_size
        if file.path.startswith(_PACKAGED) or size > min(LARGEST_COPY, self._room_for_copies):
            return None
        with (
            suppress(OSError),
            open(file.lasting_path, "rb") as original,  # noqa: PTH123
            tempfile.TemporaryFile() as copy,
        ):
            shutil.copyfileobj(original, copy)
            copy.flush()
            if not file.has_changed():
                self._room_for_copies -= size
                return os.dup(copy.fileno())
        return None


def _version_of(fd: int) -> tuple[int, int, bytes] | None:
    """Return what changes when a file is written to, but not when it is deleted or renamed."""
    with suppress(OSError):
        status = os.fstat(fd)
        return status.st_size, status.st_mtime_ns, os.pread(fd, _HEAD_SIZE, 0)
    return None


def _open_mapped(file: FileId, pid: int) -> int:
    """Return a descriptor of the very file that is mapped, and not of one that took its name."""
    process = b"/proc/%d/" % pid
    by_name = [process + b"root" + file.path, file.path]
    ways = chain(by_name, _links_to(file, process))
    with_its_inode = (path for path in ways if _has_inode(path, file.inode))
    # On overlayfs, a map and `stat` may give one file different inodes.
    for path in chain(with_its_inode, [] if file.is_deleted else by_name):
        with suppress(OSError):
            if stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
                return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    raise FileNotFoundError(file.path)


def _has_inode(path: bytes, inode: int) -> bool:
    with suppress(OSError):
        return os.stat(path).st_ino == inode  # noqa: PTH116
    return False


def _links_to(file: FileId, process: bytes) -> Iterator[bytes]:
    """Yield a process's links under /proc that lead to a file of that path, deleted or not.

    A library with no name, as from `memfd_create`, is among the program's descriptors while it is
    being loaded. Only root can open what `map_files` lists.
    """
    for link in _links_of(process):
        with suppress(OSError):
            if os.readlink(link).removesuffix(_DELETED) == file.path:  # noqa: PTH115
                yield link


def _links_of(process: bytes) -> Iterator[bytes]:
    yield process + b"exe"
    for folder in (b"fd", b"map_files"):
        with suppress(OSError), os.scandir(process + folder) as entries:
            yield from (entry.path for entry in entries)
