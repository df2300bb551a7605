"""When a dump in a file was taken, which may be long before it is imported."""

import os
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ddms_server.files.unpacking import DumpInput
from ddms_server.model.errors import BadDump
from ddms_server.model.process_facts import ProcessFacts
from protocol import pprof, trailer

_HPROF_MILLISECONDS = struct.Struct(">23xQ")
# Some writers give zero, or the time since their machine started.
EARLIEST_CREDIBLE = datetime(2000, 1, 1, tzinfo=UTC)
CLOCK_SKEW = timedelta(days=1)  # as of a machine whose zone is set wrongly


def when_taken(source: DumpInput) -> datetime | None:
    """Return the time that a dump states, or else that of its file's last change; None for a pipe.

    The source must be unread, and is left so.
    """
    if not source.file.seekable():
        return None
    stated = None
    with suppress(BadDump, struct.error, ValueError, OverflowError, OSError):  # the import will say
        stated = datetime.fromtimestamp(_stated_seconds(source), UTC)
    source.rewind()
    if stated and EARLIEST_CREDIBLE <= stated <= datetime.now(UTC) + CLOCK_SKEW:
        return stated
    return datetime.fromtimestamp(os.fstat(source.file.fileno()).st_mtime, UTC)


def _stated_seconds(source: DumpInput) -> float:
    """Return the seconds since 1970 that the dump states, or 0."""
    if source.format == "hprof":
        return int(_HPROF_MILLISECONDS.unpack_from(next(source.pieces()))[0]) / 1e3
    if source.format == "pprof":
        return pprof.taken_ns(source.pieces()) / 1e9
    if source.plain_size is None:
        return 0
    source.file.seek(max(source.plain_size - trailer.LONGEST, 0))
    facts = ProcessFacts.from_text(trailer.text_in(memoryview(source.file.read())))
    return facts.taken.timestamp() if facts else 0
