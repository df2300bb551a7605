"""A process's own sockets, and connections to them from inside its container."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import trio

from ddms_server.agent.link.socket_owners import LISTENING, end_in_table, rows_in
from ddms_server.local import dial_process
from ddms_server.local.process import LocalProcess, own_path
from ddms_server.model.errors import DdmsError
from ddms_server.model.text import Address

_PEER_CREDENTIALS_SIZE = 12  # its pid, user and group


class TcpSocket(NamedTuple):
    address: Address
    is_listening: bool
    inode: int


def tcp_sockets(process: LocalProcess) -> set[TcpSocket]:
    """Return those that the process has open. A well-known port may be another process's."""
    files = set(process.descriptors().values())
    return {each for each in _in_network_of(process) if f"socket:[{each.inode}]" in files}


def listening_ports(process: LocalProcess) -> set[int]:
    """Return those of every program in the process's network."""
    return {each.address.port for each in _in_network_of(process) if each.is_listening}


def _in_network_of(process: LocalProcess) -> Iterator[TcpSocket]:
    for table in ("tcp", "tcp6"):
        if (process.folder / "net" / table).exists():
            for local, _, state, _, inode in rows_in(process.read(f"net/{table}").encode()):
                host, port = end_in_table(local)
                yield TcpSocket(Address(str(ip_address(host)), port), state == LISTENING, inode)


def process_at_other_end(pid: int | None, peer: str) -> LocalProcess | None:
    """Return the process, for the caller to close, if it is our peer at this HOST:PORT."""
    with suppress(DdmsError):
        process = LocalProcess(pid or 0)
        if _is_at_other_end(process, peer):
            return process
        process.close()
    return None


def _is_at_other_end(process: LocalProcess, peer: str) -> bool:
    """Whether a connection of ours with this HOST:PORT leads to the process.

    The pid that a peer gives may be from another machine, or a tunnel's far end.
    """
    try:
        host, port = Address.parse(peer)
        is_here = ip_address(host).is_loopback and process.shares("net")
        return is_here and any(each.address.port == port for each in tcp_sockets(process))
    except (DdmsError, ValueError):
        return False


async def dial_port(process: LocalProcess, address: Address) -> trio.SocketStream:
    """From the process's own network. Raises `OSError`."""
    if process.shares("net"):
        return await trio.open_tcp_stream(*address)
    namespaces = ["net"] if os.geteuid() == 0 or process.shares("user") else ["user", "net"]
    fds = [os.open(process.folder / "ns" / each, os.O_RDONLY) for each in namespaces]
    try:
        return await _dial_in_a_process(fds, "port", *address)
    finally:
        for fd in fds:
            os.close(fd)


async def dial_as_owner(process: LocalProcess, folder: int, name: str) -> trio.SocketStream:
    """A Unix socket, as the process's user and group, which a JVM insists on. Raises `OSError`."""
    if (owner := process.owner()) != (os.geteuid(), os.getegid()):
        return await _dial_in_a_process([folder], "file", name, *owner)
    return await trio.open_unix_socket(own_path(folder) / name)


def peer_pid(stream: trio.SocketStream) -> int:
    """Of a Unix socket's other end."""
    credentials = stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS_SIZE)
    return int.from_bytes(credentials[:4], sys.byteorder)


async def _dial_in_a_process(fds: list[int], *arguments: object) -> trio.SocketStream:
    """A change of user or of namespace would affect all of the daemon."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        script = [sys.executable, "-I", "-S", dial_process.__file__]
        done = await trio.run_process(
            [*script, ",".join(map(str, fds)), *map(str, arguments)],
            stdin=theirs.fileno(),
            stderr=subprocess.DEVNULL,
            pass_fds=fds,
            check=False,
        )
        ours.setblocking(False)
        with suppress(BlockingIOError):
            [fd] = socket.recv_fds(ours, 1, 1)[1]
            os.set_inheritable(fd, False)
            return trio.SocketStream(trio.socket.socket(fileno=fd))
    raise OSError(done.returncode, os.strerror(done.returncode))
