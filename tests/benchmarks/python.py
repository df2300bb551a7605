"""The Python agent: what a dump costs the program, and what the idle agent does."""

import math
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.figures import Figure, memory_mib
from tests.support.daemon import Daemon
from tests.support.program import Program


def together_mib(pid):
    """Proportional set sizes count a page that parent and child share only once."""
    total = 0
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(OSError, TypeError):  # the child has just ended
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            total += int(re.search(r"Pss:\s+(\d+)", rollup)[1]) / 1024
    return total


def timed_dump(daemon, process="app"):
    start = time.perf_counter()
    dump = daemon.client.dump(process)
    seconds = time.perf_counter() - start
    daemon.client.remove(dump)
    return seconds


def python_dump(folder):
    """A million objects: equal numbers of instances, ints, strings, lists and floats."""
    with (
        closing(Daemon(folder / "data")) as daemon,
        closing(Program(daemon.data_dir, "workload.py")) as app,
    ):
        app.do("grow(1_000_000); meter()")
        daemon.client.wait_for("app")
        before = memory_mib(app.pid)
        Path(f"/proc/{app.pid}/clear_refs").write_text("5")  # resets the peak
        small = median(timed_dump(daemon) for _ in range(5))
        yield Figure("longest pause in five dumps", app.ask("LONGEST_GAP[0]") * 1000, "ms", 100)
        yield Figure("the program before", before, "MiB")
        yield Figure("its growth", memory_mib(app.pid, "VmHWM") - before, "MiB", at_most=10)
        with ThreadPoolExecutor() as pool:
            dumping, peak = pool.submit(timed_dump, daemon), 0
            while not dumping.done():
                peak = max(peak, together_mib(app.pid))
                time.sleep(0.02)
        yield Figure("parent and children together, at the peak", peak, "MiB")
        yield Figure("time for a dump", small, "s", at_most=10)
        app.do("grow(9_000_000)")
        yield Figure("ten times the objects", timed_dump(daemon) / small, "x", at_most=13)


def python_idle(folder):
    """Allocation-heavy work beside a million objects, with a connected agent and with none."""
    ratios, controls, agent_ns, program_ns, chance = [], [], 0, 0, random.Random(1)
    with closing(Daemon(folder / "data")) as daemon:
        for _ in range(40):  # fresh processes, since each has a speed of its own
            with ExitStack() as programs:
                app, plain, control = three = [
                    programs.enter_context(
                        closing(Program(daemon.data_dir, "workload.py", agent=agent))
                    )
                    for agent in (True, False, False)
                ]
                daemon.client.wait_for(app.pid)
                for each in three:  # where objects happen to lie is worth a few percent
                    each.do(f"grow({1_000_000 + chance.randrange(50_000)})")
                before, best = thread_times(app.pid), dict.fromkeys(three, math.inf)
                for _ in range(8):
                    for each in chance.sample(three, 3):
                        best[each] = min(best[each], each.ask("work()"))
                ratios.append(best[app] / best[plain])
                controls.append(best[control] / best[plain])
                spent = {tid: ns - before[tid] for tid, ns in thread_times(app.pid).items()}
                program_ns += spent.pop(app.pid)
                agent_ns += sum(spent.values())
    yield Figure("processor time of the agent's thread", 100 * agent_ns / program_ns, "%", 1)
    yield Figure("slowdown, median of 40 processes", 100 * (median(ratios) - 1), "%", at_most=1)
    yield Figure("the same between two with no agent", 100 * (median(controls) - 1), "%")


def thread_times(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return {int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks}


BENCHMARKS = [python_dump, python_idle]
