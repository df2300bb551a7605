"""The folder of dumps, and what its files are called."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ddms_server.files import indexes
from ddms_server.model.values import DUMP_ID, Dump, DumpState
from ddms_server.store import disk
from ddms_server.store.record import sequence_at

TIME_IN_NAMES = "%Y%m%dT%H%M%SZ"
STEM = rf"(?P<time>\d{{8}}T\d{{6}}Z)-(?P<process>[\w.]*)-(?P<id>{DUMP_ID})"
FORMAT_SUFFIXES = ("hprof", "heapsnapshot", "rawheap", "pprof", "bin")

_SUFFIXES = (*FORMAT_SUFFIXES, "partial", "receiving")
_NAME = re.compile(
    rf"{STEM}\.(?P<suffix>{'|'.join(_SUFFIXES)})(?:\.gz|(?P<draft>\.packing))?", re.ASCII
)
_UNFINISHED: dict[str, DumpState] = {"receiving": "receiving", "partial": "partial"}


class Claim:
    """The right to change one dump's files. The system takes it back if its holder dies."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path, mode=0o600, thread_local=False, blocking=False)

    def acquire(self) -> bool:
        try:
            self._lock.acquire()
        except Timeout:
            return False
        return True

    def close(self) -> None:
        if self._lock.is_locked:
            self._lock.release()


class Folder:
    """It is made if need be. One that is not writable is left as it is."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self.path = data_dir / "dumps"
        self.indexes = data_dir / indexes.STORE_ROOT
        self.fetched = data_dir / "fetched"  # an empty file for each copy from the archive, by id
        self._locks = data_dir / "locks"
        self.is_writable = not self.path.is_dir() or all(
            os.access(folder, os.W_OK) for folder in (data_dir, self.path)
        )
        if self.is_writable:
            for folder in (data_dir, self.path, self._locks):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            disk.sync_folder(data_dir)

    def claim(self, dump_id: str) -> Claim:
        return Claim(self._locks / dump_id)

    def drop_claim(self, dump_id: str) -> None:
        """Only for a dump that is gone: deleting a lock's file lets two hold it."""
        with suppress(OSError):
            (self._locks / dump_id).unlink()

    def drop_index(self, dump_id: str) -> None:
        indexes.remove(self.indexes / dump_id)

    def drop_derived(self, dump: Dump) -> None:
        """Delete a dump's index, and its report, which quotes texts from the heap."""
        if self.is_writable:
            self.drop_index(dump.id)
            with suppress(OSError):
                report_path(dump.path or self.path_for(dump)).unlink()

    def drop_oldest_index(self) -> bool:
        """To make room for a dump. False if there is none that can go."""
        for entry in indexes.entries(self.indexes):
            indexes.remove(entry)
            if not entry.exists():
                return True
        return False

    def path_for(self, dump: Dump) -> Path:
        return self.path / name_of(dump)

    def names(self) -> set[str]:
        return set(os.listdir(self.path))  # noqa: PTH208  (a Path for each of many files is slow)

    def scan(self) -> tuple[dict[str, list[str]], dict[str, str]]:
        """By id, the names of the dumps' files; and those of drafts of them.

        Other files are nobody's business.
        """
        files, drafts = defaultdict[str, list[str]](list), dict[str, str]()
        for name in filter(None, map(_NAME.fullmatch, self.names())):
            if name["draft"]:
                drafts[name["id"]] = name[0]
            else:
                files[name["id"]].append(name[0])
        return files, drafts


def name_of(dump: Dump) -> str:
    """Of its plain file. Of the peer's name it has only letters, digits, dots and underscores."""
    process = re.sub(r"[^\w.]+", "_", dump.process, flags=re.ASCII).strip("._")[:64]
    finished = "bin" if dump.format in (None, "unknown") else dump.format
    suffix = finished if dump.state == "complete" else dump.state
    return f"{dump.time:{TIME_IN_NAMES}}-{process}-{dump.id}.{suffix}"


def described_by_name(path: Path) -> Dump | None:
    """What the name of a dump's file says, or None if it is not such a name."""
    if name := _NAME.fullmatch(path.name):
        with suppress(ValueError):  # digits that are no date
            time = datetime.strptime(name["time"], TIME_IN_NAMES).replace(tzinfo=UTC)
            return Dump(
                id=name["id"],
                process=name["process"],
                state=state_by_name(path),
                time=time,
                sequence=sequence_at(time),
                path=path,
            )
    return None


def state_by_name(path: Path) -> DumpState:
    return _UNFINISHED.get(plain_path(path).suffix[1:], "complete")


def ids_in(data_dir: Path) -> list[str]:
    """Without opening the store, or making one."""
    names = (_NAME.fullmatch(path.name) for path in sorted(data_dir.glob("dumps/*")))
    return list(dict.fromkeys(name["id"] for name in names if name))


def possible_paths(path: Path) -> list[Path]:
    """Every name that the dump at `path` could have, in any state."""
    plain = [plain_path(path).with_suffix(f".{suffix}") for suffix in _SUFFIXES]
    return [*plain, *map(packed_path, plain)]


def note_path(beside: Path) -> Path:
    return plain_path(beside).with_suffix(".json")


def report_path(beside: Path) -> Path:
    return plain_path(beside).with_suffix(".report.json")


def owed_path(beside: Path) -> Path:
    """Return the empty file which says that a rule's command has yet to succeed for the dump."""
    return plain_path(beside).with_suffix(".owed")


def plain_path(path: Path) -> Path:
    return path.with_suffix("") if path.suffix == ".gz" else path


def packed_path(plain: Path) -> Path:
    return plain.with_name(f"{plain.name}.gz")


def partial_path(path: Path) -> Path:
    plain = plain_path(path).with_suffix(".partial")
    return packed_path(plain) if path.suffix == ".gz" else plain


def twin_path(path: Path) -> Path:
    """The name that gzip, or gunzip, would give the file."""
    return plain_path(path) if path.suffix == ".gz" else packed_path(path)


def draft_path(plain: Path) -> Path:
    """Where a compression, or a copy from the archive, is written until it is whole."""
    return plain.with_name(f"{plain.name}.packing")
