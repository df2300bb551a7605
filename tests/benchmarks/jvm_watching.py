"""What watching costs a JVM's other work."""

import time
from contextlib import closing
from statistics import median

from tests.benchmarks.figures import Figure, memory_mib
from tests.support.adb import free_port
from tests.support.child import Child
from tests.support.daemon import Daemon
from tests.support.jvm import compile_workload, java_program, jcmd
from tests.support.stock import probe_of, watched

WARM_UP_SECONDS, ROUND_SECONDS, PAIRS = 5, 2, 5
FIXED_HEAP = "-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch"  # so that growth is not the heap's


def speed_of_chores(java):
    """Have it leak for a round, and return the other thread's chores for each nanosecond it ran."""
    chores_before, nanoseconds_before = map(int, java.ask("chores").split())
    end = time.monotonic() + ROUND_SECONDS
    while time.monotonic() < end:
        java.ask("20")
        time.sleep(0.01)
    chores, nanoseconds = map(int, java.ask("chores").split())
    return (chores - chores_before) / (nanoseconds - nanoseconds_before)


def kept_speed(daemon, java, target, probe):
    """Return the percentage of its speed that the other thread keeps in one watch."""
    speeds = [speed_of_chores(java)]
    watched(daemon, target, probe, lambda: speeds.append(speed_of_chores(java)))
    return 100 * speeds[1] / speeds[0]


def jvm_watched(folder):
    """A thread that allocates, by its processor time, while another leaks 2,000 items a second."""
    address = f"127.0.0.1:{free_port()}"
    agent = f"-agentlib:jdwp=transport=dt_socket,quiet=y,suspend=n,server=y,address={address}"
    program = *FIXED_HEAP, "-cp", compile_workload(folder), "Stock", "busy"
    probe = probe_of(folder)
    for way, flags in {"samples": [], "breakpoints": [agent]}.items():
        with (
            closing(Daemon(folder / way)) as daemon,
            closing(Child(java_program(), *flags, *program)) as java,
        ):
            target = f"jdwp:{address}" if flags else java.target
            java.wait_until_running()
            daemon.client.attach(target)
            time.sleep(WARM_UP_SECONDS)
            before = memory_mib(java.pid)
            if not flags:  # ddms would not start the recorder of a busy JVM before Java 25
                jcmd(java.pid, "JFR.check")
                time.sleep(WARM_UP_SECONDS)
            first, *later = (kept_speed(daemon, java, target, probe) for _ in range(1 + PAIRS))
            yield Figure(f"{way}: speed kept in the first watch", first, "%")
            yield Figure(f"{way}: speed kept in later ones", median(later), "%", at_least=90)
            yield Figure(f"{way}: the JVM's growth", memory_mib(java.pid) - before, "MiB")


BENCHMARKS = [jvm_watched]
