"""How a daemon is found: through `daemon.json` in its data folder."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ddms_server.files.locks import exclusively
from ddms_server.model.errors import Busy, DaemonUnavailable, StorageFailed, cause_of
from ddms_server.model.values import Value

FILE_NAME = "daemon.json"
LOCK_FILE = "daemon.lock"
TIMELINE_FILE = "timeline.ring"
HISTORY_FILE = "histories.jsonl"
FOLDER_HEADER = "Ddms-Folder"  # in a request: the `folder_id` of the daemon that it is meant for


def default_folder() -> Path:
    import platformdirs

    return Path(platformdirs.user_data_dir("ddms-server", appauthor=False))


def data_folder(given: str | os.PathLike[str] | None = None) -> Path:
    chosen = given or os.environ.get("DDMS_DATA_DIR") or default_folder()
    return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111  (never raises)


@contextmanager
def setting_up(folder: Path) -> Iterator[None]:
    """Make the data folder, for a block that makes its first files."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StorageFailed(
            f"cannot use {folder}: {cause_of(error)}; choose another with --data-dir"
        ) from None


def is_announced(folder: Path) -> bool:
    """Whether a daemon seems to run there, without asking it. It may have been killed."""
    return (folder / FILE_NAME).exists()


def folder_id(folder: Path) -> str:
    """What tells a folder from its copies. It is the same through any link or mount."""
    status = folder.stat()
    return f"{status.st_dev}:{status.st_ino}"


@dataclass(frozen=True, kw_only=True)
class Contact(Value):
    version: int = 1
    pid: int
    listen: str
    api: str
    token: str = field(repr=False)
    folder_id: str | None = None  # release 0.1.0 wrote neither of these
    read_token: str | None = field(default=None, repr=False)


class _Copied(DaemonUnavailable):
    pass


def read_contact(folder: Path) -> Contact:
    """The file may be left from a daemon that was killed: only a request shows that it runs."""
    path = folder / FILE_NAME
    try:
        contact = Contact.from_json(json.loads(path.read_bytes()))
        if not all(isinstance(each, str) for each in (contact.listen, contact.api, contact.token)):
            raise TypeError("it is damaged")
        if contact.folder_id not in (None, folder_id(folder)):
            raise _Copied(
                f"no daemon runs on {folder}, whose {FILE_NAME} was copied from another folder; "
                "start one with `ddms serve --detach`"
            )
        if contact.folder_id is None and _is_lock_free(folder / LOCK_FILE):
            raise FileNotFoundError  # its daemon has gone, or serves the original of this folder
        return contact
    except FileNotFoundError:
        raise DaemonUnavailable(
            f"no daemon runs on {folder}; start one with `ddms serve --detach`"
        ) from None
    except (OSError, ValueError, TypeError) as error:
        raise DaemonUnavailable(
            f"cannot read {path}: {cause_of(error)}; restart the daemon as this user"
        ) from None


def is_copy_of_served_folder(folder: Path) -> bool:
    try:
        read_contact(folder)
    except DaemonUnavailable as error:
        return isinstance(error, _Copied)
    return False


def _is_lock_free(path: Path) -> bool:
    with suppress(Busy), exclusively(path):
        return path.exists()
    return False
