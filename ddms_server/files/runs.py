"""The folder through which one `ddms run` and a daemon, now or later, hear of each other.

The run's descendants have its path in their environment, with a secret key that shows them to be
its own. The path alone would not, since a JVM's command line may show it to anyone. In it are:

    run.json     a `RunRecord`
    ending.json  an `RunEnding`, once the command has ended under supervision
    stored       the ids of the dumps that have gone from here to the store, one on each line
    redacted.json, if it has outlived a daemon whose rules redact; see `redacted.py`
    drop-box     a link to where programs that have dropped root write instead
    *.owed       a program that is to write a dump at exit; not empty if it has become another
    *.inner      a Python or Node below another, or a Python's fork, until it exits or is stopped
    *.stopped    such a program, once it was sent SIGTERM while it was small
    PID.size     the bytes of its own that it last had
    PID.asked    a request that a program write a spare dump
    *.spare      that dump, which counts if the program writes no other
    short.*      a short-lived program that has written a dump, and by how much it had grown
    PID.above    the pids of the processes by way of which a program was started
    PID.listed   a `Listing`, in case the daemon that listed the program does not see its end
    *.failed     why a JVM could not write its dump at exit
    and the dumps that the programs write, at their exit or at an OutOfMemoryError
"""

import json
import os
import re
import secrets
import shutil
import signal
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

from ddms_server.files import drop_box
from ddms_server.files.writing import whole_file
from ddms_server.model.command_lines import Kind
from ddms_server.model.errors import NotFound
from ddms_server.model.serial import Serializable

RUNS = "runs"
VARIABLE = "DDMS_AGENT_RUN"  # the folder's path
KEY_VARIABLE = "DDMS_AGENT_KEY"
DROP_BOX_VARIABLE = "DDMS_AGENT_DROP_BOX"
FAILURE_SUFFIX = ".failed"
LONGEST_FAILURE = 500
MEMORY_SUFFIX = ".memory"
LONGEST_MEMORY_NOTE = 64 << 20  # Linux allows 65,530 mappings, and lists each in under 1 KiB
EXIT_METHOD, AT_EXIT = "exit", "at exit"  # a dump's `method` and `reason`

_TOKEN = re.compile("[0-9a-f]{16}")
_AT_OOM = re.compile(r"java_pid(\d+)\.hprof(\.gz)?")
_AT_EXIT = re.compile(  # the name is in hex, and a JVM gives its host instead
    r"exit\.(jvm|node|python)\.(\d+)(?:\.((?:[0-9a-f]{2})*)|@.*)\.(?:hprof|heapsnapshot)"
)
_NOTE = re.compile(  # a JVM that cannot learn its pid says `self`
    r"exit\.(jvm|node|python)\.(?:(\d+)|self)(?:\.((?:[0-9a-f]{2})*))?"
    r"(?:\.(?P<inherited>\d+))?\.(?P<suffix>owed|inner|stopped)"
)

V = TypeVar("V", bound=Serializable)


@dataclass(frozen=True, kw_only=True)
class RunRecord(Serializable):
    """`launcher` is the pid of `ddms run`, which becomes the command unless it `is_supervised`.

    `launched` and `pid_space` tell it from a later owner of the pid; Linux alone has them.
    """

    version: int = 1
    name: str
    is_named: bool
    launcher: int
    launched: float | None
    pid_space: str | None
    is_supervised: bool
    lists_programs: bool
    key: str | None = None  # a run with none keeps its folder's name secret

    def name_of(self, program: str, is_root: bool) -> str:
        if not self.is_named:
            return program
        return self.name if is_root else f"{self.name}:{program}"


@dataclass(frozen=True, kw_only=True)
class RunEnding(Serializable):
    """`status` is minus the signal, if one ended the command."""

    version: int = 1
    pid: int
    status: int

    def __str__(self) -> str:
        if self.status >= 0:
            return f"it exited with status {self.status}"
        with suppress(ValueError):
            return f"it was killed by {signal.Signals(-self.status).name}"
        return f"it was killed by signal {-self.status}"


@dataclass(frozen=True, kw_only=True)
class Listing(Serializable):
    """The id and the name that a daemon gave to one of the run's programs."""

    version: int = 1
    process_id: str
    name: str


class LeftDump(NamedTuple):
    path: Path
    runtime: Kind
    pid: int
    name: str | None
    is_of_oom: bool

    @property
    def memory_note(self) -> Path:
        """Where a JVM leaves the figures of its memory, before it writes a dump at exit."""
        return self.path.with_suffix(MEMORY_SUFFIX)

    def read_memory_note(self) -> bytes:
        """Return that note, or nothing if there is none."""
        return _start_of(self.memory_note, LONGEST_MEMORY_NOTE)


