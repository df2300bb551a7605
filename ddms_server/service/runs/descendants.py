"""Listing the programs that a run starts. A Python dials in; to the rest the daemon must go.

It finds them in /proc, so a JVM needs no code of ours, and Node's agent need not know of a daemon.
"""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

import trio

from ddms_server.files import runs
from ddms_server.local.lineage import lineage_of, seconds_since_boot
from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import is_helper, recognise_quickly
from ddms_server.model.errors import DdmsError
from ddms_server.service.connectors.local import LocalConnector
from ddms_server.service.processes.registry import Entry, Registry
from ddms_server.service.rules.out_of_memory import OutOfMemoryDumps, after_oom
from ddms_server.service.rules.watching import Rules
from ddms_server.service.runs.run import Run

SHORT_LIVED = 1.0
AGENT_DIALS_WITHIN = 4.0  # of its own start, or of the daemon's
LONGEST_PAUSE = 5.0  # between looks at a shell, which may yet exec a JVM
ENDING_TIMEOUT = 1.0
POLL = 0.02
MOST_REMEMBERED = 1000

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Descendant:
    run: Run
    pid: int
    started: float
    is_root: bool
    next_look: float
    following: trio.CancelScope | None = None


class Descendants:
    """A process belongs to a run by its parent, or by its environment if it has been orphaned."""

    def __init__(
        self,
        registry: Registry,
        connector: LocalConnector,
        oom_dumps: OutOfMemoryDumps,
        rules: Rules,
        nursery: trio.Nursery,
    ) -> None:
        self._registry = registry
        self._connector = connector
        self._oom_dumps = oom_dumps
        self._rules = rules
        self._nursery = nursery
        self._members: dict[int, _Descendant] = {}
        self._seen: set[int] = set()
        self._began = trio.current_time()

    def add_launcher(self, run: Run) -> None:
        record = run.record
        member = self._add(run, record.launcher, record.launched or 0, not record.is_supervised)
        if record.is_supervised:  # it is ours, and no program of the user's
            member.next_look = float("inf")
        self._seen.add(record.launcher)

    def update(self, pids: set[int], by_token: dict[str, Run]) -> None:
        """`pids` must have been listed before the runs were, so that none precedes its run."""
        for pid in self._members.keys() - pids:
            if not lineage_of(pid):
                self._members.pop(pid).run.note_end_of(pid)
        new = {pid: lineage for pid in pids - self._seen if (lineage := lineage_of(pid))}
        self._seen = pids | self._members.keys()
        for pid in sorted(new, key=lambda each: (new[each].started, each)):  # parents first
            lineage = new[pid]
            parent = self._members.get(lineage.parent)
            is_ours = os.getpid() in (pid, lineage.parent)
            if not is_ours and (run := _run_named_by(pid, by_token) or (parent and parent.run)):
                is_root = run.record.is_supervised and lineage.parent == run.record.launcher
                self._add(run, pid, lineage.started, is_root)
        if self._members:
            self._look_at_members()

    def _look_at_members(self) -> None:
        agents = {e.process.pid: e for e in self._registry.entries() if e.runtime.has_own_agent}
        for member in self._members.values():
            if agent := agents.get(member.pid):
                self._leave_to_agent(member, agent)
            elif not member.following and seconds_since_boot() >= member.next_look:
                self._look_at(member)

    def _add(self, run: Run, pid: int, started: float, is_root: bool) -> _Descendant:
        if earlier := self._members.get(pid):  # a run within a run
            earlier.run.living.discard(pid)
        run.living.add(pid)
        first_look = started if is_root else started + SHORT_LIVED
        member = self._members[pid] = _Descendant(run, pid, started, is_root, first_look)
        return member

    def _leave_to_agent(self, member: _Descendant, agent: Entry) -> None:
        member.next_look = seconds_since_boot() + AGENT_DIALS_WITHIN
        if member.following:
            member.following.cancel()
            member.following = None
        if member.run.entries.get(member.pid) is not agent:
            self._adopt(member, agent)

    def _look_at(self, member: _Descendant) -> None:
        age = (now := seconds_since_boot()) - member.started
        member.next_look = now + min(age / 4, LONGEST_PAUSE)
        with suppress(DdmsError), LocalProcess(member.pid) as process:
            lineage = lineage_of(member.pid)
            if not lineage or lineage.started != member.started:
                return
            if not (program := recognise_quickly(process)):
                return
            if program.kind == "python":  # such as one under -I, or with its environment cleared
                may_dial = min(age, trio.current_time() - self._began) < AGENT_DIALS_WITHIN
                if may_dial or is_helper(process) or lineage.is_only_forked:
                    return
            member.following = trio.CancelScope()
            self._nursery.start_soon(self._follow, member, member.following)

    async def _follow(self, member: _Descendant, scope: trio.CancelScope) -> None:
        naming = partial(member.run.record.name_of, is_root=member.is_root)
        try:
            with scope:
                async with self._connector.following(member.pid, naming, member.is_root) as runtime:
                    self._adopt(member, entry := self._registry.entry_of(runtime))
                    if runtime.is_cheap_to_sample or self._rules.would_cover(entry):
                        runtime.is_connected = True
                    self._registry.announce(runtime)
                    self._oom_dumps.expect(entry)
                    with entry.lifetime():
                        await trio.sleep_forever()
        except DdmsError as error:
            if lineage_of(member.pid):
                log.warning("pid %d of `ddms run` cannot be listed: %s", member.pid, error)
        except Exception:  # a fault of ours must cost one process, not the daemon
            log.exception("internal error in listing pid %d", member.pid)

    def _adopt(self, member: _Descendant, entry: Entry) -> None:
        entries = member.run.entries
        entries[member.pid] = entry
        member.run.note_listing_of(member.pid, entry.process)
        entry.before_removal.append(partial(_how_it_ended, member))
        if len(entries) > len(member.run.living) + MOST_REMEMBERED:
            del entries[next(pid for pid in entries if pid not in member.run.living)]


async def _how_it_ended(member: _Descendant, reason: str) -> str:
    run = member.run
    if member.is_root and run.record.is_supervised:
        await trio.sleep(5 * POLL)  # its connection closes just before it ends
        with trio.move_on_after(ENDING_TIMEOUT):
            while not lineage_of(member.pid) and not run.folder.ending():
                await trio.sleep(POLL)
        reason = str(run.folder.ending() or reason)
    return after_oom(reason) if run.has_run_out(member.pid) else reason


def _run_named_by(pid: int, by_token: dict[str, Run]) -> Run | None:
    """Return the run that a process's environment shows it to belong to."""
    with suppress(DdmsError), LocalProcess(pid) as process:
        environment = process.environment()
        run = by_token.get(PurePosixPath(environment.get(runs.VARIABLE, "")).name)
        return run if run and run.folder.is_named_in(environment) else None
    return None
