"""Folders and jars on this machine, as stores of class files."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Set
from functools import partial
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.java.lines.code.folders import Folders
from protocol.errors import ProtocolError
from protocol.java_code.jars import Jar

LARGEST_CLASS = 4 << 20  # bytes; the largest that generators make have about one megabyte
BLOCK = 32 << 10  # bytes are read at once, which is about twenty classes
MOST_UNPACKED = 256 << 20  # bytes of the jars in others that are kept in memory, as a war's are
MOST_NESTED = 2000  # jars in one archive; a large application has some hundreds

CLASS_FOLDERS = ("BOOT-INF/classes", "WEB-INF/classes")  # in an archive
_VERSIONED = re.compile(rb"META-INF/versions/([0-9]{1,3})/(.+)")
_MULTI_RELEASE = re.compile(rb"^Multi-Release: *true", re.MULTILINE | re.IGNORECASE)


def entry_name(class_name: str) -> bytes:
    """Return `com/acme/Shop.class` for `com.acme.Shop`."""
    return f"{class_name.replace('.', '/')}.class".encode(errors="replace")


class Store(ABC):
    """A folder or a jar from which class files can be read.

    `path` is the folder, or the outermost archive. It `is_classes` unless it is a library's jar.
    """

    path: Path
    is_classes: bool

    @abstractmethod
    def among(self, wanted: Set[bytes]) -> Set[bytes]:
        """Return those of the wanted entries that the store has."""

    @abstractmethod
    def read(self, name: bytes) -> bytes | None:
        """Return an entry's bytes, or None if they cannot be read."""

    def file_of(self, name: bytes) -> Path:
        """Return the file that would be written if an entry changed."""
        return self.path


class FolderStore(Store):
    is_classes = True

    def __init__(self, path: Path, folders: Folders) -> None:
        self.path, self._folders = path, folders

    def among(self, wanted: Set[bytes]) -> Set[bytes]:
        tops = {name.encode(errors="replace") for name in self._folders.names_in(self.path)}
        likely = (name for name in wanted if name.partition(b"/")[0] in tops)
        return {name for name in likely if self._folders.has(self.path, name.decode())}

    def read(self, name: bytes) -> bytes | None:
        return self._folders.files.read(self.file_of(name), most=LARGEST_CLASS)

    def file_of(self, name: bytes) -> Path:
        return self.path / name.decode()


class JarStore(Store):
    """The classes of a jar, or of one `folder` in it. The jar may be `nested_as` an entry."""

    def __init__(
        self, path: Path, outer: Jar, jar: Jar, *, nested_as: str, folder: str, release: int
    ) -> None:
        self.path, self.outer, self.nested_as = path, outer, nested_as
        self.is_classes = bool(folder)
        self._jar, self._prefix = jar, f"{folder}/".encode(errors="replace") if folder else b""
        self._versioned = {} if folder else self._entries_for(release)

    def among(self, wanted: Set[bytes]) -> Set[bytes]:
        names = self._jar.directory.names
        if self._prefix:
            return {name for name in wanted if self._prefix + name in names}
        return (names.keys() & wanted) | (self._versioned.keys() & wanted)

    def read(self, name: bytes) -> bytes | None:
        entry = self._jar.directory.entry(self.full_name(name))
        try:
            return entry and self._jar.read(entry, most=LARGEST_CLASS)
        except ProtocolError:
            return None

    def full_name(self, name: bytes) -> bytes:
        return self._versioned.get(name) or self._prefix + name

    def _entries_for(self, release: int) -> dict[bytes, bytes]:
        """Return the entries of a multi-release jar that this release takes, by plain name."""
        self._versioned = {}
        if b"META-INF/versions/" not in self._jar.directory.data:
            return {}
        if not _MULTI_RELEASE.search(self.read(b"META-INF/MANIFEST.MF") or b""):
            return {}
        matches = filter(None, map(_VERSIONED.fullmatch, self._jar.directory.names))
        oldest_first = sorted(matches, key=lambda each: int(each[1]))
        return {each[2]: each[0] for each in oldest_first if int(each[1]) <= release}


class Opener:
    """Opens stores. It notes each jar that is damaged, and leaves it out."""

    def __init__(self, folders: Folders, *, release: int) -> None:
        self._folders, self._release = folders, release
        self._files: CodeFiles = folders.files
        self._jars: dict[Path, Jar | None] = {}
        self._room, self._window = MOST_UNPACKED, _Window()

    def open(self, path: Path, inner: str = "") -> Store | None:
        """Return the store at a path, or the one that is `inner` to the archive there."""
        status = self._files.status(path)
        if status and S_ISDIR(status.st_mode):
            return None if inner else FolderStore(path, self._folders)
        if not (outer := self._jar(path)):
            return None
        store = partial(JarStore, path, outer, release=self._release)
        if not (entry := outer.directory.entry(inner.encode(errors="replace"))):
            return store(outer, nested_as="", folder=inner)
        try:
            if self._room <= 0:
                raise ProtocolError("there are too many jars inside others")
            nested = outer.nested(entry, most=self._room)
        except ProtocolError as error:
            self._files.note(f"{inner} in {path} gives no lines: {error}.")
            return None
        self._room -= len(nested.directory.data) + (entry.size if entry.method else 0)
        return store(nested, nested_as=inner, folder="")

    def all_in(self, path: Path) -> Iterator[Store]:
        """Yield the store at a path, and each that is inside it."""
        inner = [""]
        if jar := self._jar(path):
            data, names = jar.directory.data, jar.directory.names
            inner += [folder for folder in CLASS_FOLDERS if folder.encode() in data]
            inner += [name.decode(errors="replace") for name in names if name.endswith(b".jar")]
        yield from filter(None, (self.open(path, each) for each in inner[:MOST_NESTED]))

    def _jar(self, path: Path) -> Jar | None:
        if path not in self._jars:
            self._jars[path] = None
            status = self._files.status(path)
            try:
                if status and S_ISREG(status.st_mode):
                    self._jars[path] = Jar(partial(self._window.read_at, path), status.st_size)
            except ProtocolError as error:
                self._files.note(f"{path} gives no lines: {error}.")
        return self._jars[path]


class _Window:
    """Reads files in blocks, and keeps the last. A jar's classes are mostly read in their order."""

    def __init__(self) -> None:
        self._path, self._start, self._block = Path(), 0, b""

    def read_at(self, path: Path, offset: int, length: int) -> bytes:
        start = offset - self._start
        if path is not self._path or start < 0 or start + length > len(self._block):
            try:
                with path.open("rb") as file:
                    file.seek(offset)
                    self._block = file.read(max(length, BLOCK))
            except OSError as error:
                raise ProtocolError(error.strerror) from None
            self._path, self._start, start = path, offset, 0
        return self._block[start : start + length]
