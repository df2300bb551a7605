"""The client for ordinary code."""

import json
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any, ParamSpec, Self, TypeVar

from ddms_server.client.questions import QuestionMethod, as_method_for, ask
from ddms_server.client.transport import PATIENT, Transport
from ddms_server.files.checksum import Checksum
from ddms_server.files.compression import Damaged, decompressed
from ddms_server.files.writing import whole_file
from ddms_server.model import questions
from ddms_server.model.errors import (
    Busy,
    DaemonUnavailable,
    DumpFailed,
    NotFound,
    StorageFailed,
    TimedOut,
)
from ddms_server.model.filters import LATEST, is_dump_id, label_texts
from ddms_server.model.questions import Question
from ddms_server.model.targets import choose, describe
from ddms_server.model.values import Dump, HeapFigures, Process, Status, Verification

POLL = 0.05  # seconds: too short for a person to notice
PROGRESS_PAUSE = 0.1  # seconds: a progress bar then looks smooth

P = ParamSpec("P")
T = TypeVar("T")
Target = Process | str | int
"""A process, its id, name or pid, or a target that begins `pid:`, `adb:`, `jdwp:` or `inspect:`."""
Progress = Callable[[Dump], object]


def _asking(kind: Callable[P, Question[T]]) -> QuestionMethod[P, T]:
    """Return a method that asks this kind of question of one dump."""

    def method(self: "Client", dump: Dump | str, *args: P.args, **kwargs: P.kwargs) -> Any:
        return ask(self._transport, kind(*args, **kwargs), dump).value

    return as_method_for(kind, method)


