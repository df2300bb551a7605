"""Receiving: speed, memory, and answers under load."""

import os
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from operator import truediv
from statistics import median, quantiles

from ddms_server.store import disk
from tests.benchmarks.figures import MIB, Figure, memory_mib
from tests.benchmarks.sender import BLOCK, send_dump, sender
from tests.support import wire
from tests.support.daemon import Daemon, until

ROUNDS = 21
LEVEL = 1.05  # both wait for the same disk, so the aim is a tie, with a little room for noise


def plain_loop(folder, write_size):
    """The baseline: recv into 1 MiB, write, and one fsync. No checksum, framing or catalog."""

    def receive():
        with listener.accept()[0] as sock, (folder / "plain").open("wb", buffering=0) as file:
            sock.sendall(wire.HANDSHAKE)
            left = int.from_bytes(sock.recv(14 + 19, socket.MSG_WAITALL)[-4:])
            buffer = memoryview(bytearray(MIB))
            while left:
                count = sock.recv_into(buffer)
                file.write(buffer[:count])
                left -= count
            os.fsync(file.fileno())
            return time.monotonic()

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        end = pool.submit(receive)
        with sender(f"127.0.0.1:{listener.getsockname()[1]}", 512, write_size=write_size) as go:
            start = go()
            seconds = end.result() - start
    (folder / "plain").unlink()
    return seconds


def disk_alone(folder):
    """The same bytes from memory, with early write-back and no socket: what nothing can beat."""
    start = time.monotonic()
    with (folder / "plain").open("wb", buffering=0) as file:
        disk.reserve(file.fileno(), 512 * MIB)
        for written in range(1, 513):
            file.write(BLOCK)
            if written % 8 == 0:
                disk.write_back(file.fileno(), (written - 8) * MIB, written * MIB)
        os.fsync(file.fileno())
    seconds = time.monotonic() - start
    (folder / "plain").unlink()
    os.sync()
    return seconds


def through_daemon(daemon, write_size):
    with sender(daemon.listen, 512, write_size=write_size) as go:
        start = go()
        [dump] = daemon.ended_dumps()  # which polls /v1/dumps every 10 ms
        seconds = time.monotonic() - start
    assert dump.state == "complete"
    daemon.client.remove(dump)
    return seconds


def receive(folder):
    """512 MiB, first byte to `complete`, against a plain loop; medians of interleaved runs."""
    yield Figure("the disk alone", median(disk_alone(folder) for _ in range(ROUNDS)), "s")
    with closing(Daemon(folder / "data")) as daemon:
        for label, write_size in (("1 MiB writes", MIB), ("4 KiB writes", 4096)):
            plain, ours = [], []
            for _ in range(ROUNDS):
                os.sync()
                plain.append(plain_loop(folder, write_size))
                os.sync()
                ours.append(through_daemon(daemon, write_size))
            yield Figure(f"{label}: plain loop", median(plain), "s")
            yield Figure(f"{label}: daemon", median(ours), "s")
            yield Figure(
                f"{label}: median ratio of a pair",
                median(map(truediv, ours, plain)),
                "x",
                at_most=LEVEL,
            )


def memory(folder):
    """Resident memory of the daemon."""
    with closing(Daemon(folder / "one")) as daemon:
        daemon.client.dumps()
        idle = memory_mib(daemon.process.pid)
        yield Figure("idle", idle, "MiB", at_most=100)
        send_dump(daemon.peer().socket, 4095)
        assert daemon.ended_dumps(timeout=120)[0].state == "complete"
        peak = memory_mib(daemon.process.pid, "VmHWM")
        yield Figure("more during a dump of 4 GiB", peak - idle, "MiB", at_most=16)

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    with closing(Daemon(folder / "idle")) as daemon:
        daemon.client.processes()
        idle = memory_mib(daemon.process.pid)
        for pid in range(1, 1001):
            daemon.vm(pid=pid, wait=False)
        until(lambda: sum(bool(process.pid) for process in daemon.client.processes()) == 1000)
        each = (memory_mib(daemon.process.pid) - idle) * 1024 / 1000
        yield Figure("each of 1,000 idle agents", each, "KiB", at_most=64)

    with closing(Daemon(folder / "many")) as daemon, ThreadPoolExecutor(64) as pool:
        sockets = [daemon.peer().socket for _ in range(64)]
        list(pool.map(lambda sock: send_dump(sock, 64), sockets))
        assert {dump.state for dump in daemon.ended_dumps(64)} == {"complete"}
        peak = memory_mib(daemon.process.pid, "VmHWM")
        yield Figure("peak with 64 dumps of 64 MiB at once", peak, "MiB", at_most=300)


def latency(folder):
    """`Client.heap`, alone and while four other runtimes stream dumps flat out."""

    def timings(keep_going):
        taken = []
        while keep_going(taken):
            start = time.perf_counter()
            daemon.client.heap(4211)
            taken.append((time.perf_counter() - start) * 1000)
        return taken

    with closing(Daemon(folder / "data")) as daemon, ExitStack() as senders:
        daemon.vm()
        alone = timings(lambda taken: len(taken) < 500)
        yield Figure("alone, 99th percentile", quantiles(alone, n=100)[98], "ms")
        for go in [senders.enter_context(sender(daemon.listen, 3000)) for _ in range(4)]:
            go()
        until(lambda: daemon.client.status().receiving == 4)
        loaded = timings(lambda _: daemon.client.status().receiving == 4)
        yield Figure(f"under load, median of {len(loaded)}", median(loaded), "ms")
        yield Figure("under load, 99th percentile", quantiles(loaded, n=100)[98], "ms", at_most=20)


BENCHMARKS = [receive, memory, latency]
