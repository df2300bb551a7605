"""Marking a file as being read, so that no process deletes it meanwhile."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ddms_server.model.errors import Busy, StorageFailed, cause_of

if sys.platform != "win32":
    import fcntl


@contextmanager
def in_use(locate: Callable[[], Path]) -> Iterator[Path]:
    """Keep `exclusively`, in any process, from a file. It may move until it is held."""
    while True:
        try:
            file = (path := locate()).open("rb")
        except OSError as error:
            if isinstance(error, FileNotFoundError) and locate() != path:
                continue
            raise StorageFailed(f"cannot read {path}: {cause_of(error)}") from None
        with file:
            if sys.platform != "win32":  # where an open file cannot be deleted anyway
                fcntl.flock(file, fcntl.LOCK_SH)
            if path.exists():
                yield path
                return


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """For deleting a file. Raises `Busy` if it is `in_use`."""
    try:
        if sys.platform == "win32":
            with suppress(FileNotFoundError):
                path.rename(path)  # which fails while it is open
            yield
            return
        with ExitStack() as held:
            with suppress(FileNotFoundError):
                fcntl.flock(held.enter_context(path.open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
    except (BlockingIOError, PermissionError):
        raise Busy(f"{path} is in use") from None
