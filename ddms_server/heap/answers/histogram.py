"""The answer that needs only one pass over a dump."""

from ddms_server.heap.class_rows import with_listed_rows
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.results import Histogram


def histogram(
    file: File, *, mapping: File | None = None, metadata: File | None = None, which: int = 1
) -> Histogram:
    """Objects and bytes by class, reachable or not.

    `mapping` undoes R8's names, `metadata` is for a raw heap that has none, and `which` picks one
    of a file's dumps.
    """
    return with_listed_rows(IndexedDump(file, mapping, metadata, which).histogram)
