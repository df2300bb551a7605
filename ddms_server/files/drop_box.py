"""A folder for the dumps of a run's programs that have dropped root, and cannot enter its own.

Anyone may write to it, but nobody else can list it or the folder round it. So only those can
reach it who are told its random name, which is passed in a variable that no JVM prints. A JVM does
print where it writes at an OutOfMemoryError, so for that its user gets a folder beside the box.
"""

import os
import secrets
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

PLACES = ("/var/tmp", "/tmp", "/dev/shm")  # a dump is large, and the first is most often on disk

_PREFIX = "ddms-run-"


def create() -> Path | None:
    """Make a drop box, and return its path, or None if we are not root or have no place."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return None
    for place in PLACES:
        with suppress(OSError):
            cover = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
            (box := cover / secrets.token_hex(16)).mkdir()
            box.chmod(0o1733)
            cover.chmod(0o711)
            return box
    return None


def is_genuine(box: Path) -> bool:
    """Return whether it is still root's. Once it is cleaned away, anyone can take its name."""
    with suppress(OSError):
        cover = box.parent.lstat()
        is_roots = stat.S_ISDIR(cover.st_mode) and cover.st_uid == 0 == os.geteuid()
        return is_roots and box.parent.name.startswith(_PREFIX)
    return False


def folder_for(box: Path, user: int) -> Path:
    """Return a folder beside the box that only this user can enter. Raises `OSError`."""
    (folder := box.with_name(str(user))).mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)  # whatever the umask
    os.chown(folder, user, -1)
    return folder


def folders(box: Path) -> list[Path]:
    """Return the box, and the users' folders beside it."""
    with suppress(OSError):
        return list(box.parent.iterdir())
    return []


def remove(box: Path) -> None:
    shutil.rmtree(box.parent, ignore_errors=True)
