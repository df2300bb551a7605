"""Dumps by pid, against each runtime's own means."""

import os
import shutil
import subprocess
import time
from contextlib import closing
from operator import truediv
from statistics import median

from tests.benchmarks.figures import Figure, memory_mib
from tests.support import needs
from tests.support.child import NODE_CONSOLE, Child
from tests.support.daemon import DDMS, Daemon, environment
from tests.support.jvm import compile_workload, java_program, jcmd

NODE_HEAP = """
for (let n = 0; n < 0.85e6; n++) KEPT.push({ id: n, name: "customer " + n, tags: [n, n + 0.5] });
"""


def timed(action, *arguments):
    os.sync()
    time.sleep(2)  # so that neither pays for the burst of writes before it
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def compared(rounds, theirs, daemon, target, written):
    """The medians of their time, of ours as a whole command, and of the ratios of the pairs."""

    def ours():
        command = [DDMS, "dump", target]
        subprocess.run(command, env=environment(daemon.data_dir), check=True, capture_output=True)

    pairs = []
    for _ in range(rounds):
        pairs.append((timed(theirs), timed(ours)))
        size = daemon.client.remove(daemon.client.dumps()[0]).received_bytes
        written.unlink()
    return size, *map(median, zip(*pairs, strict=True)), median(b / a for a, b in pairs)


def jvm_by_pid(folder):
    """A 1 GiB heap, from request to durable, against `jcmd GC.heap_dump` and `sync`."""
    command = java_program(), "-Xmx3g", "-cp", compile_workload(folder), "Workload", "idle", 1024
    with closing(Daemon(folder / "data")) as daemon, closing(Child(*command)) as java:
        daemon.client.heap(java.wait_until_running().target)
        idle, written = memory_mib(daemon.process.pid), folder / "theirs.hprof"

        def theirs():
            jcmd(java.pid, "GC.heap_dump", str(written))
            os.sync()

        _, their_seconds, our_seconds, ratio = compared(7, theirs, daemon, java.target, written)
        yield Figure("jcmd and sync", their_seconds, "s")
        yield Figure("ddms dump", our_seconds, "s")
        yield Figure("time against jcmd and sync", ratio, "x", at_most=1.1)
        growth = memory_mib(daemon.process.pid, "VmHWM") - idle
        yield Figure("the daemon's growth", growth, "MiB", at_most=16)


def jvm_with_no_daemon(folder):
    """`ddms dump` of a 500 MB heap with no daemon, against `jcmd` and `sync`, and DDMS_PREVIOUS."""
    command = java_program(), "-Xmx3g", "-cp", compile_workload(folder), "Workload", "idle", 477
    written = folder / "theirs.hprof"

    def jcmd_and_sync():
        jcmd(java.pid, "GC.heap_dump", str(written))
        os.sync()

    def dump(ddms, data_dir):
        options = {"env": environment(data_dir), "check": True, "capture_output": True}
        seconds = timed(lambda: subprocess.run([ddms, "dump", java.target], **options))
        shutil.rmtree(data_dir)
        return seconds

    theirs, previous, ours = [], [], []
    with closing(Child(*command)) as java:
        java.wait_until_running()
        jcmd(java.pid, "VM.version")  # only the first to attach waits for the JVM to listen
        for _ in range(7):
            theirs.append(timed(jcmd_and_sync))
            written.unlink()
            previous.append(dump(os.environ["DDMS_PREVIOUS"], folder / "previous"))
            ours.append(dump(DDMS, folder / "ours"))
    yield Figure("jcmd and sync", median(theirs), "s")
    yield Figure("the previous release against them", median(map(truediv, previous, theirs)), "x")
    yield Figure("ddms dump", median(ours), "s")
    yield Figure("time against jcmd and sync", median(map(truediv, ours, theirs)), "x", at_most=1.2)


def node_by_pid(folder):
    """A snapshot of 300 MB, against `v8.writeHeapSnapshot` in the same process."""
    (script := folder / "shop.js").write_text(NODE_CONSOLE + NODE_HEAP)
    command = needs.program("node"), "--inspect-port=0", script
    with closing(Daemon(folder / "data")) as daemon, closing(Child(*command)) as node:
        daemon.client.heap(node.wait_until_running().target)
        idle, written = memory_mib(daemon.process.pid), folder / "theirs.heapsnapshot"

        def theirs():
            node.ask(f"require('v8').writeHeapSnapshot('{written}')")

        size, their_seconds, our_seconds, ratio = compared(3, theirs, daemon, node.target, written)
        yield Figure("the snapshot", size / 1e6, "MB")
        yield Figure("writeHeapSnapshot", their_seconds, "s")
        yield Figure("ddms dump", our_seconds, "s")
        yield Figure("time against writeHeapSnapshot", ratio, "x", at_most=1.3)
        yield Figure("the daemon's growth", memory_mib(daemon.process.pid, "VmHWM") - idle, "MiB")


BENCHMARKS = [jvm_by_pid, jvm_with_no_daemon, node_by_pid]
