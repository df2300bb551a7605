"""Whole commands on a large real dump, in units of `md5sum` on the same file."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import Figure, memory_mib
from tests.support.daemon import DDMS
from tests.support.jvm import visualvm

ROUNDS = 3


def measure(*command):
    """Seconds, and the peak of anonymous memory, which leaves out the mapped file."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(TypeError):  # it has just ended
                peak = max(peak, memory_mib(process.pid, "RssAnon"))
            time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - start, peak


def analysis(folder):
    """The heap of `tools/BigHeap.java` beside DDMS_CORPUS, at scale 1.03: 1 GB, 18.6 M objects."""
    workload = Path(os.environ["DDMS_CORPUS"]).with_name("tools") / "BigHeap.java"
    small, large = folder / "small.hprof", folder / "large.hprof"
    for scale, path in (("0.1", small), ("1.03", large)):
        subprocess.run(["java", "-Xmx3g", workload, scale, path], check=True)
    os.sync()
    measure(DDMS, "analyze", small)  # compiles
    commands = [
        ("md5sum", large),
        (DDMS, "histogram", large),
        (DDMS, "analyze", large),
        (DDMS, "analyze", small),
    ]
    rounds = [[measure(*command) for command in commands] for _ in range(ROUNDS)]
    unit, counting, full, tenth = (median(s for s, _ in each) for each in zip(*rounds, strict=True))
    yield Figure("md5sum, the unit", unit, "s")
    yield Figure("histogram", counting / unit, "units", at_most=1)
    yield Figure("its memory", rounds[0][1][1], "MiB", at_most=300)
    yield Figure("analyze", full / unit, "units", at_most=9)
    yield Figure("its memory", max(each[2][1] for each in rounds) * 2**20 / 1e9, "GB", at_most=1.2)
    yield Figure("its time against scale 0.1", full / tenth, "x", at_most=10.3)
    start = time.perf_counter()
    visualvm(large)
    yield Figure("VisualVM's library, histogram", (time.perf_counter() - start) / unit, "units")


BENCHMARKS = [analysis]
