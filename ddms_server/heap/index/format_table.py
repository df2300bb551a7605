"""How each format is opened, and built into a graph. Importing this loads LLVM.

A format is known by the name that `protocol.formats.identify` gives its first bytes. That lies
outside `heap/`, since the daemon needs it too.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats import pprof
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.mapping import Mapping
from ddms_server.heap.formats.pprof import ProfileDump
from ddms_server.heap.formats.source import map_dump
from ddms_server.heap.formats.source_maps import are_source_maps
from ddms_server.heap.formats.v8.dump import SnapshotDump
from ddms_server.heap.formats.v8.model import LARGEST_FILE
from ddms_server.heap.formats.v8.reader import JsonSnapshot
from ddms_server.heap.formats.v8.workers import with_workers
from ddms_server.heap.index.building.hprof_graph import hprof_graph
from ddms_server.heap.index.building.snapshot_graph import snapshot_graph
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.index.tables import HprofTables, SnapshotTables
from ddms_server.heap.index.workspace import Workspace
from ddms_server.model.errors import BadDump, InvalidRequest
from protocol import formats

OpenDump = HprofDump | SnapshotDump | ProfileDump


class _DumpFile(NamedTuple):
    """A file's bytes, and the user's options for reading it."""

    path: Path
    data: Array
    mapping: File | None
    metadata: File | None
    which: int


class _DumpFormat(NamedTuple):
    """`graph` is given what `open` returns."""

    open: Callable[[_DumpFile], OpenDump]
    graph: Callable[[Any, Workspace], tuple[Graph, HprofTables | SnapshotTables]]
    largest_bytes: int | None = None
    takes_mapping: bool = False
    may_hold_several: bool = False


def _open_raw_heap(file: _DumpFile) -> SnapshotDump:
    from ddms_server.heap.formats.ark.metadata import Metadata
    from ddms_server.heap.formats.ark.reader import RawHeap

    metadata = Metadata.load(Path(file.metadata)) if file.metadata else None
    return SnapshotDump(RawHeap(file.data, metadata))


def _refuse_graph(dump: ProfileDump, room: Workspace) -> NoReturn:
    raise InvalidRequest("a native profile has no objects; it is a pprof file as it is")


_FORMATS: dict[str, _DumpFormat] = {
    "hprof": _DumpFormat(
        open=lambda file: HprofDump(file.data, Mapping(file.mapping), file.which),
        graph=hprof_graph,
        takes_mapping=True,
        may_hold_several=True,
    ),
    "heapsnapshot": _DumpFormat(
        open=lambda file: SnapshotDump(with_workers(JsonSnapshot(file.data))),
        graph=lambda dump, room: snapshot_graph(dump),
        largest_bytes=LARGEST_FILE,
    ),
    "rawheap": _DumpFormat(
        open=_open_raw_heap,
        graph=lambda dump, room: snapshot_graph(dump),
        largest_bytes=LARGEST_FILE,
    ),
    "pprof": _DumpFormat(
        open=lambda file: ProfileDump(file.path, file.data),
        graph=_refuse_graph,
        largest_bytes=pprof.LARGEST,
    ),
}


def dump_bytes(
    path: Path, folder: Path | None = None, on_unpacking: Callable[[], object] = lambda: None
) -> Array:
    """Return a file's bytes, unpacked as `map_dump` says. Raises `BadDump` if they are too many."""
    limits = {name: each.largest_bytes for name, each in _FORMATS.items() if each.largest_bytes}
    return map_dump(path, limits, folder, on_unpacking)


def read_dump(
    path: Path, data: Array, mapping: File | None, metadata: File | None, which: int
) -> OpenDump:
    """Return a dump's records. Raises `BadDump`, or `InvalidRequest` for an unfit option."""
    name = _name_of_format(path, data)
    dump_format = _FORMATS[name]
    if mapping and not dump_format.takes_mapping:
        raise InvalidRequest(_why_unfit(Path(mapping), f"{path} is a {name} file"))
    if which != 1 and not dump_format.may_hold_several:
        raise InvalidRequest(f"there is no dump {which}: the file holds 1")
    return dump_format.open(_DumpFile(path, data, mapping, metadata, which))


def _why_unfit(mapping: Path, what_the_dump_is: str) -> str:
    if are_source_maps(mapping):
        return "source maps name what answers show, and are not written into an export"
    if not mapping.exists():
        return f"there is no mapping at {mapping}"
    return (
        f"{mapping} is no source map, and R8's mapping applies only to HPROF; {what_the_dump_is}. "
        "For JavaScript give a .map file, or a folder of them"
    )


def graph_of(dump: IndexedDump, room: Workspace) -> tuple[Graph, HprofTables | SnapshotTables]:
    """Return a new graph of a dump's objects, and the tables by which to read them."""
    return _FORMATS[_name_of_format(dump.path, dump.data)].graph(dump.records, room)


def _name_of_format(path: Path, data: Array) -> str:
    """Return the key in `_FORMATS` that a file's first bytes show. Raises `BadDump` if none."""
    head = data[: formats.HEAD_SIZE].tobytes()
    if (name := formats.identify(head)) in _FORMATS:
        return name
    if b"JAVA PROFILE ".startswith(head):
        raise BadDump(f"{path} is incomplete: it ends inside the HPROF header; copy it again")
    raise BadDump(
        f"{path} is not an HPROF dump, a heap snapshot, a raw heap or a pprof profile: "
        f"it begins with {head[:20]!r}"
    )
