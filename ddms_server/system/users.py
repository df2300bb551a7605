"""Which user of this machine is at the other end of a TCP connection, on any system.

The agent has the rules and Linux's way to ask, since it can import nothing from here.

Asking the system needs no secret and no change to the wire, so it covers others' agents too. A
proof of the token could be relayed by whoever holds `[::1]` while the daemon holds `127.0.0.1`.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from ddms_server.agent.link import socket_owners, trust
from ddms_server.agent.link.socket_owners import CannotTell, is_within_machine
from ddms_server.agent.link.trust import (
    ROOT,
    VARIABLE,
    Untrusted,
    describe,
    is_trusted,
    own_user,
    parse_user,
    spelling_of,
)

__all__ = [
    "ROOT",
    "VARIABLE",
    "Untrusted",
    "check_daemon",
    "describe",
    "is_trusted",
    "is_within_machine",
    "own_user",
    "owner_of_caller",
    "owner_of_listener",
    "parse_user",
    "spelling_of",
]


def owner_of_caller(connection: socket.socket) -> int | None:
    """Return the uid that dialled an accepted connection, or None if that is not known."""
    try:
        return socket_owners.owner_of_caller(connection)
    except CannotTell:
        return _search_processes(connection, or_listener=False)


def owner_of_listener(connection: socket.socket) -> int | None:
    """Return the uid that a dialled connection has reached, or None if that is not known."""
    try:
        return socket_owners.owner_of_listener(connection)
    except CannotTell:
        return _search_processes(connection, or_listener=True)


def check_daemon(connection: socket.socket, folder: Path | None = None) -> None:
    """Raise `Untrusted` if a dialled connection has reached another user of this machine.

    If a data `folder` gave the address, its owner is trusted too.
    """
    trust.check_listener(connection, folder, owner_of_listener)


def _search_processes(connection: socket.socket, *, or_listener: bool) -> int | None:
    """Return our own uid if a process of our user has the other end. Others' cannot be seen."""
    import psutil

    ours, theirs = connection.getsockname()[:2], connection.getpeername()[:2]
    wildcard = "::" if ":" in theirs[0] else "0.0.0.0"
    listeners = [theirs, (wildcard, theirs[1])] if or_listener else []
    user_key = "username" if sys.platform == "win32" else "uids"
    our_user = psutil.Process(os.getpid()).as_dict([user_key])
    newest_first = reversed(list(psutil.process_iter([user_key])))
    for process in (each for each in newest_first if each.info == our_user):
        with suppress(psutil.Error):
            for each in process.net_connections("tcp"):
                local, remote = _unmapped(each.laddr), _unmapped(each.raddr)
                if (local, remote) == (theirs, ours) or (not remote and local in listeners):
                    return own_user()
    return None


def _unmapped(end: tuple[str, int] | tuple[()]) -> tuple[str, int] | None:
    """Return an address as IPv4 writes it. A JVM uses IPv6 sockets for IPv4 too."""
    return (end[0].removeprefix("::ffff:"), end[1]) if end else None
