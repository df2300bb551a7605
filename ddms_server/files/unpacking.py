"""A dump file as users have it: plain, compressed, or in a zip or tar archive.

Everything is told from the content, since dumps are often misnamed. What is packed and is no dump
is refused by its first bytes.
"""

import copy
import itertools
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from ddms_server.files import compression
from ddms_server.files.compression import READ_SIZE, CutOff, Damaged, PiecesFile, pieces_of
from ddms_server.model.errors import BadDump, cause_of
from ddms_server.model.text import format_size
from protocol import formats

MOST_LAYERS = 4
MOST_MEMBERS = 10_000
MOST_SKIPPED_BYTES = 256 << 20  # of a tar's other files, which must be unpacked to be passed

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DEFLATE64 = 9  # what Windows Explorer uses for a file over 2 GiB
_DEFLATE64_PIECE = 2048  # small, since it may unpack to 30,000 times as much
_UNREAD_ARCHIVES = {
    b"7z\xbc\xaf": "7-Zip",
    b"Rar!": "RAR",
    b"\x04\x22\x4d\x18": "LZ4",
    b"\x5d\0\0": "LZMA",
    b"LZIP": "lzip",
    b"\x1f\x9d": "compress",
    b"PK\x07\x08": "zip in several parts",
}


class _NoDump(Exception):
    """Its text says what there is instead."""


class DumpInput:
    """An open file, and the dump in it. Raises `BadDump`, and only a plain file may be no dump."""

    def __init__(self, path: Path, opener: Callable[[str, int], int] | None = None) -> None:
        self.path = path
        with _explained(path), ExitStack() as held:
            self.file = held.enter_context(open(path, "rb", opener=opener))
            self._unpack()
            self.close = held.pop_all().close

    @property
    def plain_size(self) -> int | None:
        """The dump's size, where it is known without reading."""
        if self.is_packed or not self.file.seekable():
            return None
        return os.fstat(self.file.fileno()).st_size

    def pieces(self) -> Iterator[bytes]:
        """The dump's bytes, once. A `BadDump` for packing that ends early has `CutOff` as cause."""
        with _explained(self.path):
            yield from self._pieces

    def rewind(self) -> None:
        with _explained(self.path):
            self.file.seek(0)
            self._unpack()

    def _unpack(self) -> None:
        head, pieces = _peek(pieces_of(self.file))
        self.is_packed = is_packed(head)
        if head.startswith(_ZIP) and self.file.seekable():
            pieces = _dump_in_zip(self.file)
        elif self.is_packed:
            pieces = _dump_in(pieces, MOST_LAYERS)
        head, self._pieces = _peek(pieces)
        self.format = formats.identify(head)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadDump(f"cannot read {path}: {cause_of(error)}") from None
    except Damaged as error:
        raise BadDump(f"{path} is cut off or damaged: {error}; copy it again") from error
    except _NoDump as instead:
        raise BadDump(f"{path} {instead}") from None


def _peek(pieces: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all the pieces."""
    first = b""
    while len(first) < formats.HEAD_SIZE and (piece := next(pieces, None)) is not None:
        first += piece
    return first[: formats.HEAD_SIZE], itertools.chain([first], pieces)


def _is_tar(head: bytes) -> bool:
    """By its header's checksum, since the oldest kind has no magic number."""
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(head, "utf-8", "replace"))
    return False


def is_packed(head: bytes) -> bool:
    is_archive = head.startswith((*_ZIP, *_UNREAD_ARCHIVES)) or _is_tar(head)
    return is_archive or compression.is_compressed(head)


def _dump_in(pieces: Iterator[bytes], layers_left: int) -> Iterator[bytes]:
    """It reads no more than it takes to find the dump's start. Raises `_NoDump`."""
    head, pieces = _peek(pieces)
    if is_packed(head) and not layers_left:
        raise _NoDump(f"is packed over {MOST_LAYERS} times; unpack it first")
    if compression.is_compressed(head):
        return _dump_in(compression.decompressed(pieces), layers_left - 1)
    if _is_tar(head):
        return _peek(_dump_in_tar(pieces, layers_left - 1))[1]
    if head.startswith(_ZIP):
        raise _NoDump("is a zip in a pipe or in another archive; give the zip as a file")
    for magic, kind in _UNREAD_ARCHIVES.items():
        if head.startswith(magic):
            raise _NoDump(f"is packed with {kind}, which is not read; unpack it first")
    if formats.identify(head) == "unknown":
        raise _NoDump(f"holds no heap dump or profile: unpacked, it begins with {head[:20]!r}")
    return pieces


