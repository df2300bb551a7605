"""Writing and reading a compressed dump, against gzip."""

import os
from operator import truediv
from statistics import median

from tests.benchmarks.analysis import ROUNDS, big_heap, first
from tests.benchmarks.figures import Figure
from tests.support.daemon import DDMS


def compared(what, *, ours, theirs):
    """Yield the figures of two commands that run in turns."""

    def seconds(command):
        os.sync()
        return first(*command)[0]

    pairs = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
    our_seconds, their_seconds = zip(*pairs, strict=True)
    yield Figure(what, median(their_seconds), "s")
    ratio = median(map(truediv, our_seconds, their_seconds))
    yield Figure(f"  {ours[1]} against it", ratio, "x", at_most=1)


def gzip(folder):
    """Exporting the 1 GB dump as gzip, and the first histogram of that."""
    dump, exported = big_heap(folder, 1), folder / "exported.hprof.gz"
    export, histogram = (DDMS, "export", dump, "-o", exported), (DDMS, "histogram", exported)
    first(*export), first(*histogram)  # compiles
    yield from compared("gzip -1", ours=export, theirs=("gzip", "-1", "--keep", "--force", dump))
    their_size = dump.with_name(f"{dump.name}.gz").stat().st_size
    yield Figure("  the size against gzip's", exported.stat().st_size / their_size, "x")
    yield from compared("gzip --test", ours=histogram, theirs=("gzip", "--test", exported))


BENCHMARKS = [gzip]
