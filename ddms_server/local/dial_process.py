"""A script that connects as another user, or from another network, and passes the socket back.

It is run with the standard library alone. Its stdin is a Unix socket, and its exit status is an
errno. Its arguments are descriptors with commas between them, and then one of:

    file NAME USER GROUP    the descriptor is the folder with the socket NAME
    port HOST PORT          the descriptors are the namespaces to enter
    name NAME               the same, for a Unix socket with no file; an @ is a zero byte
"""

import errno
import os
import socket
import sys
from collections.abc import Callable

TIMEOUT = 5.0


def dial_file(fds: list[int], name: str, user: str, group: str) -> socket.socket:
    os.fchdir(fds[0])
    os.setegid(int(group))
    os.seteuid(int(user))
    return dial_unix(name)


def dial_port(fds: list[int], host: str, port: str) -> socket.socket:
    enter(fds)
    return socket.create_connection((host, int(port)), TIMEOUT)


def dial_name(fds: list[int], name: str) -> socket.socket:
    enter(fds)
    return dial_unix(name.replace("@", "\0"))


def dial_unix(name: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(TIMEOUT)
    sock.connect(name)
    return sock


def enter(namespaces: list[int]) -> None:
    import ctypes

    for fd in namespaces:
        if ctypes.CDLL(None, use_errno=True).setns(fd, 0):
            raise OSError(ctypes.get_errno(), "setns")


def main(descriptors: str, kind: str, *arguments: str) -> int:
    fds = [int(each) for each in descriptors.split(",")]
    ways: dict[str, Callable[..., socket.socket]] = {
        "file": dial_file,
        "port": dial_port,
        "name": dial_name,
    }
    try:
        sock = ways[kind](fds, *arguments)
        socket.send_fds(socket.socket(fileno=0), [b"S"], [sock.fileno()])
    except OSError as error:
        return error.errno or errno.ETIMEDOUT
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