def _dump_in_member(pieces: Iterator[bytes], layers_left: int) -> Iterator[bytes] | None:
    with suppress(_NoDump, Damaged):
        return _dump_in(pieces, layers_left)
    return None


def _dump_in_tar(pieces: Iterator[bytes], layers_left: int) -> Iterator[bytes]:
    others: list[str] = []
    found, skipped = None, 0
    try:
        with tarfile.open(fileobj=PiecesFile(pieces), mode="r|", bufsize=READ_SIZE) as tar:
            for member in itertools.islice(tar, MOST_MEMBERS):
                if not (member.isfile() and (file := tar.extractfile(member))):
                    continue
                if dump := _dump_in_member(pieces_of(file), layers_left):
                    if found:
                        raise _several("tar", [found, member.name])
                    found = member.name
                    yield from dump
                elif not found:
                    others.append(member.name)
                    if (skipped := skipped + member.size) > MOST_SKIPPED_BYTES:
                        where = f"in its first {format_size(MOST_SKIPPED_BYTES)}"
                        raise _none(f"tar archive with no dump {where}", others)
    except tarfile.TarError as error:
        raise (CutOff if "end of data" in str(error) else Damaged)(error) from None
    if not found:
        raise _none("tar archive with no dump in it", others)
    for _ in pieces:  # the checksum of its compression comes last
        pass


def _dump_in_zip(file: IO[bytes]) -> Iterator[bytes]:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise Damaged("it is a zip archive whose list of files cannot be read") from None
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if len(members) > MOST_MEMBERS:
        raise _NoDump(f"is a zip archive of over {MOST_MEMBERS:,} files; unpack the dump first")
    if any(member.flag_bits & 1 for member in members):
        raise _NoDump("is a zip archive with a password; unpack it first")
    dumps, damage = [], None
    for member in members:
        try:
            _dump_in(_zip_member(archive, member), MOST_LAYERS - 1)
            dumps.append(member)
        except Damaged as error:
            damage = error
        except _NoDump:
            pass
    if len(dumps) > 1:
        raise _several("zip", [member.filename for member in dumps])
    if not dumps:
        raise damage or _none("zip archive with no dump in it", [m.filename for m in members])
    return _dump_in(_zip_member(archive, dumps[0]), MOST_LAYERS - 1)


def _zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    member = copy.copy(member)
    try:
        if member.compress_type == _DEFLATE64:
            yield from _inflated64(archive, member)
            return
        if member.compress_type == zipfile.ZIP_DEFLATED:
            member.file_size = 1 << 62  # Finder's wraps at 4 GiB, and the stream has its own end
        with archive.open(member) as file:
            yield from pieces_of(file)
    except MemoryError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise Damaged(f"{member.filename} cannot be unpacked ({error})") from None


def _inflated64(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """`zipfile` lacks this method, so it is asked for the bytes as they are stored."""
    from inflate64 import Inflater

    inflater, expected, crc = Inflater(), member.CRC, 0
    member.compress_type, member.file_size = zipfile.ZIP_STORED, member.compress_size
    del member.CRC
    with archive.open(member) as file:
        while stored := file.read(_DEFLATE64_PIECE):
            piece = inflater.inflate(stored)
            crc = zlib.crc32(piece, crc)
            yield piece
    if crc != expected:
        raise ValueError("its CRC is wrong")


def _none(what: str, names: list[str]) -> _NoDump:
    return _NoDump(f"is a {what}; it has {_some_of(names) or 'no files'}")


def _several(kind: str, names: list[str]) -> _NoDump:
    return _NoDump(f"is a {kind} archive of several dumps ({_some_of(names)}); unpack one of them")


def _some_of(names: Iterable[str]) -> str:
    first = [name[-80:] for name in itertools.islice(names, 4)]
    return ", ".join(first[:3]) + (" and more" if first[3:] else "")
