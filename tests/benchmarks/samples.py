"""What samples with their parts cost a program."""

import sys
import time
from contextlib import ExitStack, closing

from tests.benchmarks.figures import Figure
from tests.benchmarks.python import thread_times
from tests.support import needs
from tests.support.child import NODE_CONSOLE, Child
from tests.support.daemon import DDMS, Daemon, environment
from tests.support.jvm import compile_workload, java_program

SETTLE_SECONDS, SECONDS = 10, 60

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
        "a JVM": (java_program(), "-Xmx2g", "-cp", classes, "Workload", "idle", 1024),
        "Node": (needs.program("node"), node_script),
        "Python": (sys.executable, python_script),
    }


def seconds_of(pid):
    return sum(thread_times(pid).values()) / 1e9


def sample_cost(folder):
    """Idle programs under `ddms run`, sampled at the default pace, against their twins alone."""
    for name, command in commands(folder).items():
        with ExitStack() as held:
            daemon = held.enter_context(closing(Daemon(data := folder / name)))
            alone = held.enter_context(closing(Child(*command))).wait_until_running()
            launcher = Child(DDMS, "run", *command, env=environment(data))
            held.enter_context(closing(launcher)).wait_until_running()
            time.sleep(SETTLE_SECONDS)
            [process] = daemon.client.processes()
            pids = process.pid, alone.pid
            before = list(map(seconds_of, pids))
            time.sleep(SECONDS)
            sampled, idle = (seconds_of(pid) - was for pid, was in zip(pids, before, strict=True))
            cost = 100 * (sampled - idle) / SECONDS
            yield Figure(f"{name}: its share of a core", cost, "%", at_most=0.5)
            began = time.perf_counter()
            figures = daemon.client.heap(process)
            yield Figure("  finding its parts anew", 1000 * (time.perf_counter() - began), "ms")
            yield Figure("  its memory", figures.process_bytes / 2**20, "MiB")


BENCHMARKS = [sample_cost]
