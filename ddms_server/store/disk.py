"""File operations whose best form differs between systems. The Linux-only calls are all here."""

import ctypes
import errno
import os
import sys
from pathlib import Path

_FALLOC_FL_KEEP_SIZE = 1
_SYNC_FILE_RANGE_WRITE = 2

if sys.platform == "linux":
    _libc = ctypes.CDLL(None, use_errno=True)
    _fallocate = getattr(_libc, "fallocate64", None) or _libc.fallocate
    _fallocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]
    _libc.sync_file_range.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def reserve(fd: int, size: int) -> None:
    """Set space aside where the file system can.

    Unlike `posix_fallocate` this leaves the file's size alone, so that after a crash the size
    still says how much had arrived.
    """
    if sys.platform == "linux" and size and _fallocate(fd, _FALLOC_FL_KEEP_SIZE, 0, size):
        code = ctypes.get_errno()
        if code not in (errno.EOPNOTSUPP, errno.ENOSYS, errno.EINTR):
            raise OSError(code, os.strerror(code))


def start_writeback(fd: int, offset: int, size: int) -> None:
    """Let the disk work while more arrives. Only a hint: `sync_file` reports any failure."""
    if sys.platform == "linux":
        _libc.sync_file_range(fd, offset, size, _SYNC_FILE_RANGE_WRITE)


def sync_file(fd: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
    else:
        os.fsync(fd)


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # which cannot open a folder
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
