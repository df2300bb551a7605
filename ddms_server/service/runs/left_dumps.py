"""Storing the dumps that a run's programs write to its folder."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import trio

from ddms_server.files.locks import exclusively
from ddms_server.files.redacted import RedactedProcesses
from ddms_server.files.runs import AT_EXIT, EXIT_METHOD, LeftDump, RunFolder
from ddms_server.local.liveness import is_alive
from ddms_server.model.errors import Busy, DdmsError, cause_of
from ddms_server.model.run_labels import (
    COUNT_LABEL,
    ENDING_LABEL,
    launchers_label,
    run_labels,
    unchecked_label,
)
from ddms_server.model.targets import PidTarget
from ddms_server.model.values import DumpOptions, Process
from ddms_server.runtimes.redacting import may_be_among
from ddms_server.service.dumps.written import WrittenFile
from ddms_server.service.processes.registry import Registry
from ddms_server.service.rules import out_of_memory
from ddms_server.service.rules.out_of_memory import OutOfMemoryDumps, after_oom
from ddms_server.service.runs.exit_facts import facts_of_exit
from ddms_server.service.runs.run import Run
from ddms_server.store.intake import Intake
from ddms_server.store.store import DumpOrigin

log = logging.getLogger(__name__)


class LeftDumps:
    def __init__(self, intake: Intake, registry: Registry, oom_dumps: OutOfMemoryDumps) -> None:
        self._intake = intake
        self._registry = registry
        self._oom_dumps = oom_dumps
        self._files: dict[Path, WrittenFile] = {}
        self._turn = trio.StrictFIFOLock()

    async def store(self, run: Run) -> None:
        """Each that is whole, and each whose writer has gone. One that fails stays for later."""
        async with self._turn:
            for left in run.folder.dumps():
                file = self._files.setdefault(left.path, WrittenFile(left.path, self._intake))
                if left.is_of_oom:
                    run.ran_out.add(left.pid)
                if file.may_be_stored and (run.has_ended(left.pid) or await file.is_whole()):
                    try:
                        # Against another daemon. The dump itself may be another user's file.
                        with exclusively(run.folder.record_path):
                            await self._store(run, left, file)
                    except Busy:
                        pass
                    except (DdmsError, OSError) as error:
                        log.warning("cannot store %s: %s", left.path, cause_of(error))

    async def _store(self, run: Run, left: LeftDump, file: WrittenFile) -> None:
        origin = self._origin(run, left)
        labels = origin.labels | run_labels(run.folder.path.name, run.record.name)
        labels |= launchers_label(run.folder.launchers_of(left.pid))
        labels |= unchecked_label(_vanished_from(run.folder))
        labels[COUNT_LABEL] = str(_least_dumps_of(run.folder))
        redacted = origin.redacted or self._must_redact(run, left)
        facts = await trio.to_thread.run_sync(facts_of_exit, left)
        dump = await file.store(replace(origin, labels=labels, redacted=redacted), facts=facts)
        file.postpone()  # in case it cannot be deleted
        # A dump that could be redacted only in part, or not at all, would fare no better next time.
        if file.is_all_in(dump) or (dump.redacted and dump.state == "partial"):
            left.path.unlink()
            left.memory_note.unlink(missing_ok=True)
            del self._files[left.path]
        run.folder.note_stored(dump.id)
        if left.is_of_oom and (entry := run.entries.get(left.pid)):
            self._oom_dumps.follow_up(entry, dump)

    def _must_redact(self, run: Run, left: LeftDump) -> bool:
        """Return whether a rule may cover it: ours, the last daemon's, or one that it ran under."""
        covered = self._intake.redacted_processes
        for folder in (run.folder.path, run.folder.data_dir):
            covered |= RedactedProcesses.read(folder)
        if entry := run.entries.get(left.pid):
            return may_be_among(entry.runtime, covered)
        if left.runtime == "python":  # which alone writes the very name that it is listed under
            return covered.may_include(left.name or "", left.pid)
        return covered.may_include(run.record.name if run.record.is_named else "", left.pid)

    def _origin(self, run: Run, left: LeftDump) -> DumpOrigin:
        if not (entry := run.entries.get(left.pid)):
            return self._origin_of_unlisted(run, left)
        if left.is_of_oom:
            return self._oom_dumps.origin(entry)
        return entry.runtime.origin(EXIT_METHOD, DumpOptions(reason=AT_EXIT))

    def _origin_of_unlisted(self, run: Run, left: LeftDump) -> DumpOrigin:
        """Return the origin of a dump whose program an earlier daemon listed, or none did."""
        origin = DumpOrigin(
            process=left.name or run.record.name,
            method=out_of_memory.METHOD if left.is_of_oom else EXIT_METHOD,
            reason=out_of_memory.REASON if left.is_of_oom else AT_EXIT,
            pid=left.pid,
            runtime=left.runtime,
            address=str(PidTarget(left.pid)),
        )
        how = _known_ending(run.folder, left)
        if listing := run.folder.listing_of(left.pid):
            return replace(
                origin,
                process=listing.name,
                process_id=listing.process_id,
                taken=datetime.fromtimestamp(left.path.lstat().st_mtime, UTC),
                labels={ENDING_LABEL: how} if how else {},
            )
        if not run.has_ended(left.pid):
            return origin
        # It was too quick to be listed, and the timeline should still say how it ended.
        how = how or _with_cause("it exited", left)
        process = Process(
            id=self._registry.new_id(),
            pid=left.pid,
            name=origin.process,
            runtime=left.runtime,
            vm=None,
            address=str(PidTarget(left.pid)),
        )
        self._registry.note_missed(process, how)
        return replace(origin, process_id=process.id)


def _known_ending(folder: RunFolder, left: LeftDump) -> str | None:
    """Return how a dump's program ended. Only the command's own status is known."""
    ending = folder.ending()
    if not ending or ending.pid != left.pid:
        return None
    return _with_cause(str(ending), left)


def _with_cause(how_it_ended: str, left: LeftDump) -> str:
    return after_oom(how_it_ended) if left.is_of_oom else how_it_ended


def _vanished_from(folder: RunFolder) -> list[tuple[int, str]]:
    """Return the last size and the name of each child that was stopped or killed while small."""
    sizes = folder.sizes_of_undumped()
    ended = (each for each in sizes if each.pid and not is_alive(each.pid))
    return [(sizes[each], each.name or each.runtime) for each in ended]


def _least_dumps_of(folder: RunFolder) -> int:
    """Return how many dumps the run has so far, counting those that are missing."""
    waiting = [left.pid for left in folder.dumps()]
    owing = [each.pid for each in folder.debtors() if each.pid and not each.has_execed]
    ended = [pid for pid in owing if not is_alive(pid)]
    return max(len(folder.stored_ids()) + len(waiting), len({*waiting, *ended}))