class Client:
    """Talks to the daemon of `data_dir`, or to the one at `url` with `token`.

    What is not given comes from DDMS_URL, DDMS_TOKEN and DDMS_DATA_DIR, and last from the user's
    data folder. Every failure is a `DdmsError`. Threads may share a client.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._transport = Transport(data_dir, url, token)
        self._call = self._transport.call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close()

    def status(self) -> Status:
        return Status.from_json(self._call("GET", "status"))

    def stop(self) -> None:
        """Stop the daemon, and wait while it lets dumps in flight finish."""
        stopping = Status.from_json(self._call("POST", "stop"))
        with suppress(DaemonUnavailable):
            while self.status().time == stopping.time:
                time.sleep(POLL)

    def processes(self) -> list[Process]:
        return [Process.from_json(each) for each in self._call("GET", "processes")]

    def wait_for(self, target: str | int, timeout: float = 30) -> Process:
        """Wait until a process with that id, name or pid is connected."""
        deadline = time.monotonic() + timeout
        while True:
            process = self._look_for(target, last_try=time.monotonic() >= deadline)
            if process:
                return process
            time.sleep(POLL)

    def attach(
        self, target: str, *, assume_ddm: bool = False, keep_trying: bool = False
    ) -> Process | None:
        """Keep a target listed until `detach`: a `pid:` while it lives, others through restarts.

        With `keep_trying`, a runtime that is not there yet gives None, and no error.
        """
        options = {"assume_ddm": assume_ddm, "keep_trying": keep_trying}
        process = self._call("POST", "attach", target=target, **options, timeout=PATIENT)
        return Process.from_json(process) if process else None

    def detach(self, target: Target) -> None:
        self._call("POST", "detach", target=_name(target))

    def heap(self, target: Target) -> HeapFigures:
        figures = self._call("POST", "heap", target=_name(target), timeout=PATIENT)
        return HeapFigures.from_json(figures)

    def watch(self, target: Target, every: float | None = None) -> Generator[HeapFigures]:
        """Yield its figures until it goes: each sample, or one `every` so many seconds."""
        lines = self._transport.stream(
            "GET", "watch", target=_name(target), every=every, by_line=True
        )
        with closing(lines):
            for line in lines:
                if line.startswith(b"data: "):
                    yield HeapFigures.from_json(json.loads(line.removeprefix(b"data: ")))

    def gc(self, target: Target) -> None:
        """Collect garbage, and return when the runtime has done so."""
        self._call("POST", "gc", target=_name(target), timeout=PATIENT)

    def reset(self, target: Target) -> None:
        """Make a program under `ddms native` count its allocations from nothing."""
        self._call("POST", "reset", target=_name(target))

    def dump(
        self,
        target: Target,
        *,
        gc: bool = True,
        in_process: bool = False,
        risk_oom_kill: bool = False,
        redact: bool = False,
        compress: bool = False,
        labels: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> Dump:
        """Take a dump, and return once it is on disk. Raises `DumpFailed` unless it is complete.

        `progress` gets the dump's record about ten times a second, and at the end. A dump that
        has been asked of the runtime goes on if the caller gives up. With `gc`, Android and the
        JVM collect first; `in_process` pauses a Python program, with no fork; `risk_oom_kill` has
        Node make a snapshot that it may lack the memory for. `labels` are recorded with the dump.
        With `redact` it is stored without its data, and with `compress` as gzip.
        """
        begun = self._call(
            "POST",
            "dump",
            target=_name(target),
            wait=0,
            gc=gc,
            in_process=in_process,
            risk_oom_kill=risk_oom_kill,
            redact=redact,
            label=label_texts(labels),
            timeout=PATIENT,
        )
        dump = Dump.from_json(begun)
        while True:
            if progress:
                progress(dump)
            if dump.state != "receiving":
                break
            dump = Dump.from_json(self._call("GET", _route(dump), wait=PROGRESS_PAUSE))
        if compress and dump.state == "complete":
            dump = Dump.from_json(self._call("POST", f"{_route(dump)}/compress", timeout=PATIENT))
        return _complete(dump)

    def dumps(
        self,
        *,
        process: str | None = None,
        host: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> list[Dump]:
        """Return the dumps that meet every condition, oldest first.

        `process` and `host` are names, and take wildcards. `limit` keeps only the newest so many.
        """
        found = self._call("GET", "dumps", **_filter(process, host, labels, since), limit=limit)
        return [Dump.from_json(each) for each in found]

    def get_dump(self, dump: Dump | str) -> Dump:
        """Return a dump's record. `latest` or a process's name stands for the newest dump."""
        if isinstance(dump, Dump) or is_dump_id(dump):
            return Dump.from_json(self._call("GET", _route(dump)))
        return Dump.from_json(self._call("GET", _route(LATEST), process=dump))

    def download(
        self, dump: Dump | str, to: str | os.PathLike[str], *, progress: Progress | None = None
    ) -> Path:
        """Copy a dump to a file, or into a folder. The copy appears only if its checksum holds.

        The copy is compressed if its name ends in .gz, and otherwise not. `progress` gets the
        dump's record, with `received_bytes` counting the copy.
        """
        record = self._with_file(self.get_dump(dump))
        path = Path(to)
        if path.is_dir() and record.path:
            path /= PureWindowsPath(record.path).name  # whichever slashes the daemon uses
        checksum = Checksum()

        def checked(pieces: Iterable[bytes]) -> Iterator[bytes]:
            copied = 0
            for piece in pieces:
                yield piece
                checksum.update(piece)
                copied += len(piece)
                if progress:
                    size = record.file_bytes
                    progress(replace(record, announced_bytes=size, received_bytes=copied))

        stored = self._transport.stream("GET", f"{_route(record)}/file")
        was_packed = bool(record.compressed_bytes)
        unpacks = was_packed and path.suffix != ".gz"
        packs = path.suffix == ".gz" and not was_packed and record.format != "pprof"
        with closing(stored), whole_file(path, compress=packs) as file:
            try:
                file.writelines(decompressed(checked(stored)) if unpacks else checked(stored))
            except Damaged as error:
                raise StorageFailed(f"dump {record.id} cannot be unpacked: {error}") from None
            except DaemonUnavailable:  # which is also how the daemon stops sending a damaged file
                if (now := self.get_dump(record)).error == record.error:
                    raise
                raise StorageFailed(f"dump {record.id} was not copied: {now.error}") from None
            if (record := self.get_dump(record)).compressed_bytes and not was_packed:
                raise Busy(f"dump {record.id} was compressed meanwhile; try again")
            if str(checksum) != record.checksum:
                raise StorageFailed(
                    f"dump {record.id} does not match its checksum; see `ddms verify {record.id}`"
                )
        return path

    def import_dump(
        self,
        pieces: Iterable[bytes],
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        taken: datetime | None = None,
    ) -> Dump:
        """Store bytes, not compressed, as a dump of the process `name`. Raises `DumpFailed`."""
        stored = self._call(
            "POST",
            "dumps",
            name=name,
            label=label_texts(labels),
            taken=_moment(taken),
            upload=pieces,
            timeout=PATIENT,
        )
        return _complete(Dump.from_json(stored))

    def analyze(self, dump: Dump | str) -> dict[str, Any]:
        """Return what `ddms analyze --json` prints. The daemon makes it once, and keeps it."""
        return dict(self._call("POST", f"{_route(self.get_dump(dump))}/analyze", timeout=PATIENT))

    histogram = _asking(questions.HistogramQuestion)
    why = _asking(questions.WhyQuestion)
    objects = _asking(questions.ObjectsQuestion)
    show = _asking(questions.ShowQuestion)
    threads = _asking(questions.ThreadsQuestion)
    sql = _asking(questions.SqlQuestion)

    def diff(self, before: Dump | str, after: Dump | str, *later: Dump | str) -> dict[str, Any]:
        """Return what `ddms diff --json` prints for these dumps, which are given earliest first."""
        return dict(ask(self._transport, questions.DiffQuestion(), before, after, *later).value)

    def verify(self, dump: Dump | str) -> Verification:
        """Read the stored file again, and compare it with its checksum."""
        return Verification.from_json(self._call("POST", f"{_route(dump)}/verify", timeout=PATIENT))

    def remove(self, dump: Dump | str, *, from_archive: bool = False) -> Dump:
        """Delete a dump, and return its record. An archive keeps it, unless `from_archive`."""
        return Dump.from_json(self._call("DELETE", _route(dump), from_archive=from_archive))

    def trend(
        self,
        process: str,
        *,
        by: str | None = None,
        host: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | None = None,
    ) -> dict[str, Any]:
        """Return what `ddms trend --json` prints. Its `unreported` dumps count once analysed."""
        wanted = _filter(process, host, labels, since)
        return dict(self._call("GET", "trend", **wanted, by=by, timeout=PATIENT))

    def timeline(
        self,
        to: str | os.PathLike[str],
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        process: Target | None = None,
    ) -> Path:
        """Write what the timeline holds as Chrome trace JSON."""
        who = None if process is None else _name(process)
        pieces = self._transport.stream(
            "GET", "timeline", since=_moment(since), until=_moment(until), process=who
        )
        with closing(pieces), whole_file(Path(to)) as file:
            file.writelines(pieces)
        return Path(to)

    def clear_timeline(self) -> None:
        self._call("DELETE", "timeline")

    def _with_file(self, dump: Dump) -> Dump:
        """Return the dump's record, after the daemon has fetched one that only its archive has."""
        if dump.archive != "stored":
            return dump
        return Dump.from_json(self._call("POST", f"{_route(dump)}/fetch", timeout=PATIENT))

    def _look_for(self, target: str | int, *, last_try: bool) -> Process | None:
        try:
            processes = self.processes()
        except DaemonUnavailable:  # it may still be starting
            if last_try:
                raise
            return None
        process = choose(processes, str(target))
        if process is None and last_try:
            raise TimedOut(
                f"{target!r} did not connect; connected: {describe(processes) or 'none'}"
            )
        return process


def _filter(
    process: str | None, host: str | None, labels: Mapping[str, str] | None, since: datetime | None
) -> dict[str, Any]:
    return {"process": process, "host": host, "label": label_texts(labels), "since": _moment(since)}


def _moment(time: datetime | None) -> str | None:
    return time.astimezone().isoformat() if time else None


def _name(target: Target) -> str:
    return target.id if isinstance(target, Process) else str(target)


def _route(dump: Dump | str) -> str:
    dump_id = dump.id if isinstance(dump, Dump) else dump
    if not (dump_id.isascii() and dump_id.isalnum()):
        raise NotFound(f"{dump_id!r} is not a dump id; `ddms dumps` lists them")
    return f"dumps/{dump_id}"


def _complete(dump: Dump) -> Dump:
    if dump.state != "complete":
        raise DumpFailed(dump)
    return dump
