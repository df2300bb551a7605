"""The first answer after an install, against release 9f183d5, whose `ddms` DDMS_PREVIOUS names."""

import os
import subprocess
import tempfile
from contextlib import closing
from operator import truediv
from statistics import median

from ddms_server.heap.kernels import cache
from tests.benchmarks.analysis import big_heap, first
from tests.benchmarks.figures import Figure
from tests.support import needs
from tests.support.daemon import DDMS, Daemon
from tests.support.program import Program

ROUNDS = 3
NODE_PROGRAM = """
const kept = Array.from({ length: 40000 }, (_, n) => ({ id: n, name: "customer " + n, tags: [n] }));
require("v8").writeHeapSnapshot(process.argv[1]);
"""


def python_heap(folder):
    with (
        closing(Daemon(folder / "data")) as daemon,
        closing(Program(daemon.data_dir, "workload.py")) as app,
    ):
        app.do("grow(200_000)")
        dump = daemon.client.dump(daemon.client.wait_for(app.pid))
        return daemon.client.download(dump, folder / "python.hprof")


def node_heap(folder):
    path = folder / "node.heapsnapshot"
    subprocess.run([needs.program("node"), "-e", NODE_PROGRAM, path], check=True)
    return path


def our_seconds(dump):
    for folder in cache.folders():
        for compiled in folder.glob(f"*{cache.SUFFIX}"):
            compiled.unlink()
    return first(DDMS, "analyze", dump)[0]


def previous_seconds(dump):
    with tempfile.TemporaryDirectory() as empty:
        ddms = "env", f"NUMBA_CACHE_DIR={empty}", os.environ["DDMS_PREVIOUS"]
        return first(*ddms, "analyze", dump)[0]


def first_analysis(folder):
    """The whole of `ddms analyze` on a small dump, with no kernel compiled and no index."""
    dumps = {
        "JVM": big_heap(folder, 0.01),
        "Python": python_heap(folder),
        "Node": node_heap(folder),
    }
    for runtime, dump in dumps.items():
        pairs = [(our_seconds(dump), previous_seconds(dump)) for _ in range(ROUNDS)]
        ours, theirs = zip(*pairs, strict=True)
        megabytes = dump.stat().st_size / 1e6
        yield Figure(f"{runtime}, {megabytes:.0f} MB: the previous release", median(theirs), "s")
        yield Figure("  ours", median(ours), "s", at_most=2)
        yield Figure("  ours against it", median(map(truediv, ours, theirs)), "x", at_most=0.5)


BENCHMARKS = [first_analysis]
