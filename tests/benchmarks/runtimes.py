"""Android against ddmlib, and the copy from a JVM."""

import os
import subprocess
import time
from contextlib import closing
from statistics import median

from tests.benchmarks.figures import Figure, memory_mib
from tests.benchmarks.sender import BLOCK
from tests.support import wire
from tests.support.adb import AdbServer, ddmlib_command
from tests.support.daemon import Daemon, until
from tests.support.device import Device
from tests.support.jvm import Jvm, compile_workload

ROUNDS = 5


def timed_dump(daemon, target):
    os.sync()
    start = time.perf_counter()
    dump = daemon.client.dump(target, gc=False)
    seconds = time.perf_counter() - start
    daemon.client.remove(dump)
    return seconds


def android(folder):
    """500 MB from a simulated device through one adb server, from request to synced file.

    ddmlib always uses HPDS. We do so on API 27, and use `am dumpheap` on API 30.
    """
    for api in (27, 30):
        (own_folder := folder / str(api)).mkdir()
        yield from android_at(api, own_folder)


def android_at(api, folder):
    with (
        closing(AdbServer(folder).start()) as adb,
        closing(Device(api)) as device,
        closing(Daemon(folder / "data", env=adb.env)) as daemon,
    ):
        adb.plug_in(device)
        app, target = device.start_app(), "adb:com.example.app"
        app.dump = [wire.hprof_header(), *[BLOCK] * 477, wire.END]
        ddmlib, ours, theirs = ddmlib_command(folder, folder / "theirs"), [], []
        for _ in range(ROUNDS):
            ours.append(timed_dump(daemon, target))
            os.sync()
            theirs.append(
                [*map(float, subprocess.check_output(ddmlib, env=os.environ | adb.env).split())]
            )
            (folder / "theirs").unlink()
            until(lambda: not app.debugger.locked())
        their_seconds, their_kib = map(median, zip(*theirs, strict=True))
        our_mib = memory_mib(daemon.process.pid, "VmHWM")
        yield Figure(f"API {api}: ddmlib", their_seconds, "s")
        yield Figure("ours", median(ours), "s")
        yield Figure("time against ddmlib", median(ours) / their_seconds, "x", at_most=1)
        yield Figure("ddmlib's peak memory", their_kib / 1024, "MiB")
        yield Figure("memory against ddmlib", our_mib * 1024 / their_kib, "x", at_most=0.1)
        app.dump = [wire.hprof_header(), *[BLOCK] * 2048, wire.END]
        yield Figure("2 GiB", timed_dump(daemon, target), "s")
        yield Figure("our peak memory after that", memory_mib(daemon.process.pid, "VmHWM"), "MiB")


def jvm(folder):
    """The copy of a 1 GiB dump from a real JVM over loopback, from first byte to `complete`."""
    with (
        closing(Daemon(folder / "data")) as daemon,
        closing(Jvm(compile_workload(folder), folder / "tmp", "-Xmx3g", mebibytes=1024)) as java,
    ):
        process, rates = daemon.client.attach(java.wait_until_running().target), []
        idle = memory_mib(daemon.process.pid)
        for _ in range(ROUNDS):
            os.sync()
            dump = daemon.client.dump(process)
            rates.append(dump.received_bytes / (time.time() - dump.time.timestamp()) / 1e6)
            daemon.client.remove(dump)
        yield Figure("rate, median", median(rates), "MB/s", at_least=300)
        yield Figure("the daemon's growth", memory_mib(daemon.process.pid, "VmHWM") - idle, "MiB")


BENCHMARKS = [android, jvm]
