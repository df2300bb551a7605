"""What the API returns. Sizes are bytes, times are UTC, and an unknown figure is None."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from ddms_server.model.memory_account import MemoryAccount, MemoryPart
from ddms_server.model.serial import Serializable

MAX_NAME = 4096
UNNAMED = "unnamed"
# What Android calls a process until it has become an app.
NOT_AN_APP_YET = ("<pre-initialized>", "zygote", "zygote64", "usap32", "usap64")
DUMP_ID = "[0-9a-f]{8}(?:[0-9a-f]{8})?"  # a store that shares an archive makes the long ones

RuntimeKind = Literal["android", "jvm", "python", "node", "native", "other"]
DumpState = Literal["receiving", "complete", "partial", "refused"]
ArchiveState = Literal["stored", "dropped"]


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True, kw_only=True)
class Process(Serializable):
    """A program that the daemon can reach. Its `id` lasts as long as its connection."""

    id: str
    pid: int | None
    name: str
    runtime: RuntimeKind
    vm: str | None
    address: str


@dataclass(frozen=True, kw_only=True)
class HeapFigures(Serializable):
    """One reading of a heap, stamped by the daemon's clock.

    `process_bytes` is all of the process's private memory, and its `parts` add up to that.
    `process_limit_bytes` is its cgroup's limit, or else the machine's memory. If a cgroup limits
    it, `cgroup_bytes` is what all of that group's processes hold, but for cached files.
    `answering_seconds` is the processor time that the daemon's questions have so far taken from a
    local Node's main thread. A sample leaves out the `runtime`.
    """

    time: datetime
    max_bytes: int | None
    size_bytes: int | None
    allocated_bytes: int | None
    objects: int | None
    process_bytes: int | None = None
    process_limit_bytes: int | None = None
    cgroup_bytes: int | None = None
    parts: list[MemoryPart] | None = field(default=None, hash=False)
    runtime: RuntimeKind | None = None
    answering_seconds: float | None = None

    def with_account(self, account: MemoryAccount) -> "HeapFigures":
        return replace(self, process_bytes=account.process_bytes, parts=account.parts)


def _switch(help_text: str, *, default: bool = False) -> bool:
    return field(default=default, metadata={"help": help_text})


@dataclass(frozen=True, kw_only=True)
class DumpOptions:
    """How to take a dump. A runtime ignores what does not apply to it.

    Each switch is also a parameter of `POST /v1/dump`, and a flag of `ddms dump`.
    """

    gc: bool = _switch("Android, JVM: collect first.", default=True)
    in_process: bool = _switch("Python: pause it in place of a fork; needs less memory.")
    risk_oom_kill: bool = _switch("Node: make a snapshot that it may lack the memory for.")
    redact: bool = _switch("Store only its shape, and names from code.")
    rule: str | None = None
    reason: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Dump(Serializable):
    """A heap dump in the store. `path` is on the daemon's machine, and None if nothing was kept.

    `checksum` is that of the file, which is gzip if there are `compressed_bytes`. Of two dumps in
    one store, the later has the higher `sequence`, whatever the clock did between them.
    `flaw` is what the daemon's last analysis found wrong with it, though it may have arrived whole.
    `time` is when it was stored; an imported one also has when it was `taken`, if that is known.

    `archive` is `stored` while a bucket has the dump at `archive_url`, and `dropped` once it has
    gone from there. A stored dump with no `path` is fetched when it is needed.
    """

    id: str
    process: str
    process_id: str | None = None
    pid: int | None = None
    runtime: RuntimeKind = "other"
    state: DumpState
    time: datetime
    seconds: float | None = None
    method: str | None = None
    rule: str | None = None
    device: str | None = None
    api_level: int | None = None
    format: str | None = None
    announced_bytes: int | None = None
    received_bytes: int = 0
    compressed_bytes: int | None = None
    path: Path | None = None
    checksum: str | None = None
    error: str | None = None
    sequence: int = 0
    host: str | None = None
    address: str | None = None
    gc: bool | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    reason: str | None = None
    flaw: str | None = None
    redacted: bool = False
    archive: ArchiveState | None = None
    archive_url: str | None = None
    taken: datetime | None = None

    @property
    def can_be_read(self) -> bool:
        return self.state != "receiving" and (self.path is not None or self.archive == "stored")

    @property
    def why_no_file(self) -> str:
        if self.archive == "stored" and self.archive_url:
            archive = self.archive_url.rsplit("/", 3)[0]
            return f"only the archive has it; give --archive {archive}"
        return self.error or f"it is {self.state}"

    @property
    def file_bytes(self) -> int:
        return (self.compressed_bytes or self.received_bytes) if self.path else 0


@dataclass(frozen=True, kw_only=True)
class Verification(Serializable):
    """Whether a stored file still has the size and checksum that were recorded for it."""

    id: str
    ok: bool
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Status(Serializable):
    """A running daemon. `time` is when it started. Clients need the same `api_version`.

    Of the `attached` targets, those that are `awaited` are not connected now.
    `archive` has its `url`; the dumps `waiting` for it, and their `waiting_bytes`; an `error`; and
    `gap`, which says why lists may lack some of its dumps. `dask` has an `address` and an `error`.
    """

    version: str
    pid: int
    time: datetime
    listen: str | None
    api: str
    data_dir: str
    processes: int
    receiving: int
    attached: list[str]
    counters: dict[str, int]
    awaited: list[str] = field(default_factory=list)
    api_version: int = 1
    redacts_all: bool = False
    archive: dict[str, Any] | None = None
    dask: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class JobStatus(Serializable):
    """A question that the daemon works on. `stage` is `waiting`, or says what is being done."""

    id: str
    question: str
    dumps: list[str]
    stage: str
    time: datetime
