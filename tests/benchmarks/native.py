"""The allocation profiler against heaptrack."""

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import Figure
from tests.support.daemon import DDMS, environment

PAIRS = 30_000_000


def native(folder):
    """30 million malloc and free pairs of 16 to 264 bytes: whole commands, medians of three."""
    source, program = Path(__file__).parents[1] / "native" / "subject.c", folder / "subject"
    subprocess.run(["gcc", "-O2", "-g", "-w", "-fno-builtin", "-o", program, source], check=True)
    env = environment(folder / "data", XDG_CACHE_HOME=str(folder))
    prefixes = {
        "alone": [],
        "heaptrack": ["heaptrack", "-o", folder / "trace"],
        "ddms native": [DDMS, "native", "-o", os.devnull, "--"],
    }

    def seconds(prefix):
        start = time.perf_counter()
        subprocess.run(
            [*prefix, program, "churn", str(PAIRS)], env=env, capture_output=True, check=True
        )
        return time.perf_counter() - start

    rounds = [[seconds(prefix) for prefix in prefixes.values()] for _ in range(3)]
    medians = dict(zip(prefixes, map(median, zip(*rounds, strict=True)), strict=True))
    for name, taken in medians.items():
        yield Figure(name, taken, "s")
    yield Figure(
        "faster than heaptrack", medians["heaptrack"] / medians["ddms native"], "x", at_least=4
    )

    for megabytes in (20, 200):
        command = [DDMS, "native", "--json", "--", program, "leak", str(megabytes * 1000)]
        found = [json.loads(subprocess.check_output(command, env=env)) for _ in range(10)]
        worst = max(abs(each["stacks"][0]["live_bytes"] / megabytes / 1e6 - 1) for each in found)
        yield Figure(
            f"worst error of ten, on a leak of {megabytes} MB", worst * 100, "%", at_most=5
        )


BENCHMARKS = [native]
