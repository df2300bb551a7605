"""A runtime in a process of its own, which sends dumps in ART's 4 KiB segments.

    python -m tests.benchmarks.sender HOST:PORT MEBIBYTES TIMES WRITE_SIZE

It prints "ready", waits for a line, and prints the monotonic time of its first byte.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support import wire
from tests.support.vm import Peer

BLOCK = b"".join(wire.record(0x1C, os.urandom(4096 - 9)) for _ in range(256))


def send_dump(sock, mebibytes, write_size=1 << 20):
    header, block = wire.hprof_header(), memoryview(BLOCK)
    pieces = [block[start : start + write_size] for start in range(0, len(block), write_size)]
    sock.sendall(wire.dump_start(len(header) + mebibytes * len(BLOCK) + 9) + header)
    for _ in range(mebibytes):
        for piece in pieces:
            sock.sendall(piece)
    sock.sendall(wire.END)


@contextmanager
def sender(address, mebibytes, *, times=1, write_size=1 << 20):
    """Gives a function that starts the sending, and returns the time of the first byte."""
    command = [sys.executable, "-m", __name__, address, *map(str, (mebibytes, times, write_size))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def go():
            process.stdin.write(b"\n")
            process.stdin.flush()
            return float(process.stdout.readline())

        try:
            process.stdout.readline()
            yield go
        finally:
            process.kill()


def main(address, mebibytes, times, write_size):
    host, _, port = address.rpartition(":")
    peer = Peer(socket.create_connection((host, int(port)))).shake_hands()
    peer.socket.settimeout(None)
    print("ready", flush=True)
    input()
    print(time.monotonic(), flush=True)
    for _ in range(int(times)):
        send_dump(peer.socket, int(mebibytes), int(write_size))
    peer.wait_until_closed()


if __name__ == "__main__":
    main(*sys.argv[1:])
