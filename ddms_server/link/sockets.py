"""Listening and dialling."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from ddms_server.model.errors import DdmsError, Disconnected, cause_of
from ddms_server.model.text import Address
from protocol import jdwp

DIAL_TIMEOUT = 10.0
LINGER = 10.0  # seconds for a JVM to start in, which takes several on a loaded machine
HANG_UP_TIMEOUT = 2.0  # a peer takes milliseconds to close its end, unless it is stopped

# What a socket raises if it is broken, closed, or in use by another task.
UNUSABLE = (OSError, trio.ClosedResourceError, trio.BusyResourceError)

# A peer whose machine vanished is noticed after about a minute and a half.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


async def listen(address: Address, option: str) -> trio.SocketListener:
    """Listen on one address, so that port 0 means one port. `option` is named in the error."""
    try:
        found = await trio.socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        host = min(found, key=lambda info: info[0] != socket.AF_INET)[4][0]
        return (await trio.open_tcp_listeners(address.port, host=str(host)))[0]
    except (OSError, UnicodeError) as error:
        raise DdmsError(
            f"cannot listen on {address}: {cause_of(error)}; choose another with {option}"
        ) from None


def local_address(listener: trio.SocketListener) -> Address:
    return Address(*listener.socket.getsockname()[:2])


async def dial(address: Address) -> trio.SocketStream:
    try:
        with trio.fail_after(DIAL_TIMEOUT):
            stream = await trio.open_tcp_stream(*address)
    except trio.TooSlowError:
        raise Disconnected(f"no answer from {address} within {DIAL_TIMEOUT:g} s") from None
    except (OSError, UnicodeError) as error:
        # trio's own text repeats the address; the errno says it all.
        cause = cause_of(error).rpartition(": ")[2]
        raise Disconnected(f"cannot connect to {address}: {cause}") from None
    keep_alive(stream)
    return stream


def keep_alive(stream: trio.SocketStream) -> None:
    with suppress(OSError):  # the peer may be gone already, which the reader will report
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


@contextmanager
def lent_out(sock: trio.socket.SocketType) -> Iterator[socket.socket]:
    """The same descriptor as a plain socket that does not block. It stays open after the block."""
    lent = socket.socket(sock.family, sock.type, sock.proto, sock.fileno())
    try:
        lent.setblocking(False)
        yield lent
    finally:
        lent.detach()


async def hang_up(sock: trio.socket.SocketType) -> None:
    """End our side, and discard what comes until the peer ends its own. It cannot be cancelled.

    Merely closing would reset the connection, if an answer were unread or still on its way.
    """
    with trio.move_on_after(HANG_UP_TIMEOUT, shield=True), suppress(*UNUSABLE):
        sock.shutdown(socket.SHUT_WR)
        while await sock.recv(1 << 20):
            pass


async def turn_away(stream: trio.SocketStream, *, linger: bool) -> None:
    """Shake hands with a peer that will not be served: a dialling JVM exits if nobody does.

    With `linger` it is also resumed: Java 8 and 11 lose their stdin if they are dropped suspended.
    """
    with trio.move_on_after(LINGER), suppress(trio.BrokenResourceError):
        await stream.send_all(jdwp.HANDSHAKE)
        said, first_body = b"", len(jdwp.HANDSHAKE) + jdwp.HEADER_SIZE
        while linger and len(said) < 100 and (more := await stream.receive_some(100)):
            said += more
            if jdwp.is_suspended_start(said[first_body:]):
                await stream.send_all(jdwp.encode_command(1, jdwp.RESUME))
                await trio.sleep_forever()
