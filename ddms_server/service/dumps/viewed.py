"""Files that `ddms ui` shows where they lie. They are listed as dumps, and never stored."""

import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from xxhash import xxh32_hexdigest

from ddms_server.files.unpacking import DumpInput
from ddms_server.model.errors import BadDump
from ddms_server.model.values import Dump


def as_dump(file: Path) -> Dump:
    """Raises `BadDump` for what cannot be shown."""
    if file.exists() and not (file.is_file() or file.is_dir()):
        raise BadDump(f"{file} cannot be read twice; use `ddms import` for a pipe")
    with closing(DumpInput(file)) as source:
        status = os.fstat(source.file.fileno())
    if source.format == "unknown":
        raise BadDump(f"{file} is no heap dump or profile")
    return Dump(
        id=xxh32_hexdigest(os.fsencode(file.absolute())),
        process=file.name,
        state="complete",
        time=datetime.fromtimestamp(status.st_mtime, UTC),
        method="file",
        format=source.format,
        received_bytes=status.st_size,
        path=file.absolute(),
    )
