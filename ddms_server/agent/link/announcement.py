"""What a data folder says of its daemon: where it listens, and whether it still runs."""

from __future__ import annotations

import io
import os
import sys

from . import trust

FILE_NAME = "daemon.json"
LOCK_FILE = "daemon.lock"


def agents_address(folder: str) -> str:
    """Return the HOST:PORT that the folder's daemon has announced, or raise `OSError`.

    A copy of a live folder has no daemon, though it holds the original's announcement.
    """
    trust.check_folder(folder)
    with io.FileIO(os.path.join(folder, FILE_NAME)) as file:
        announcement = file.read()
    if _json_text(announcement, "folder_id") not in (None, folder_id(folder)):
        raise FileNotFoundError(f"the {FILE_NAME} in {folder} belongs to another folder")
    return _json_text(announcement, "listen") or ""


def folder_id(folder: str | os.PathLike[str]) -> str:
    """Return what tells a folder from its copies. It is the same through any link or mount."""
    status = os.stat(folder)
    return f"{status.st_dev}:{status.st_ino}"


def is_served(folder: str | os.PathLike[str]) -> bool:
    """Return whether a daemon holds the folder's lock, and so the ports that it has announced."""
    path = os.path.join(folder, LOCK_FILE)
    try:
        if sys.platform == "win32":
            return _is_open_elsewhere(path)
        import fcntl

        with io.FileIO(path) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)  # or a process forked just now would keep it
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def default_folder() -> str:
    """Return the user's data folder, where platformdirs puts it."""
    if sys.platform == "win32":
        parent = os.environ["LOCALAPPDATA"]
    elif sys.platform == "darwin":
        parent = "~/Library/Application Support"
    else:
        parent = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return os.path.join(os.path.expanduser(parent), "ddms-server")


def _is_open_elsewhere(path: str) -> bool:
    try:
        os.rename(path, path)  # which Windows refuses for an open file
    except PermissionError:
        return True
    return False


def _json_text(document: bytes, key: str) -> str | None:
    """Return a key's value, if it is a plain string. `json` would double our import time."""
    value = document.partition(f'"{key}"'.encode())[2].lstrip(b": \t\r\n")
    return value.split(b'"')[1].decode() if value.startswith(b'"') else None
