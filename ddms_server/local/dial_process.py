"""A script that connects as another user, or from another network, and passes the socket back.

It is run with the standard library alone. Its stdin is a Unix socket, and its exit status is an
errno. Its arguments are descriptors with commas between them, and then one of:

    file NAME USER GROUP    the descriptor is the folder with the socket NAME
    port HOST PORT          the descriptors are the namespaces to enter
"""

import errno
import os
import socket
import sys

TIMEOUT = 5.0


def dial_file(fds: list[int], name: str, user: str, group: str) -> socket.socket:
    os.fchdir(fds[0])
    os.setegid(int(group))
    os.seteuid(int(user))
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(TIMEOUT)
    sock.connect(name)
    return sock


def dial_port(fds: list[int], host: str, port: str) -> socket.socket:
    import ctypes

    for fd in fds:
        if ctypes.CDLL(None, use_errno=True).setns(fd, 0):
            raise OSError(ctypes.get_errno(), "setns")
    return socket.create_connection((host, int(port)), TIMEOUT)


def main(descriptors: str, kind: str, *arguments: str) -> int:
    fds = [int(each) for each in descriptors.split(",")]
    try:
        sock = dial_file(fds, *arguments) if kind == "file" else dial_port(fds, *arguments)
        socket.send_fds(socket.socket(fileno=0), [b"S"], [sock.fileno()])
    except OSError as error:
        return error.errno or errno.ETIMEDOUT
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
