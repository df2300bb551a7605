"""A dump file, packed or not, as an array of bytes."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from ddms_server.files.compression import CutOff
from ddms_server.files.unpacking import DumpInput
from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.mapped import map_open_file
from ddms_server.model.errors import BadDump, StorageFailed, cause_of
from ddms_server.model.text import format_size

Keeper = Callable[[Iterator[bytes]], Array | None]


def map_dump(path: Path, limits: Mapping[str, int], keep: Keeper) -> Array:
    """A packed dump is unpacked as far as it goes, for `keep` to store and map.

    If that gives None, it is unpacked into a nameless temporary file. `limits` has the largest
    size of each format that has one.
    """
    with closing(DumpInput(path)) as source:
        if not source.file.seekable():
            raise BadDump(f"{path} is a pipe; store it with `ddms import`, and use its id")
        if (size := source.plain_size) is not None:
            _check_size(source, size, limits)
            return map_open_file(source.file, path)
        if (kept := keep(_unpacked(source, limits))) is not None:
            return kept
        source.rewind()
        try:
            with tempfile.TemporaryFile() as scratch:
                scratch.writelines(_unpacked(source, limits))
                scratch.flush()
                return map_open_file(scratch, path)
        except OSError as error:
            raise StorageFailed(
                f"cannot unpack {path} into the temporary folder {tempfile.tempdir}: "
                f"{cause_of(error)}; make room there, or name another as TMPDIR"
            ) from None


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
        raise BadDump(
            f"{source.path} is too large: the limit for a {source.format} file is "
            f"{format_size(limits[source.format])}; take the dump earlier"
        )
