"""A dump file as users have it: plain, compressed, or in a zip or tar archive.

Everything is told from the content, since dumps are often misnamed. What is packed and is no dump
is refused by its first bytes, and so is the dump or profile of another tool.
"""

import itertools
import os
import sys
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from ddms_server.files import compression, zips
from ddms_server.files.compression import READ_SIZE, CutOff, Damaged, PiecesFile, pieces_of
from ddms_server.files.writers import has_writer
from ddms_server.model.errors import BadDump, cause_of
from ddms_server.model.text import format_size
from protocol import formats, other_formats
from protocol.formats import peek
from protocol.pprof import Measures

_STDIN = Path("/dev/stdin")  # it stands for stdin on any system
MOST_LAYERS = 4
MOST_MEMBERS = 10_000
MOST_SKIPPED_BYTES = 256 << 20  # of a tar's other files, which must be unpacked to be passed
MOST_HELD_BYTES = 32 << 20  # of a profile, which says only at its end what it measures

_UNREAD_ARCHIVES = {
    b"7z\xbc\xaf": "7-Zip",
    b"Rar!": "RAR",
    b"\x04\x22\x4d\x18": "LZ4",
    b"\x5d\0\0": "LZMA",
    b"LZIP": "lzip",
    b"\x1f\x9d": "compress",
    b"PK\x07\x08": "zip in several parts",
}


class NoDump(BadDump):
    """A file holds no dump, or none that can be picked. `instead` follows the file's name."""

    def __init__(self, instead: str, name: object = "it") -> None:
        super().__init__(f"{name} {instead}")
        self.instead = instead


class OtherFormat(NoDump):
    """A file is the dump or the profile of another tool."""


class _Found(NamedTuple):
    """A dump's pieces. One that `is_spare` counts only in an archive that has no other."""

    pieces: Iterator[bytes]
    is_spare: bool = False


def _open_stdin(_path: str, _flags: int) -> int:
    return os.dup(0)


class DumpInput:
    """An open file, and the dump in it. Raises `BadDump`, and only a plain file may be no dump.

    Once its pieces have been read, `left_out` names what else an archive holds.
    """

    def __init__(self, path: Path, opener: Callable[[str, int], int] | None = None) -> None:
        self.path = path
        if path == _STDIN and sys.platform == "win32":
            opener = _open_stdin
        with _explained(path), ExitStack() as held:
            self.file = held.enter_context(open(path, "rb", opener=opener))
            self._as_opened = self._size_and_time()
            self._unpack()
            self.close = held.pop_all().close

    @property
    def plain_size(self) -> int | None:
        """The dump's size, where it is known without reading."""
        if self.is_packed or not self.file.seekable():
            return None
        return os.fstat(self.file.fileno()).st_size

    def pieces(self) -> Iterator[bytes]:
        """Yield the dump's bytes, once. Raises `BadDump` at the end if the file has changed.

        A `BadDump` for packing that ends early has `CutOff` as its cause.
        """
        with _explained(self.path):
            yield from self._pieces
            if self._size_and_time() != self._as_opened:
                raise BadDump(f"{self.path} has changed while it was read; wait until it is whole")

    def refuse_if_being_written(self) -> None:
        """Raise `BadDump` if the file has a writer, unless its format shows where it ends."""
        has_no_end_mark = self.format in ("pprof", "unknown") and self.plain_size is not None
        if has_no_end_mark and has_writer(self.path):
            raise BadDump(f"{self.path} is still open for writing; wait until it is closed")

    def rewind(self) -> None:
        with _explained(self.path):
            self.file.seek(0)
            self._unpack()

    def _size_and_time(self) -> tuple[int, int] | None:
        status = os.fstat(self.file.fileno())
        return (status.st_size, status.st_mtime_ns) if self.file.seekable() else None

    def _unpack(self) -> None:
        head, pieces = peek(pieces_of(self.file))
        self.is_packed = is_packed(head)
        self.left_out: list[str] = []
        if head.startswith(zips.MAGICS) and self.file.seekable():
            pieces = _dump_in_zip(self.file, self.left_out)
        elif self.is_packed or formats.identify(head) != "unknown" or other_formats.describe(head):
            pieces = _dump_in(pieces, MOST_LAYERS, self.left_out).pieces
        head, self._pieces = peek(pieces)
        self.format = formats.identify(head)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadDump(f"cannot read {path}: {cause_of(error)}") from None
    except Damaged as error:
        raise BadDump(f"{path} is cut off or damaged: {error}; copy it again") from error
    except NoDump as error:
        raise type(error)(error.instead, path) from None


def _is_tar(head: bytes) -> bool:
    """By its header's checksum, since the oldest kind has no magic number."""
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(head, "utf-8", "replace"))
    return False


def is_packed(head: bytes) -> bool:
    is_archive = head.startswith((*zips.MAGICS, *_UNREAD_ARCHIVES)) or _is_tar(head)
    return is_archive or compression.is_compressed(head)


def _dump_in(pieces: Iterator[bytes], layers_left: int, left_out: list[str]) -> _Found:
    """Find the dump under any packing, reading no more than that takes. Raises `NoDump`."""
    head, pieces = peek(pieces)
    if not _is_tar(head) and (what := other_formats.describe(head)):
        raise OtherFormat(f"is {what}")
    if is_packed(head) and not layers_left:
        raise NoDump(f"is packed over {MOST_LAYERS} times; unpack it first")
    if compression.is_compressed(head):
        return _dump_in(compression.decompressed(pieces), layers_left - 1, left_out)
    if _is_tar(head):
        return _Found(peek(_dump_in_tar(pieces, layers_left - 1, left_out))[1])
    if head.startswith(zips.MAGICS):
        raise NoDump("is a zip in a pipe or in another archive; give the zip as a file")
    for magic, kind in _UNREAD_ARCHIVES.items():
        if head.startswith(magic):
            raise NoDump(f"is packed with {kind}, which is not read; unpack it first")
    if formats.identify(head) == "unknown":
        raise NoDump(f"holds no heap dump or profile: unpacked, it begins with {head[:20]!r}")
    return _heap_profile(pieces) if formats.identify(head) == "pprof" else _Found(pieces)


