"""Finding, on this machine, the files of code that a dump names."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from ddms_server.files.indexes import file_stamp
from ddms_server.model.errors import NotFound
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.system import proc

START_ERROR = 0.05  # seconds; the kernel counts a process's start in ticks

# For each path that was looked at, what tells a change of it; None if nothing was there.
Stamps = dict[str, list[int] | None]


class CodeFile(NamedTuple):
    """A file or a folder. If it `is_at_its_place`, the dump names this very path."""

    path: Path
    is_at_its_place: bool


class CodeFiles:
    """Finds and reads a program's files. `roots` are those that the user has named as its code.

    They may have named a file or a folder of `source_maps` too, and code is also looked for there.
    Whatever a reader looks at, it must ask for here, so that `stamps` can show when an answer is
    outdated. `notes` are sentences for the user, on code that is missing or has changed.
    """

    def __init__(
        self,
        roots: Sequence[Path] = (),
        facts: ProcessFacts | None = None,
        *,
        source_maps: Path | None = None,
    ) -> None:
        self.roots, self.facts, self.source_maps = roots, facts, source_maps
        if source_maps:
            self.roots = [*roots, source_maps if source_maps.is_dir() else source_maps.parent]
        self.stamps: Stamps = {}
        self.notes: list[str] = []

    def find(self, recorded: str) -> Iterator[CodeFile]:
        """Yield the existing paths that a dump's path may stand for, the likeliest first.

        They are its endings under each root, from the longest; and then the path itself. None is
        known to have the code that ran, which a reader must prove.
        """
        names = [name for name in re.split(r"[/\\]", recorded) if name not in ("", ".", "..")]
        for root in self.roots:
            endings = (root.joinpath(*names[skipped:]) for skipped in range(len(names)))
            for path in [*endings, *([root] if names[-1:] == [root.name] else [])]:
                if self.status(path):
                    yield CodeFile(path, is_at_its_place=False)
        own = Path((self.facts and self.facts.folder) or "", recorded)
        if own.is_absolute() and self._its_root:
            own = self._its_root / own.relative_to(own.anchor)
        if own.is_absolute() and self.status(own):
            yield CodeFile(own, is_at_its_place=True)

    def status(self, path: Path) -> os.stat_result | None:
        """Return the status of a file or a folder, or None if there is none."""
        status = _status_of(path)
        self.stamps[str(path)] = status and file_stamp(status)
        return status

    def read(self, path: Path, *, most: int) -> bytes | None:
        """Return a file's bytes; or None if it is no plain file, is longer, or cannot be read."""
        status = self.status(path)
        if not status or not S_ISREG(status.st_mode) or status.st_size > most:
            return None
        try:
            return path.read_bytes()
        except OSError:
            return None

    def predates_process(self, path: Path) -> bool:
        """Return whether a file is known not to have changed since the process started.

        That is never known of a process on another machine, which had files of its own.
        """
        status, start = self.status(path), self.facts and self.facts.start_time
        if not (status and start and self._its_root):
            return False
        return max(status.st_mtime, status.st_ctime) <= start.timestamp()

    def postdates_process(self, path: Path) -> bool:
        """Return whether a file is known to have been written since the process started."""
        status, start = self.status(path), self.facts and self.facts.start_time
        if not (status and start and self._its_root):
            return False
        return status.st_mtime > start.timestamp() + START_ERROR

    def differs_from_original(self, copy: CodeFile, found: Iterable[CodeFile]) -> bool:
        """Return whether a copy differs from the program's own file, if that is unchanged."""
        originals = [each.path for each in found if each.is_at_its_place and each != copy]
        try:
            unchanged = filter(self.predates_process, originals)
            return any(not filecmp.cmp(copy.path, each, shallow=False) for each in unchanged)
        except OSError:
            return False

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    @cached_property
    def _its_root(self) -> Path | None:
        """The process's root folder: ours, or a running container's. None if it is elsewhere."""
        if not (self.facts and self.facts.file_space):
            return None
        wanted = self.facts.file_space
        roots = [Path("/"), *([proc.root_of(self.facts.pid)] if self.facts.pid else [])]
        return next((root for root in roots if proc.file_space_of(root) == wanted), None)


def code_roots(given: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> list[Path]:
    """Return the places that a user has named as the code. Raises `NotFound` if one is missing."""
    names = [given] if isinstance(given, str | os.PathLike) else given
    roots = [Path(name).expanduser().absolute() for name in names]
    for root in roots:
        if not _status_of(root):
            raise NotFound(f"the code is not at {root}; name a folder, a jar or a script")
    return roots


def are_current(stamps: Stamps) -> bool:
    """Return whether every path is as it was when its stamp was taken."""
    statuses = ((_status_of(Path(path)), stamp) for path, stamp in stamps.items())
    return all((status and file_stamp(status)) == stamp for status, stamp in statuses)


def _status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):  # a heap's text may have a NUL
        return None
