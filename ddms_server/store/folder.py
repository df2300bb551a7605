"""The folder of dumps: what the files are called, and the note that lies beside each."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from ddms_server.model.values import Dump, DumpState
from ddms_server.store import disk

NOTE_VERSION = 1

_TIME = "%Y%m%dT%H%M%SZ"
_NAME = re.compile(
    r"(?P<time>\d{8}T\d{6}Z)-(?P<process>[\w.]*)-(?P<id>[0-9a-f]{8})"
    r"\.(?P<suffix>receiving|partial|hprof|heapsnapshot|rawheap|pprof|bin)(?:\.gz)?",
    re.ASCII,
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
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
    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "dumps"
        self._locks = data_dir / "locks"
        for folder in (data_dir, self.path, self._locks):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        disk.sync_folder(data_dir)

    def claim(self, dump_id: str) -> Claim:
        return Claim(self._locks / dump_id)

    def drop_claim(self, dump_id: str) -> None:
        """Only for a dump that is gone: deleting a lock's file lets two hold it."""
        with suppress(OSError):
            (self._locks / dump_id).unlink()

    def path_for(self, dump: Dump) -> Path:
        """Only letters, digits, dots and underscores of the peer's name reach the file system."""
        process = re.sub(r"[^\w.]+", "_", dump.process, flags=re.ASCII).strip("._")[:64]
        finished = "bin" if dump.format in (None, "unknown") else dump.format
        suffix = finished if dump.state == "complete" else dump.state
        return self.path / f"{dump.time:{_TIME}}-{process}-{dump.id}.{suffix}"

    def drafts(self) -> Iterator[tuple[str, Path]]:
        """Compressions that have not ended, with their dumps' ids."""
        for path in self.path.glob("*.packing"):
            if name := _NAME.fullmatch(path.stem):
                yield name["id"], path

    def scan(self, dump_id: str = "*") -> Iterator[Dump]:
        """What the names of our files say. Other files are nobody's business."""
        # A compressed file comes after the plain one that it replaces.
        for path in sorted(self.path.glob(f"*-{dump_id}.*")):
            if name := _NAME.fullmatch(path.name):
                with suppress(ValueError):  # digits that are no date
                    yield Dump(
                        id=name["id"],
                        process=name["process"],
                        state=_UNFINISHED.get(name["suffix"], "complete"),
                        time=datetime.strptime(name["time"], _TIME).replace(tzinfo=UTC),
                        path=path,
                    )


def ids_in(data_dir: Path) -> list[str]:
    """Without opening the store, or making one."""
    names = (_NAME.fullmatch(path.name) for path in sorted(data_dir.glob("dumps/*")))
    return [name["id"] for name in names if name]


def write_note(dump: Dump, beside: Path) -> None:
    """Keep the dump's record beside it, for the day the catalog is lost.

    It is not synced, and a failure is no loss: the catalog has the same, and without either the
    file's name and contents give the essentials.
    """
    note = {"version": NOTE_VERSION, **replace(dump, path=None).to_json()}
    with suppress(OSError), open(note_path(beside), "w", opener=disk.owner_only) as file:
        json.dump(note, file, indent=1)


def read_note(beside: Path) -> Dump | None:
    """None if it is missing or damaged."""
    try:
        note = json.loads(note_path(beside).read_bytes())
        dump = Dump.from_json(note)
    except (OSError, ValueError, TypeError, RecursionError):
        return None
    is_whole = None not in (dump.process, dump.runtime, dump.received_bytes)
    is_sound = all(_fits(key, note.get(key)) for key in vars(dump))
    return dump if is_whole and is_sound and dump.time and dump.time.tzinfo else None


def _fits(key: str, value: object) -> bool:
    if key in ("pid", "seconds", "api_level") or key.endswith("_bytes"):
        return value is None or (isinstance(value, int | float) and abs(value) < 2**63)
    return value is None or (isinstance(value, str) and not _LONE_SURROGATE.search(value))


def note_path(beside: Path) -> Path:
    return plain_path(beside).with_suffix(".json")


def report_path(beside: Path) -> Path:
    return plain_path(beside).with_suffix(".report.json")


def plain_path(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(".gz"))


def packed_path(plain: Path) -> Path:
    return plain.with_name(f"{plain.name}.gz")


def draft_path(plain: Path) -> Path:
    return plain.with_name(f"{plain.name}.packing")