class Debtor(NamedTuple):
    """A program that said at its start that it would write a dump at exit."""

    runtime: Kind
    pid: int | None
    name: str | None
    has_execed: bool
    inherited_bytes: int | None = None  # only a fork has any


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, data_dir: Path, record: RunRecord) -> Self:
        """In a data folder that exists. Raises `OSError` or `StorageFailed`."""
        folder = cls(data_dir / RUNS / secrets.token_hex(8))
        with suppress(FileExistsError):
            folder.path.parent.mkdir(mode=0o700)
            if hasattr(os, "geteuid") and os.geteuid() == 0:  # or the owner could start no run
                owner = data_dir.stat()
                os.chown(folder.path.parent, owner.st_uid, owner.st_gid, follow_symlinks=False)
        folder.path.mkdir(mode=0o700)
        folder._write("run.json", record)
        return folder

    @classmethod
    def named(cls, data_dir: Path, token: str) -> Self:
        if not _TOKEN.fullmatch(token) or not (data_dir / RUNS / token).is_dir():
            raise NotFound(f"no run {token[:40]!r}")
        return cls(data_dir / RUNS / token)

    @property
    def data_dir(self) -> Path:
        return self.path.parents[1]

    @property
    def record_path(self) -> Path:
        return self.path / "run.json"

    def is_named_in(self, environment: Mapping[str, str]) -> bool:
        """Return whether a process with these variables was started by this run."""
        if Path(environment.get(VARIABLE, "")).name != self.path.name:
            return False
        record = self.record()
        return record is not None and record.key == environment.get(KEY_VARIABLE)

    def record(self) -> RunRecord | None:
        return self._read("run.json", RunRecord)

    def ending(self) -> RunEnding | None:
        return self._read("ending.json", RunEnding)

    def note_ending(self, ending: RunEnding) -> None:
        self._write("ending.json", ending)

    def stored_ids(self) -> list[str]:
        with suppress(OSError, UnicodeError):
            return (self.path / "stored").read_text("ascii").split()
        return []

    def note_stored(self, dump_id: str) -> None:
        with (self.path / "stored").open("a", encoding="ascii") as file:
            print(dump_id, file=file)

    def dumps(self) -> list[LeftDump]:
        """Those that are still here, whole or not, in the order in which they were written."""
        found: list[tuple[int, LeftDump]] = []
        for path in self._written():
            with suppress(FileNotFoundError):
                if (dump := _left_dump(path)) and stat.S_ISREG((status := path.lstat()).st_mode):
                    found.append((status.st_mtime_ns, dump))
        return [dump for _, dump in sorted(found, key=lambda each: each[0])]

    def failures(self) -> list[str]:
        """Return the reasons that programs have given for writing no dump at exit, each once."""
        notes = (path for path in self._written() if path.suffix == FAILURE_SUFFIX)
        return sorted({text for path in notes if (text := _note_in(path))})

    def debtors(self) -> list[Debtor]:
        """Return the programs that were to write a dump at exit, whether or not they have."""
        return self._programs_noted_as("owed")

    def inner_programs(self) -> list[Debtor]:
        """Return those that owe a dump only if they grow large, and have not exited in order."""
        return self._programs_noted_as("inner")

    def sizes_of_undumped(self) -> dict[Debtor, int]:
        """Return the last size of each inner program that has not exited in order, if known."""
        programs = [*self.inner_programs(), *self._programs_noted_as("stopped")]
        notes = {path.name: path for path in self._written()}
        sizes = {}
        for each in programs:
            note = None if each.has_execed else notes.get(f"{each.pid}.size")
            if note and (digits := _note_in(note)).isdecimal():
                sizes[each] = int(digits)
        return sizes

    def place_of_note(self, pid: int) -> Path | None:
        """Return the folder in which a program has its note, and looks for requests."""
        notes = (path for path in self._written() if _NOTE.fullmatch(path.name))
        return next((path.parent for path in notes if path.name.split(".")[2] == str(pid)), None)

    def use_spare_dumps(self) -> None:
        """Make each spare dump count as one at exit. A program that wrote both has deleted it."""
        for path in self._written():
            if path.suffix == ".spare":
                with suppress(OSError):
                    path.rename(path.with_suffix(""))

    def drafters(self) -> list[Debtor]:
        """Return the programs that have begun a dump at exit, and not finished it."""
        drafts = (path.with_suffix("") for path in self._written() if path.suffix == ".part")
        dumps = filter(None, map(_left_dump, drafts))
        return [Debtor(each.runtime, each.pid, each.name, has_execed=False) for each in dumps]

    def launchers_of(self, pid: int) -> list[int]:
        """Return the pids of the run's processes above a program, as far as they were seen."""
        return list(map(int, re.findall("[0-9]+", _note_in(self.path / f"{pid}.above"))))

    def note_launchers(self, pid: int, launchers: list[int]) -> None:
        (self.path / f"{pid}.above").write_text(" ".join(map(str, launchers)), "ascii")

    def listing_of(self, pid: int) -> Listing | None:
        return self._read(f"{pid}.listed", Listing)

    def note_listing(self, pid: int, listing: Listing) -> None:
        """Record how a program is listed. Raises `StorageFailed`."""
        self._write(f"{pid}.listed", listing)

    def forget_listing(self, pid: int) -> None:
        with suppress(OSError):
            (self.path / f"{pid}.listed").unlink()

    def writers_at_exit(self) -> set[int]:
        """Return the pids of the dumps at exit that are here, drafts too."""
        plain = (path for path in self._written() if path.is_file() and not path.is_symlink())
        names = (path.name.removesuffix(".part") for path in plain)
        return {int(match[2]) for name in names if (match := _AT_EXIT.fullmatch(name))}

    def open_drop_box(self) -> Path | None:
        """Return the run's drop box, made if need be; or None, as for any user but root."""
        if not self._drop_box() and (box := drop_box.create()):
            try:
                (self.path / "drop-box").symlink_to(box)
            except OSError:
                drop_box.remove(box)
        return self._drop_box()

    def remove_unless_needed(self) -> None:
        """Call it once the run is over. A dump that has not been stored keeps it."""
        if not self.dumps():
            if box := self._drop_box():
                drop_box.remove(box)
            shutil.rmtree(self.path, ignore_errors=True)

    def _programs_noted_as(self, suffix: str) -> list[Debtor]:
        programs = []
        for path in self._written():
            if (match := _NOTE.fullmatch(path.name)) and match["suffix"] == suffix:
                runtime, pid = cast(Kind, match[1]), int(match[2]) if match[2] else None
                name, has_execed = _name_in(match[3]), bool(_note_in(path))
                inherited = int(match["inherited"]) if match["inherited"] else None
                programs.append(Debtor(runtime, pid, name, has_execed, inherited))
        return programs

    def _drop_box(self) -> Path | None:
        with suppress(OSError):
            if drop_box.is_genuine(box := (self.path / "drop-box").readlink()):
                return box
        return None

    def _written(self) -> list[Path]:
        box = self._drop_box()
        folders = [self.path, *(drop_box.folders(box) if box else ())]
        return [folder / name for folder in folders for name in _names_in(folder)]

    def _write(self, name: str, value: Serializable) -> None:
        with whole_file(self.path / name) as file:
            file.write(json.dumps(value.to_json()).encode())

    def _read(self, name: str, kind: type[V]) -> V | None:
        with suppress(OSError, ValueError, TypeError, KeyError):
            if (data := json.loads((self.path / name).read_bytes()))["version"] == 1:
                return kind.from_json(data)
        return None


def run_tokens(data_dir: Path) -> list[str]:
    return list(filter(_TOKEN.fullmatch, _names_in(data_dir / RUNS)))


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)  # noqa: PTH208  (it is called often, and this is quicker)
    return []


def _note_in(path: Path) -> str:
    return _start_of(path, LONGEST_FAILURE).decode(errors="replace")


def _start_of(path: Path, most_bytes: int) -> bytes:
    """Return the start of a file, which its writer could have replaced by a link or a pipe."""
    only_plain = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | only_plain), "rb") as file:
        return file.read(most_bytes) or b""
    return b""


def _name_in(hex_digits: str | None) -> str | None:
    return bytes.fromhex(hex_digits or "").decode(errors="replace") or None


def _left_dump(path: Path) -> LeftDump | None:
    if match := _AT_OOM.fullmatch(path.name):
        return LeftDump(path, "jvm", int(match[1]), None, is_of_oom=True)
    if match := _AT_EXIT.fullmatch(path.name):
        name = _name_in(match[3])
        return LeftDump(path, cast(Kind, match[1]), int(match[2]), name, is_of_oom=False)
    return None
