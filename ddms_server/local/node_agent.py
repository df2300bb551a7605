"""Finding our agent in a Node, and dialling it. `agent/node/relay.cjs` is the other side."""

import re

import trio

from ddms_server.local import sockets
from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import Disconnected

_SOCKET = re.compile(r".*/ddms-agent-1-\w+/socket \(deleted\)")


def socket_of(process: LocalProcess) -> int | None:
    """Return the process's descriptor that leads to its agent, or None if it has no agent."""
    return next((fd for fd, file in process.descriptors().items() if _SOCKET.fullmatch(file)), None)


async def dial(process: LocalProcess, descriptor: int) -> trio.SocketStream:
    with process.explained("reach the agent in"):
        stream = await trio.open_unix_socket(process.folder / "fd" / str(descriptor))
    if sockets.peer_pid(stream) != process.pid:
        await trio.aclose_forcefully(stream)
        raise Disconnected(f"the agent in pid {process.pid} has gone")
    return stream
