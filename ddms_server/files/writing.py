"""Writing a file that a user named."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ddms_server.files.compression import gzip_writer
from ddms_server.model.errors import InvalidRequest, StorageFailed, cause_of

STDOUT = Path("/dev/stdout")  # it stands for stdout on any system
_DESCRIPTORS = {Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")}
_PACKED = (".zip", ".gz", ".xz", ".bz2", ".zst", ".tgz", ".tar")


def name_for(file: Path) -> str:
    """What to list a file's dump under."""
    name = file.name
    for suffix in (*_PACKED, ".hprof", ".heapsnapshot", ".rawheap"):
        name = name.removesuffix(suffix) or name
    return name


@contextmanager
def whole_file(path: Path, *, compress: bool = False) -> Iterator[IO[bytes]]:
    """An owner-only file that takes its name only if the block ends without an error."""
    with _draft(path) as file, gzip_writer(file) if compress else file as out:
        yield out


@contextmanager
def _draft(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path == STDOUT:
            with open(1, "wb", closefd=False) as stdout:
                yield stdout
            return
        if path.parent in _DESCRIPTORS or (path.exists() and not path.is_file()):
            with path.open("ab") as stream:  # a pipe or a device must not be replaced
                yield stream
            return
        target = path.resolve()
        fd, draft = tempfile.mkstemp(dir=target.parent, prefix=".ddms-", suffix=".part")
        try:
            with os.fdopen(fd, "wb") as file:
                yield file
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise StorageFailed(f"cannot write {path}: {cause_of(error)}") from None


def reserve(file: IO[bytes], size: int) -> None:
    """Make an empty file this long, with its space taken from the disk. Raises `OSError`."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
        return
    for written in range(0, size, len(zeros := bytes(1 << 20))):
        file.write(zeros[: size - written])
    file.flush()


def refuse_to_replace(source: Path, output: Path, what: str) -> None:
    if output.resolve() == source.resolve():
        raise InvalidRequest(f"{output} is {what}; choose another name")