def _heap_profile(pieces: Iterator[bytes]) -> _Found:
    """Raise `OtherFormat` for a profile of time, say. A large or cut one counts as a heap's."""
    held, size = [], 0
    try:
        for piece in pieces:
            held.append(piece)
            if (size := size + len(piece)) > MOST_HELD_BYTES:
                return _Found(itertools.chain(held, pieces))
    except Damaged as error:
        return _Found(_ending_in(error, held))
    measures = Measures.of(held)
    if measures and (what := measures.describe_unless_of_a_heap()):
        raise OtherFormat(f"is {what}")
    return _Found(iter(held), is_spare=bool(measures and measures.is_of_allocations))


def _ending_in(error: Damaged, pieces: list[bytes]) -> Iterator[bytes]:
    yield from pieces
    raise error


class _Members:
    """The files of one archive, sorted by what they are as each is looked at."""

    def __init__(self, kind: str, layers_left: int, left_out: list[str]) -> None:
        self.dumps: list[str] = []
        self.damage: Damaged | None = None
        self._kind, self._layers_left, self._left_out = kind, layers_left, left_out
        self._spares: list[str] = []
        self._first_spare: Iterator[bytes] | None = None
        self._others: list[str] = []
        self._other_format: str | None = None

    def look_at(self, name: str, pieces: Iterator[bytes]) -> Iterator[bytes] | None:
        """Return the pieces of the dump in a file, unless it has none or only a spare one."""
        try:
            found = _dump_in(pieces, self._layers_left, self._left_out)
        except OtherFormat as error:
            self._other_format = self._other_format or f"{name[-80:]} {error.instead}"
        except Damaged as error:
            self.damage = error
        except NoDump:
            pass
        else:
            if not found.is_spare:
                self.dumps.append(name)
                return found.pieces
            self._spares.append(name)
            self._first_spare = self._first_spare or found.pieces
            return None
        self._others.append(name)
        return None

    def refuse_several(self) -> None:
        if len(names := self.dumps or self._spares) > 1:
            some = _some_of(names)
            raise NoDump(f"is a {self._kind} archive of several dumps ({some}); unpack one of them")

    def finish(self) -> Iterator[bytes]:
        """Return the spare dump's pieces if it is the only one. Raises `NoDump` if none is."""
        self.refuse_several()
        self._left_out += self._others + (self._spares if self.dumps else [])
        if self.dumps:
            return iter(())
        if not self._first_spare:
            raise self.no_dump("in it")
        return self._first_spare

    def no_dump(self, where: str) -> NoDump:
        what = f"is a {self._kind} archive with no dump {where}"
        if self._other_format:
            return OtherFormat(f"{what}: {self._other_format}")
        return NoDump(f"{what}; it has {_some_of(self._others) or 'no files'}")


def _dump_in_tar(pieces: Iterator[bytes], layers_left: int, left_out: list[str]) -> Iterator[bytes]:
    members, skipped = _Members("tar", layers_left, left_out), 0
    try:
        with tarfile.open(fileobj=PiecesFile(pieces), mode="r|", bufsize=READ_SIZE) as tar:
            for member in itertools.islice(tar, MOST_MEMBERS):
                if not (member.isfile() and (file := tar.extractfile(member))):
                    left_out += [] if member.isdir() else [member.name]
                elif dump := members.look_at(member.name, pieces_of(file)):
                    members.refuse_several()
                    yield from dump
                elif not members.dumps and (skipped := skipped + member.size) > MOST_SKIPPED_BYTES:
                    raise members.no_dump(f"in its first {format_size(MOST_SKIPPED_BYTES)}")
            yield from members.finish()
            _read_end_of(tar, left_out)
    except tarfile.TarError as error:
        raise (CutOff if "end of data" in str(error) else Damaged)(error) from None


def _read_end_of(tar: tarfile.TarFile, left_out: list[str]) -> None:
    """Read what follows the last file, where the checksum of any compression comes."""
    assert tar.fileobj
    has_more = False
    while piece := tar.fileobj.read(READ_SIZE):
        has_more |= piece.count(0) < len(piece)
    if tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE:
        raise CutOff("the tar archive has no end")
    if has_more:
        left_out.append("what follows its end")


def _dump_in_zip(file: IO[bytes], left_out: list[str]) -> Iterator[bytes]:
    archive = zips.opened(file)
    files = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if len(files) > MOST_MEMBERS:
        raise NoDump(f"is a zip archive of over {MOST_MEMBERS:,} files; unpack the dump first")
    if any(member.flag_bits & 1 for member in files):
        raise NoDump("is a zip archive with a password; unpack it first")
    if all(member.header_offset for member in archive.infolist()):
        left_out.append("what comes before its first file")
    members, dump = _Members("zip", MOST_LAYERS - 1, left_out), None
    for member in files:
        found = members.look_at(member.filename, zips.pieces_in(archive, member))
        dump = dump or found
    if members.damage and not dump:
        raise members.damage
    spare = members.finish()
    return dump or spare


def _some_of(names: Iterable[str]) -> str:
    first = [name[-80:] for name in itertools.islice(names, 4)]
    return ", ".join(first[:3]) + (" and more" if first[3:] else "")
