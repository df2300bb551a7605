"""A dump of a million classes, against release 9f183d5, whose `ddms` DDMS_PREVIOUS names."""

import os
import shutil
import subprocess
import sys
from typing import NamedTuple

from tests.benchmarks.figures import MIB, Figure
from tests.support.daemon import DDMS

CLASS_COUNT = 1_000_000
SHARE_OF_RELEASE = 1 / 4

# In a process of its own, since a child's peak of memory begins at that of its parent.
_BUILD = (
    "import pathlib, sys; from tests.support.many_classes import many_classes; "
    "many_classes(pathlib.Path(sys.argv[1]), int(sys.argv[2]))"
)


class _Cost(NamedTuple):
    seconds: float
    mebibytes: float


def _first_analysis(ddms, dump):
    """Return the user and system time, and the peak of resident memory, with mapped files."""
    shutil.rmtree(os.environ["DDMS_CACHE_DIR"], ignore_errors=True)
    with subprocess.Popen([ddms, "analyze", dump], stdout=subprocess.DEVNULL) as process:
        _, status, use = os.wait4(process.pid, 0)
    assert status == 0
    return _Cost(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024)


def million_classes(folder):
    """The first `analyze` of a million classes, each with a loader, members and an instance."""
    small, large = folder / "small.hprof", folder / "large.hprof"
    for dump, count in ((small, 1000), (large, CLASS_COUNT)):
        subprocess.run([sys.executable, "-c", _BUILD, dump, str(count)], check=True)
    yield Figure("the dump", large.stat().st_size / MIB, "MiB")
    programs = DDMS, os.environ["DDMS_PREVIOUS"]
    for ddms in programs:
        _first_analysis(ddms, small)  # compiles
    ours, theirs = (_first_analysis(ddms, large) for ddms in programs)
    yield Figure("the release's processor time", theirs.seconds, "s")
    yield Figure("ours", ours.seconds, "s")
    yield Figure("  against it", ours.seconds / theirs.seconds, "x", at_most=SHARE_OF_RELEASE)
    yield Figure("the release's peak of resident memory", theirs.mebibytes, "MiB")
    yield Figure("ours", ours.mebibytes, "MiB")
    yield Figure("  against it", ours.mebibytes / theirs.mebibytes, "x", at_most=SHARE_OF_RELEASE)


BENCHMARKS = [million_classes]
