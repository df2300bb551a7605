"""File operations whose best form differs between systems. The Linux-only calls are all here."""

import ctypes
import errno
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

_FALLOC_FL_KEEP_SIZE = 1
_SYNC_FILE_RANGE_WRITE = 2
_CACHED_TAIL = 16 << 20
# How file systems, such as exFAT or a VM's shared folder, say that they lack an operation.
_UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY, errno.ENOSYS}

_READERS_END_WITHIN = 15.0  # seconds, for a worker that was ended, or a virus scanner

NO_NAMELESS_FILES = (
    "Windows has no files without names, so a dump cannot be redacted as it is stored; "
    "store it as it is, and share a copy from `ddms export --redact`"
)

if sys.platform == "linux":
    _libc = ctypes.CDLL(None, use_errno=True)
    _fallocate = getattr(_libc, "fallocate64", None) or _libc.fallocate
    _fallocate.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]
    _libc.sync_file_range.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def nameless_file(folder: Path) -> IO[bytes]:
    """Unbuffered. Where the system cannot make one, its name is gone before it has a byte."""
    if sys.platform == "win32":
        raise OSError(errno.ENOTSUP, NO_NAMELESS_FILES)
    return tempfile.TemporaryFile(dir=folder, buffering=0)


def delete(path: Path) -> None:
    """Delete a file if it exists. On Windows, first wait a while for its readers to close it."""
    deadline = time.monotonic() + _READERS_END_WITHIN
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            return path.unlink(missing_ok=True)
        time.sleep(0.05)
    return path.unlink(missing_ok=True)


def reserve(fd: int, size: int) -> None:
    """Set space aside where the file system can.

    Unlike `posix_fallocate` this leaves the file's size alone, so that after a crash the size
    still says how much had arrived.
    """
    if sys.platform == "linux" and size and _fallocate(fd, _FALLOC_FL_KEEP_SIZE, 0, size):
        code = ctypes.get_errno()
        if code not in (errno.EOPNOTSUPP, errno.ENOSYS, errno.EINTR):
            raise OSError(code, os.strerror(code))


def write_back(fd: int, start: int, end: int) -> None:
    """Let the disk work while more arrives, and reuse the cache pages that it is done with.

    It blocks while the disk's queue is full. It is only a hint: `sync_file` reports any failure.
    """
    if sys.platform == "linux":
        _libc.sync_file_range(fd, start, end - start, _SYNC_FILE_RANGE_WRITE)
        if start > _CACHED_TAIL:
            older = max(0, start - 3 * _CACHED_TAIL)
            os.posix_fadvise(fd, older, start - _CACHED_TAIL - older, os.POSIX_FADV_DONTNEED)


def sync_file(fd: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:  # any other failure is final: a second try could hide it
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(fd)


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # which cannot open a folder
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        finally:
            os.close(fd)


def read_ahead(fd: int, offset: int, size: int) -> None:
    """Have the disk start on these bytes, where the system can be asked to."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(fd, offset, size, os.POSIX_FADV_WILLNEED)
