"""Writing a dump out for other tools."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Literal, cast

from ddms_server.heap.hprof.devtools import write_for_devtools
from ddms_server.heap.hprof.dump import HprofDump
from ddms_server.heap.hprof.reader import HprofGraph
from ddms_server.heap.hprof.writer import write_hprof
from ddms_server.heap.profile import ProfileDump
from ddms_server.heap.reading import File, open_dump
from ddms_server.heap.snapshot.writer import write_snapshot
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.files import whole_file

Format = Literal["hprof", "heapsnapshot"]


def export(
    file: File,
    to: File,
    *,
    format: Format | None = None,
    redact: bool = False,
    mapping: File | None = None,
    metadata: File | None = None,
    which: int = 1,
) -> Format:
    """`to` appears only when it is whole, and is compressed if it ends in `.gz`.

    Returns the format. Unless given, it is the one in the name of `to`, or else the dump's own.
    """
    target = Path(to)
    if target.resolve() == Path(file).resolve():
        raise InvalidRequest(f"{to} is the dump itself; choose another name")
    dump = open_dump(file, mapping, metadata, which)
    if isinstance(dump, ProfileDump):
        raise InvalidRequest("a native profile is a pprof file as it is; copy it with `ddms get`")
    named: dict[str, Format] = {".hprof": "hprof", ".heapsnapshot": "heapsnapshot"}
    format = format or named.get(Path(target.name.removesuffix(".gz")).suffix)
    format = format or ("hprof" if isinstance(dump, HprofDump) else "heapsnapshot")
    if format == "hprof" and not isinstance(dump, HprofDump):
        raise InvalidRequest("a JavaScript heap cannot be HPROF; export it as a heapsnapshot")
    if format == "hprof" and mapping:
        raise InvalidRequest("a mapping is applied only to the heapsnapshot format")
    with ExitStack() as files:
        out = files.enter_context(whole_file(target))
        if target.suffix == ".gz":
            out = cast(IO[bytes], files.enter_context(gzip.GzipFile("", "wb", 1, out)))
        if not isinstance(dump, HprofDump):
            write_snapshot(dump.snapshot, out, redact)
        elif format == "hprof":
            write_hprof(dump, out, redact)
        else:
            write_for_devtools(HprofGraph(dump), out)
    return format
