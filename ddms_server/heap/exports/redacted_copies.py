"""Redacted copies of dumps, which last only as long as they are needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ddms_server.files.temporary import temporary_dump
from ddms_server.heap.exports import Format, export
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.index.location import fingerprint

MOST_KEPT = 2  # each takes the room of its dump; questions most often go to a before and an after


@contextmanager
def redacted_copy(dump: IndexedDump, metadata: File | None, which: int = 1) -> Iterator[Path]:
    """Give the path of a copy without the dump's data. It goes after the block."""
    keeps_heaps = bool(dump.histogram.heaps)  # which the standard format lacks
    with temporary_dump() as copy:
        format: Format | None = "android" if keeps_heaps else None
        export(dump.path, copy, format=format, redact=True, metadata=metadata, which=which)
        yield copy


class RedactedCopies:
    """Keeps the copies of the last few dumps, so that the next question finds theirs indexed."""

    def __init__(self) -> None:
        self._kept: dict[bytes | None, tuple[Path, ExitStack]] = {}  # the latest used comes last

    def path_for(self, dump: IndexedDump, metadata: File | None) -> Path:
        """Return a file that has the dump's shape and none of its data. Raises `DdmsError`."""
        key = fingerprint(dump.path)
        if key is None or key not in self._kept:
            if dump.histogram.is_profile or dump.histogram.redacted:
                return dump.path
            dump.progress("redacting")
            held = ExitStack()
            self._kept[key] = held.enter_context(redacted_copy(dump, metadata)), held
        self._kept[key] = self._kept.pop(key)
        for oldest in list(self._kept)[:-MOST_KEPT]:
            self._kept.pop(oldest)[1].close()
        return self._kept[key][0]
