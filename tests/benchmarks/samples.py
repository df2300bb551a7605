"""What samples with their parts cost a program."""

import sys
import time
from contextlib import closing
from statistics import median

import psutil

from ddms_server.service.settings import SAMPLE_EVERY
from tests.benchmarks.figures import MIB, Figure
from tests.benchmarks.python import thread_times
from tests.support import needs
from tests.support.child import NODE_CONSOLE, Child
from tests.support.daemon import DDMS, Daemon, environment, until
from tests.support.jvm import compile_workload, java_program

SAMPLES = 31

NODE_HEAP = "globalThis.ALL = Array.from({ length: 1e6 }, (_, id) => ({ id, name: `n${id}` }));"
PYTHON_HEAP = """
import sys
KEPT = [{"id": n} for n in range(1_000_000)]
KEPT.append([b"x" * (1000 + n % 2) for n in range(100_000)][::10])
print("running", flush=True)
sys.stdin.read()
"""


def commands(folder):
    (node_script := folder / "shop.js").write_text(NODE_HEAP + NODE_CONSOLE)
    (python_script := folder / "shop.py").write_text(PYTHON_HEAP)
    classes = compile_workload(folder)
    return {
        "jvm": (java_program(), "-Xmx3g", "-cp", classes, "Workload", "idle", 1024),
        "node": (needs.program("node"), node_script),
        "python": (sys.executable, python_script),
    }


def seconds_of(pid):
    return sum(thread_times(pid).values()) / 1e9


def sample_cost(folder):
    """Idle programs under `ddms run`, if their parts were found anew at each default sample."""
    for name, command in commands(folder).items():
        data = folder / name
        with (
            closing(Daemon(data, "--sample-every", "0")) as daemon,
            closing(Child(DDMS, "run", *command, env=environment(data))) as launcher,
        ):
            launcher.wait_until_running()
            [process] = until(daemon.client.processes)
            of_daemon = psutil.Process(daemon.process.pid)
            costs, daemon_before = [], sum(of_daemon.cpu_times()[:2])
            for _ in range(SAMPLES):
                before = seconds_of(process.pid)
                figures = daemon.client.heap(process)
                time.sleep(0.1)  # for its threads to finish what the answer began
                costs.append(seconds_of(process.pid) - before)
            daemon_cost = (sum(of_daemon.cpu_times()[:2]) - daemon_before) / SAMPLES
            share = median(costs) / SAMPLE_EVERY
            yield Figure(f"{name}: its share of a core", 100 * share, "%", at_most=0.5)
            yield Figure("  the daemon's time for each", 1000 * daemon_cost, "ms")
            yield Figure("  its memory", figures.process_bytes / MIB, "MiB")


BENCHMARKS = [sample_cost]
