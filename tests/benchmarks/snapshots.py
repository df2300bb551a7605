"""Whole commands on JavaScript heaps. Memory is the peak resident set, mapped files included."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import Figure
from tests.support import devtools, rawheap
from tests.support.daemon import DDMS

ROUNDS = 3
SESSIONS = 420_000
BYTES_FOR_AN_ITEM = {1: 72, 2: 48}


def measure(*command, **options):
    """Seconds and bytes. `time` is between us and the command, or our own peak would count."""
    shutil.rmtree(os.environ["DDMS_CACHE_DIR"], ignore_errors=True)  # so that each run is a first
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", *command], check=True, capture_output=True, text=True, **options
    )
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024


def medians(*runs):
    rounds = [[run() for run in runs] for _ in range(ROUNDS)]
    return [[*map(median, zip(*each, strict=True))] for each in zip(*rounds, strict=True)]


def node(folder):
    """`analyze` on a real snapshot from Node, against its loading by DevTools' engine."""
    path, roomy = folder / "heap", os.environ | {"NODE_OPTIONS": "--max-old-space-size=8000"}
    script = Path(devtools.__file__).with_name("leaky.js")
    subprocess.run(["node", script, str(SESSIONS), path], check=True, env=roomy)
    measure(DDMS, "analyze", path)  # compiles
    ours, theirs = medians(
        lambda: measure(DDMS, "analyze", path),
        lambda: measure(*devtools.command(path), cwd=devtools.folder(), env=roomy),
    )
    yield Figure("the snapshot", path.stat().st_size / 1e6, "MB")
    yield Figure("DevTools' time", theirs[0], "s")
    yield Figure("DevTools' memory", theirs[1] / 1e6, "MB")
    yield Figure("our time against it", ours[0] / theirs[0], "x", at_most=1)
    yield Figure("our memory against it", ours[1] / theirs[1], "x", at_most=1)


def raw_heap(folder):
    """`export` of synthetic raw heaps of 125 and 500 MB, whose references point at random."""
    for version, each in BYTES_FOR_AN_ITEM.items():
        paths = [
            rawheap.write(folder / f"{size}", size * 10**6 // each, version) for size in (125, 500)
        ]
        runs = [lambda p=path: measure(DDMS, "export", p, "-o", os.devnull) for path in paths]
        runs[0]()  # compiles
        small, large = medians(*runs)
        size = paths[1].stat().st_size
        yield Figure(f"version {version}: {size / 1e6:.0f} MB", large[0], "s")
        yield Figure(
            "  time for each byte, against 125 MB", large[0] / small[0] / 4, "x", at_most=1.25
        )
        yield Figure("  memory against its size", large[1] / size, "x", at_most=2)


BENCHMARKS = [node, raw_heap]
