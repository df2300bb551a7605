"""Whose daemon may be given a heap or a token.

Any user of the machine can listen on a port that a daemon has left. So whoever dials one asks the
system whom they have reached, before they send a byte.
"""

from __future__ import annotations

import os
import stat
import sys

from . import socket_owners

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import Any, Callable, Iterable

VARIABLE = "DDMS_DAEMON_USER"
ROOT = 0  # who can read every heap anyway
ANYONE = -1


class Untrusted(ConnectionError):
    """Another user has the port or the folder in which the daemon was expected."""


def check_listener(
    connection: _socket.socket,
    folder: str | os.PathLike[str] | None,
    owner_of: Callable[[Any], int | None] = socket_owners.owner_of_listener,
) -> None:
    """Raise `Untrusted` if a dialled connection has reached another user of this machine.

    If a data `folder` gave the address, its owner is trusted too. Raises `CannotTell` if the system
    does not say who was reached.
    """
    if not socket_owners.is_within_machine(connection):
        return
    trusted = _named_by_variable()
    if folder and os.path.exists(folder):  # it may be hidden from a worker that has dropped root
        trusted.append(os.stat(folder).st_uid)
    if ANYONE not in trusted and not is_trusted(owner := owner_of(connection), trusted):
        raise Untrusted(
            f"port {connection.getpeername()[1]} belongs to {describe(owner)}, so nothing was sent "
            f"to it; if that is your daemon, set {VARIABLE}={spelling_of(owner)}"
        )


def check_folder(folder: str | os.PathLike[str]) -> None:
    """Raise `Untrusted` if another user has made a data folder in a place like /tmp.

    Anyone can take a name there before we do, and so choose our daemon and our dumps. A folder
    elsewhere belongs to whom it was given to.
    """
    path = os.path.abspath(folder)
    while (parent := os.path.dirname(path)) != path:
        try:
            owner, is_open_to_all = os.lstat(path).st_uid, os.stat(parent).st_mode & stat.S_IWOTH
        except OSError:  # it is yet to be made, or its use will fail with a better message
            owner, is_open_to_all = ROOT, 0
        was_taken = is_open_to_all and not os.path.ismount(path)
        if was_taken and not is_trusted(owner, _named_by_variable()):
            raise Untrusted(
                f"{path} belongs to {describe(owner)}, and anyone could have made it there; "
                f"choose another --data-dir, or if you trust that user, set {VARIABLE}={owner}"
            )
        path = parent


def is_trusted(user: int | None, others: Iterable[int]) -> bool:
    """Return whether the user is our own, root, or one of the others. None is an unknown user."""
    trusted = {own_user(), ROOT, *others}
    return user in trusted or ANYONE in trusted


def own_user() -> int:
    return ROOT if sys.platform == "win32" else os.geteuid()


def parse_user(text: str) -> int:
    """Return the uid for a name or a number, and `ANYONE` for `*`. Raises `ValueError`."""
    text = text.strip()
    if text == "*":
        return ANYONE
    if text.isdecimal():
        return int(text)
    if sys.platform == "win32":
        raise ValueError("Windows has no way to name one user here; '*' stands for all")
    import pwd

    try:
        return pwd.getpwnam(text).pw_uid
    except KeyError:
        raise ValueError(f"there is no user {text!r}; give a name, a uid, or '*' for all") from None


def describe(user: int | None) -> str:
    return "a user who cannot be identified" if user is None else f"the user with uid {user}"


def spelling_of(user: int | None) -> str:
    """Return what to type in a shell for a setting that admits the user."""
    if user is not None:
        return str(user)
    return "*" if sys.platform == "win32" else "'*'"  # cmd.exe would keep the quotes


def _named_by_variable() -> list[int]:
    try:
        return [parse_user(name) for name in os.environ.get(VARIABLE, "").replace(",", " ").split()]
    except ValueError as error:
        raise Untrusted(f"{VARIABLE} is wrong: {error}") from None
