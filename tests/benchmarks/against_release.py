"""The same work by this tree and by release 0.1.0, whose `ddms` DDMS_RELEASE names."""

import os
import tempfile
from contextlib import closing
from operator import truediv
from statistics import median

from tests.benchmarks.analysis import big_heap, first
from tests.benchmarks.figures import Figure
from tests.benchmarks.python import timed_dump
from tests.support.daemon import DDMS, Daemon
from tests.support.program import Program

ROUNDS = 5


def compared(what, seconds_of, at_most, rounds=ROUNDS):
    """`seconds_of` is given each `ddms` in turn."""
    pairs = [(seconds_of(DDMS), seconds_of(os.environ["DDMS_RELEASE"])) for _ in range(rounds)]
    ours, theirs = zip(*pairs, strict=True)
    yield Figure(f"{what}: the release", median(theirs), "s")
    yield Figure("  ours against it", median(map(truediv, ours, theirs)), "x", at_most)


def gzip(folder):
    """Writing the 1 GB dump as gzip, and the first histogram of that."""
    dump, packed = big_heap(folder, 1), folder / "packed.hprof.gz"

    def export(ddms):
        return first(ddms, "export", dump, "-o", packed)[0]

    def histogram(ddms):
        os.sync()
        return first(ddms, "histogram", packed)[0]

    export(DDMS), export(os.environ["DDMS_RELEASE"])  # compiles
    yield from compared("export", export, 0.3, rounds=3)
    export(DDMS)
    yield from compared("histogram", histogram, 0.6)


def first_use(folder):
    """Whole commands on a dump of 18 MB, with no kernel compiled yet."""
    dump = big_heap(folder, 0.01)
    for question in ("analyze", "histogram"):

        def ask(ddms, question=question):
            with tempfile.TemporaryDirectory() as empty:
                return first("env", f"NUMBA_CACHE_DIR={empty}", ddms, question, dump)[0]

        yield from compared(question, ask, 1, rounds=3)


def python_agent(folder):
    """A dump of a million objects by each agent, to this daemon."""
    with closing(Daemon(folder / "data")) as daemon:

        def dump(ddms):
            with closing(Program(daemon.data_dir, "workload.py", ddms=ddms)) as app:
                app.do("grow(1_000_000)")
                return timed_dump(daemon, daemon.client.wait_for(app.pid))

        yield from compared("a dump", dump, 0.5)


BENCHMARKS = [gzip, first_use, python_agent]
