"""Leaving the daemon running: the timeline, sampling, and memory over time."""

import os
import resource
import selectors
import time
from contextlib import closing

import psutil

from ddms_server.model.values import HeapFigures, Process, now
from ddms_server.service.settings import Settings
from ddms_server.service.telemetry.journal import Journal
from ddms_server.timeline.recorder import Recorder
from ddms_server.timeline.region import Region
from tests.benchmarks.figures import Figure, memory_mib
from tests.support import wire
from tests.support.daemon import Daemon, until

AGENTS = 1000


def timeline(folder):
    """Ten million samples of 1,000 processes, through the daemon's journal into its file."""
    processes = [
        Process(id=f"p{pid:06x}", pid=pid, name=f"app{pid}", runtime="jvm", vm=None, address="")
        for pid in range(AGENTS)
    ]
    figures = HeapFigures(time=now(), max_bytes=None, size_bytes=2, allocated_bytes=1, objects=3)

    def record(count):
        for _ in range(count // AGENTS):
            for process in processes:
                journal.measured(process, figures)

    with Region.reserve(folder / "ring", Settings.timeline_size) as region:
        journal = Journal(Recorder(region, "ring"))
        record(10_000)
        before, start = memory_mib(os.getpid()), time.perf_counter()
        record(10_000_000)
        yield Figure("events a second", 1e7 / (time.perf_counter() - start), "", at_least=100_000)
        yield Figure(
            "growth of resident memory", memory_mib(os.getpid()) - before, "MiB", at_most=1
        )


def sampling(folder):
    """1,000 simulated agents, each sampled once a second, with a rule watching them."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))

    def answer_for(seconds):
        samples, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            for key, _ in ready.select(0.05):
                packet_id, _, when = key.data.read_packet()
                if when == b"\1":
                    key.data.send(wire.heap_info())
                    samples += 1
                key.data.send(wire.reply(packet_id))
        return samples

    options = ("--sample-every", 1, "--dump-above", "75%")
    with closing(Daemon(folder / "data", *options)) as daemon, selectors.DefaultSelector() as ready:
        for pid in range(1, AGENTS + 1):
            peer = daemon.peer()
            peer.send(wire.command(wire.hello(pid=pid)))
            ready.register(peer.socket, selectors.EVENT_READ, peer)
            answer_for(0.0001)
        answer_for(5)
        process = psutil.Process(daemon.process.pid)
        process.cpu_percent()
        yield Figure("samples a second", answer_for(20) / 20, "", at_least=990)
        yield Figure("the daemon's CPU", process.cpu_percent() / 100, "cores", at_most=0.5)


def cycles(folder):
    """10,000 agents connect, say hello, send a sample and leave, after 2,000 to warm up."""

    def cycle(count):
        for pid in range(1, count + 1):
            with closing(daemon.peer()) as peer:
                peer.send(wire.command(wire.hello(pid=pid)) + wire.heap_info())
                peer.socket.shutdown(1)
                peer.wait_until_closed()
        until(lambda: not daemon.client.processes())
        return memory_mib(daemon.process.pid), psutil.Process(daemon.process.pid).num_fds()

    with closing(Daemon(folder / "data", "--dump-above", "75%")) as daemon:
        before, after = cycle(2000), cycle(10_000)
        yield Figure("growth of resident memory", after[0] - before[0], "MiB", at_most=1)
        yield Figure("growth in descriptors", after[1] - before[1], "", at_most=0)


BENCHMARKS = [timeline, sampling, cycles]
