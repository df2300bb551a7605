"""A dump file, packed or not, as an array of bytes."""

import errno
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from ddms_server.files.compression import CutOff
from ddms_server.files.indexes import usable_bytes
from ddms_server.files.unpacking import DumpInput
from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.mapped import map_open_file
from ddms_server.model.errors import BadDump, StorageFailed, UnreadableDump, cause_of
from ddms_server.model.text import format_size


def map_dump(
    path: Path, limits: Mapping[str, int], folder: Path | None, on_unpacking: Callable[[], object]
) -> Array:
    """Map a dump. A packed one is unpacked, as far as it goes, into a file that has no name.

    So the copy cannot outlive this process. It lies in `folder` if that has room, and else in the
    temporary folder. `limits` has the largest size of each format that has one.
    """
    with closing(DumpInput(path)) as source:
        if not source.file.seekable():
            raise BadDump(f"{path} is a pipe; store it with `ddms import`, and use its id")
        if (size := source.plain_size) is not None:
            _check_size(source, size, limits)
            return map_open_file(source.file, path)
        on_unpacking()
        if folder:
            with suppress(OSError):
                return _mapped_copy(_within_room(_unpacked(source, limits), folder), folder, path)
            source.rewind()
        try:
            return _mapped_copy(_unpacked(source, limits), None, path)
        except OSError as error:
            raise StorageFailed(
                f"cannot unpack {path} into the temporary folder {tempfile.tempdir}: "
                f"{cause_of(error)}; make room there, or name another as TMPDIR"
            ) from None


def _mapped_copy(pieces: Iterator[bytes], folder: Path | None, shown_as: Path) -> Array:
    with tempfile.TemporaryFile(dir=folder) as copy:
        copy.writelines(pieces)
        copy.flush()
        return map_open_file(copy, shown_as)


def _within_room(pieces: Iterator[bytes], folder: Path) -> Iterator[bytes]:
    for piece in pieces:
        if len(piece) > usable_bytes(folder):
            raise OSError(errno.ENOSPC, "the rest of the disk is for dumps")
        yield piece


def _unpacked(source: DumpInput, limits: Mapping[str, int]) -> Iterator[bytes]:
    size = 0
    try:
        for piece in _read_ahead(source.pieces()):
            _check_size(source, size := size + len(piece), limits)
            yield piece
    except BadDump as error:
        # The other formats show by themselves that they are cut.
        if not isinstance(error.__cause__, CutOff) or source.format == "pprof":
            raise


def _read_ahead(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A second core unpacks the next piece while the caller writes this one."""
    with ThreadPoolExecutor(1) as second_core:
        coming = second_core.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = second_core.submit(next, pieces, None)
            yield piece


def _check_size(source: DumpInput, size: int, limits: Mapping[str, int]) -> None:
    if size > limits.get(source.format, size):
        raise UnreadableDump(
            f"{source.path} is too large: the limit for a {source.format} file is "
            f"{format_size(limits[source.format])}; take the dump earlier"
        )
