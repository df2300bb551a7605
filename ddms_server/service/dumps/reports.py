"""The report that is kept for a stored dump: for rules' commands, the API and trends."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import trio

from ddms_server.files.writing import whole_file
from ddms_server.model.errors import ArchiveFailed, DdmsError, NotFound, StorageFailed
from ddms_server.model.lines import without_source
from ddms_server.model.questions import AnalyzeQuestion
from ddms_server.model.values import Dump
from ddms_server.service.dumps.jobs import Jobs
from ddms_server.service.settings import Rule
from ddms_server.service.trends.holders import ReportedHolders
from ddms_server.store.store import Store

if TYPE_CHECKING:
    from ddms_server.service.archive.archive import Archive

VERSION = 3  # one of another version is made anew

Report = dict[str, Any]


@dataclass(frozen=True)
class Reports:
    """`jobs` makes them. An `archive` is asked first, and gets a copy."""

    store: Store
    archive: "Archive | None"
    jobs: Jobs
    rules: Sequence[Rule]
    nursery: trio.Nursery
    _turns: WeakValueDictionary[str, trio.Lock] = field(default_factory=WeakValueDictionary)

    async def kept(self, dump: Dump) -> Report | None:
        """Return the report that the store or the archive has, if any. Raises `ArchiveFailed`."""
        report = await self._found(dump)
        if report and dump.redacted and "redacted" not in report and dump.format != "pprof":
            return report | {"redacted": True, "duplicates": None}  # an earlier release made it
        return report

    async def _found(self, dump: Dump) -> Report | None:
        if report := await trio.to_thread.run_sync(_read, self.store.report_file(dump)):
            return report
        if self.archive and self.archive.has(dump) and (text := await self.archive.report(dump)):
            return await trio.to_thread.run_sync(self._keep, dump, lambda: _report_in(text))
        return None

    async def kept_or_made(self, dump: Dump) -> Report:
        """Return the report, which is made if need be. Cancelling ends the job."""
        async with self._turns.setdefault(dump.id, trio.Lock()):
            report = None
            with suppress(ArchiveFailed):
                report = await self.kept(dump)
            if report and not can_be_bettered(report, dump):
                return report
            try:
                with self.jobs.start(AnalyzeQuestion(tree=True), [dump]) as job:
                    analysis = (await job.reply()).value
            except DdmsError:
                if report:
                    return report
                raise
            made = await trio.to_thread.run_sync(
                self._keep,
                dump,
                lambda: {"version": VERSION, **without_source(json.loads(analysis))},
            )
        assert made
        if self.archive:
            await self.archive.share_report(dump.id)
        return made

    async def await_report(self, dump: Dump) -> None:
        """Return once a dump that is being archived has its report, or is to get none.

        None is made unasked on this machine, where it would compete with the program.
        """
        cluster, has_ended = self.jobs.cluster, trio.Event()

        async def make() -> None:
            with suppress(DdmsError):  # whoever asks for the report will hear why
                await self.kept_or_made(dump)
            has_ended.set()

        is_asked_for = any(rule.analyze and rule.name == dump.rule for rule in self.rules)
        if (cluster or is_asked_for) and dump.format != "unknown":
            self.nursery.start_soon(make)
            if not (cluster and cluster.is_away):
                await has_ended.wait()

    def _keep(self, dump: Dump, parse: Callable[[], Report | None]) -> Report | None:
        """Store the report, and return it, even if the disk is full or read-only."""
        may_write = dump.path or not self.archive or self.archive.may_store(dump)
        if (report := parse()) and may_write:
            with suppress(NotFound, StorageFailed):
                path = self.store.report_file(self.store.get(dump.id))  # unless it was removed
                with whole_file(path) as file:
                    file.write(json.dumps(report).encode())
        return report


def can_be_bettered(report: Report, dump: Dump) -> bool:
    """Return whether a report is from before holders had identities, and its dump is at hand."""
    return "holder_sizes" not in report and dump.can_be_read


def _read(path: Path) -> Report | None:
    try:
        return _report_in(path.read_bytes())
    except OSError:
        return None


def _report_in(text: bytes) -> Report | None:
    try:
        report = json.loads(text)
    except (ValueError, RecursionError):
        return None
    is_current = isinstance(report, dict) and report.get("version") == VERSION
    return report if is_current and ReportedHolders.of(report) else None
