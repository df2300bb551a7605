"""What the store knows of one dump: how it was stored, and what lies on disk now."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from ddms_server.model.values import ArchiveState, Dump

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def sequence_at(time: datetime) -> int:
    """Sequence numbers follow the clock while it runs forward, so one can be had for any time."""
    return (time - _EPOCH) // timedelta(microseconds=1)


class FileState(NamedTuple):
    """`modified_ns` is kept only while a file is in doubt, and is otherwise 0."""

    path: Path
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None if there is no such file."""
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        return cls(path, status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Record:
    """`dump` is as it was stored, and stays so whatever others do to its file.

    `found` is the file as last seen, and `problem` says how that differs from what was stored.
    `plain_checksum` is that of a compressed dump before its compression, if known. A record
    `is_guess` if it was read off the file alone, which may still have been growing.
    """

    dump: Dump
    found: FileState | None = None
    problem: str | None = None
    plain_checksum: str | None = None
    is_guess: bool = False

    @classmethod
    def just_written(cls, dump: Dump, plain_checksum: str | None = None) -> Self:
        found = None
        if dump.path and dump.state != "receiving":
            found = FileState(dump.path, dump.file_bytes, 0)
        return cls(dump, found, plain_checksum=plain_checksum)

    @property
    def shown(self) -> Dump:
        """The dump as users see it: partial for as long as its file has a problem."""
        if not self.problem:
            return self.dump
        path = self.found.path if self.found else None
        return replace(self.dump, state="partial", path=path, error=self.problem)

    def archived_as(self, state: ArchiveState | None, url: str | None) -> Self:
        return replace(self, dump=replace(self.dump, archive=state, archive_url=url))

    def without_local_file(self) -> Self:
        """Of a dump that the archive has. What comes back from there is the plain file."""
        checksum = self.plain_checksum or self.dump.checksum
        return type(self)(replace(self.dump, path=None, compressed_bytes=None, checksum=checksum))

    @property
    def order(self) -> tuple[int, datetime, str]:
        return self.dump.sequence, self.dump.time, self.dump.id
