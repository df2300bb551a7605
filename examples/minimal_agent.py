"""All that a runtime of your own must do to deliver a dump. It uses nothing of ours.

python minimal_agent.py 127.0.0.1:8750 heap.hprof
"""

import socket
import struct
import sys
from pathlib import Path

HANDSHAKE = b"JDWP-Handshake"


def chunk_start(tag: bytes, length: int) -> bytes:
    """A JDWP command 199/1 and the header of the one chunk in it."""
    return struct.pack(">IIBBB4sI", 19 + length, 1, 0, 199, 1, tag, length)


host, _, port = sys.argv[1].rpartition(":")
dump = Path(sys.argv[2])

with socket.create_connection((host, int(port))) as daemon, dump.open("rb") as file:
    if daemon.recv(len(HANDSHAKE), socket.MSG_WAITALL) != HANDSHAKE:
        sys.exit("that is not a JDWP debugger")
    daemon.sendall(HANDSHAKE)

    name = struct.pack(">I", len("minimal")) + "minimal".encode("utf-16-be")
    daemon.sendall(chunk_start(b"APNM", len(name)) + name)
    daemon.sendall(chunk_start(b"HPDS", dump.stat().st_size))
    daemon.sendfile(file)

    # Closing with a question unread would reset the connection, and lose the dump's tail.
    daemon.shutdown(socket.SHUT_WR)
    while daemon.recv(4096):
        pass
