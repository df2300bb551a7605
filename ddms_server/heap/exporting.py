"""Writing a dump out for other tools."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Literal, cast

from ddms_server.heap.devtools import write_heapsnapshot
from ddms_server.heap.hprof.dump import HprofDump
from ddms_server.heap.hprof.writer import write_hprof
from ddms_server.heap.reading import File, graph_of, open_dump
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.files import whole_file


def export(
    file: File,
    to: File,
    *,
    format: Literal["hprof", "heapsnapshot"] = "hprof",
    redact: bool = False,
    mapping: File | None = None,
    which: int = 1,
) -> None:
    """`to` appears only when it is whole, and is compressed if it ends in `.gz`."""
    if Path(to).resolve() == Path(file).resolve():
        raise InvalidRequest(f"{to} is the dump itself; choose another name")
    if mapping and format == "hprof":
        raise InvalidRequest("a mapping is applied only to the heapsnapshot format")
    dump = open_dump(file, mapping, which)
    with ExitStack() as files:
        out = files.enter_context(whole_file(Path(to)))
        if Path(to).suffix == ".gz":
            out = cast(IO[bytes], files.enter_context(gzip.GzipFile("", "wb", 1, out)))
        if format == "hprof" and isinstance(dump, HprofDump):
            write_hprof(dump, out, redact)
        else:
            write_heapsnapshot(graph_of(dump), out)
