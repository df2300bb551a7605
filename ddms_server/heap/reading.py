"""Opening a dump, and the answer that needs only one pass over it."""

import os
from pathlib import Path

from ddms_server.heap.hprof.dump import HprofDump
from ddms_server.heap.mapping import Mapping
from ddms_server.heap.results import Histogram

File = str | os.PathLike[str]


def open_dump(file: File, mapping: File | None, which: int) -> HprofDump:
    return HprofDump(Path(file), Mapping(mapping), which)


def histogram(file: File, *, mapping: File | None = None, which: int = 1) -> Histogram:
    """Objects and bytes by class, reachable or not. `which` picks one of a file's dumps."""
    return open_dump(file, mapping, which).histogram()
