"""The program's source files: finding each, and making sure that it is the code that ran."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from importlib.util import decode_source
from os.path import realpath
from pathlib import Path

from ddms_server.heap.holders.code_files import CodeFile, CodeFiles
from ddms_server.heap.holders.words import file_name
from ddms_server.heap.languages.python import origins
from ddms_server.heap.languages.python.lines.code_objects import CodeObjects
from ddms_server.heap.languages.python.lines.literals import is_compiled_from
from ddms_server.heap.languages.python.lines.outline import Source
from ddms_server.heap.languages.python.lines.proof import last_proven_line
from ddms_server.heap.languages.python.source_text import LARGEST_FILE
from ddms_server.heap.objects.origins import Origin

MOST_FILES = 16  # are read for one name, since a common one is in hundreds
LINES_FOR_A_FINDING = 12_000  # of new files take about 0.2 s to read, prove and search
LINES_FOR_A_DUMP = 18_000  # so that all its findings together take well under a second

_SOURCE_NAME = re.compile(r".+\.(pyw?|wsgi)|[^.]+")  # a script may have no suffix
_IN_ARCHIVE = re.compile(r"(.+?\.(?:zip|pyz|egg|whl|pex|par))[/\\](.+)")
_MISSING = (
    "Some of the program's source was not found, so lines may be missing; name it with --code."
)
_CHANGED = "{} is not the code that ran, so no line of it is given; name that with --code."
_UNPROVEN = "The dump is partial and cannot prove some of its source, so lines may be missing."
_REWRITTEN = (
    "{} was written after the program started, so no line of it is given; "
    "name a copy of the code that ran with --code."
)


class Sources:
    def __init__(self, codes: CodeObjects, files: CodeFiles, *, is_partial: bool) -> None:
        self._codes, self._files, self._is_partial = codes, files, is_partial
        self._opened: dict[str, Source | None] = {}
        self._last_proven: dict[Source, int] = {}
        self._stale: set[str] = set()
        self._lines_read = self._most_lines = 0

    def begin_finding(self) -> None:
        """Allow `using` to read more files. The first findings get most of the time."""
        self._most_lines = min(self._lines_read + LINES_FOR_A_FINDING, LINES_FOR_A_DUMP)

    def open(self, file: str) -> Source | None:
        """Return a file that the dump names; None if it is Python's own, missing or changed."""
        if file not in self._opened:
            is_wanted = _is_python(file) and origins.of_python_file(file) != Origin.PLATFORM
            self._opened[file] = self._find(file) if is_wanted else None
        return self._opened[file]

    def using(self, name: str, *, near: Iterable[str], hints: Iterable[str]) -> Iterator[Source]:
        """Yield the files that use a name, the likeliest first, and as many as time allows.

        Those are the files that it is `near`, and then those that also use most of the `hints`.
        """
        near = set(near)
        packages = set(map(origins.package_of_file, near))
        hinted = [self._codes.files_using(hint) for hint in hints if hint != name]

        def likelihood(file: str) -> tuple[bool, int, Origin]:
            origin = origins.of_python_file(file)
            is_related = origin == Origin.OWN or origins.package_of_file(file) in packages
            return file in near, is_related + sum(file in each for each in hinted), origin

        using = sorted(self._codes.files_using(name) | near)
        files = [file for file in using if origins.of_python_file(file) != Origin.PLATFORM]
        for file in sorted(files, key=likelihood, reverse=True)[:MOST_FILES]:
            if (file in near or self.may_open(file)) and (source := self.open(file)):
                yield source

    def may_open(self, file: str) -> bool:
        """Return whether there is time for a file that is only of some interest."""
        return file in self._opened or self._lines_read < self._most_lines

    def file_at(self, path: str) -> str:
        """Return how the program names a file that was found at a path."""
        return next((each.file for each in self._last_proven if each.path == path), path)

    def is_stale(self, file: str) -> bool:
        """Return whether a file was found, but could not be taken for the code that ran."""
        return self.open(file) is None and file in self._stale

    def is_proven(self, source: Source, line: int) -> bool:
        return 0 < line <= self._last_proven[source]

    def _find(self, file: str) -> Source | None:
        codes, refusals = list(self._codes.codes_in(file)), []
        for path, data, original in self._candidates(file):
            # A dump has no instructions, so the proof would miss a changed operator.
            if original and self._files.postdates_process(original):
                refusals.append(_REWRITTEN.format(path))
                continue
            is_old = original is not None and self._files.predates_process(original)
            source = _source_of(data, file=file, path=path)
            self._lines_read += len(source.lines)
            # Even an old file must fit, since Python may have run a stale .pyc in its place.
            last = last_proven_line(source, codes)
            if last and not is_old and self._is_edited(source):
                last = 0
            if last or (is_old and not codes):
                self._last_proven[source] = len(source.lines) if is_old else last
                return source
            refusals.append(_UNPROVEN if self._is_partial else _CHANGED.format(path))
        if codes and refusals:
            self._stale.add(file)
            self._files.note(refusals[0])
        elif codes:
            self._files.note(_MISSING)
        return None

    def _is_edited(self, source: Source) -> bool:
        """Return whether a file whose code is all in its place is still not the code that ran."""
        copy = CodeFile(Path(source.path), is_at_its_place=False)
        if self._files.differs_from_original(copy, self._files.find(source.file)):
            return True
        codes = list(self._codes.codes_in(source.file, with_constants=True))
        return not is_compiled_from(source, codes, has_small_ints=self._codes.has_small_ints)

    def _candidates(self, file: str) -> Iterator[tuple[Path, bytes, Path | None]]:
        """Yield each file that may be meant, its bytes, and its original as `_found` gives that."""
        for path, original in self._found(file):
            if (data := self._files.read(path, most=LARGEST_FILE)) is not None:
                yield path, data, original
        if packed := _IN_ARCHIVE.fullmatch(file):
            member = packed[2].replace("\\", "/")
            for archive, original in self._found(packed[1]):
                if (data := _read_member(archive, member)) is not None:
                    yield archive / member, data, original

    def _found(self, file: str) -> Iterator[tuple[Path, Path | None]]:
        """Yield each path that may be meant, with the program's own path if that is the same file.

        `--code` may name the very folder that the program runs from.
        """
        found = list(self._files.find(file))
        own = next((each.path for each in found if each.is_at_its_place), None)
        for path, _ in found:
            is_own = own is not None and (path == own or realpath(path) == realpath(own))
            yield path, own if is_own else None


def _is_python(file: str) -> bool:
    """Return whether a path may be of source, and not of a template, an extension or no file."""
    return not file.startswith("<") and bool(_SOURCE_NAME.fullmatch(file_name(file)))


def _source_of(data: bytes, *, file: str, path: Path) -> Source:
    try:
        text = decode_source(data)
    except (SyntaxError, ValueError, LookupError):  # the program may have had a codec of its own
        text = data.decode(errors="replace").replace("\r\n", "\n")
    return Source(text, file=file, path=str(path))


def _read_member(archive: Path, member: str) -> bytes | None:
    if not archive.is_file():
        return None
    try:
        with zipfile.ZipFile(archive) as opened, opened.open(member) as packed:
            return packed.read(LARGEST_FILE)
    except (OSError, LookupError, ValueError, RuntimeError, EOFError, zipfile.error, zlib.error):
        return None
