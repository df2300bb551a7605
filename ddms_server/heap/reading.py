"""Opening a dump of any format, and the answer that needs only one pass over it."""

import os
from pathlib import Path

from ddms_server.heap.graph import Graph
from ddms_server.heap.hprof.dump import HprofDump
from ddms_server.heap.hprof.reader import HprofGraph
from ddms_server.heap.mapping import Mapping
from ddms_server.heap.profile import ProfileDump
from ddms_server.heap.results import Histogram
from ddms_server.heap.source import map_dump
from ddms_server.model.errors import InvalidRequest
from protocol import formats

File = str | os.PathLike[str]


def open_dump(file: File, mapping: File | None, which: int) -> HprofDump | ProfileDump:
    path = Path(file)
    data = map_dump(path)
    if formats.identify(data[: formats.HEAD_SIZE].tobytes()) == "pprof":
        return ProfileDump(path, data)
    return HprofDump(data, Mapping(mapping), which)


def graph_of(dump: HprofDump | ProfileDump) -> Graph:
    if isinstance(dump, ProfileDump):
        raise InvalidRequest("a native profile has no objects; it is a pprof file as it is")
    return HprofGraph(dump)


def histogram(file: File, *, mapping: File | None = None, which: int = 1) -> Histogram:
    """Objects and bytes by class, reachable or not. `which` picks one of a file's dumps."""
    return open_dump(file, mapping, which).histogram()
