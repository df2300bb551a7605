"""Writing a file that a user named."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ddms_server.model.errors import StorageFailed, cause_of

_DESCRIPTORS = {Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")}


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """An owner-only file that takes its name only if the block ends without an error."""
    try:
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
