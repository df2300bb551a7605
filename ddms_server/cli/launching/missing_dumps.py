"""The dumps at exit that a run should have left, and did not.

Each is listed in the store with no file. Else a gate on its name would judge an earlier run's.
"""

import socket
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ddms_server.cli.launching.command_line import Launch
from ddms_server.cli.launching.sightings import Sightings
from ddms_server.files.runs import AT_EXIT, EXIT_METHOD, Debtor, RunFolder
from ddms_server.local.liveness import is_alive
from ddms_server.model.run_labels import run_labels
from ddms_server.model.text import printable
from ddms_server.model.values import Dump

LONGEST_WAIT = 60.0  # for a program that is still writing its dump, such as Gradle's daemon
GRACE = 0.5  # for a worker that exits on finding its parent gone
POLL = 0.1

_SKIPPED_BY = (
    "A kill or Runtime.halt skips it, as does a program that PyInstaller has packed, "
    "whose environment was cleared, or whose user cannot read our agent"
)
_WAY_OUT = (
    "It was killed, perhaps for lack of memory, or it ended by Runtime.halt, or by os._exit while "
    "other threads ran, or it was too busy to write one before it was stopped. If it is a helper "
    "that you stop, send it SIGTERM and have it exit on that"
)
_STILL_RUNS = (
    "It outlives the run, and could not be dumped. End it within the run, as Gradle's "
    "--no-daemon does, or start it before"
)
_NO_AGENT = (
    "It ran without our agent, as when its environment is cleared. Pass on JAVA_TOOL_OPTIONS, "
    "NODE_OPTIONS, PYTHONPATH and each DDMS_AGENT_ variable, and give Python no -I, -E or -S"
)


class MissingDump(NamedTuple):
    """`process` is None where it has no name but the run's."""

    reason: str
    process: str | None = None
    pid: int | None = None
    fails_run: bool = True


class Expectations(NamedTuple):
    """What a run's folder tells once the command has ended. Storing its dumps removes that folder.

    `owing` are the programs that were to write a dump: those that have ended, and the large
    `survivors`. Those that are `agentless` never could, and `failures` say why others could not.
    A command that is a Python with no agent `is_unseen`.
    """

    run_id: str
    run_name: str
    root_pid: int
    owing: list[Debtor]
    survivors: Sequence[Debtor]
    agentless: list[Debtor]
    failures: list[str]
    is_unseen: bool

    def unmet_by(self, dumps: list[Dump], *, has_leftovers: bool) -> list[MissingDump]:
        """Return what the run's stored dumps lack. `has_leftovers` if others were not stored."""
        causes = [*self.failures, *["what was written is not in the store"] * has_leftovers]
        silent = [each for each in self.owing if not _has_paid(each, dumps)]
        missing = [MissingDump(cause) for cause in causes]
        missing += [self._of_program(each, is_explained=bool(causes)) for each in silent]
        if not dumps:
            none = MissingDump(f"no Python, JVM or Node in the command wrote one. {_SKIPPED_BY}")
            return [each._replace(fails_run=True) for each in missing] or [none]
        if self.is_unseen and all(dump.process != self.run_name for dump in dumps):
            missing.append(MissingDump(f"{self.run_name} ran without our agent, as under -I or -S"))
        return missing

    def _of_program(self, program: Debtor, *, is_explained: bool) -> MissingDump:
        """Any but the command itself may have been killed on purpose, so it fails only a gate."""
        reason = program.name or "a JVM"
        reason += f", pid {program.pid}, left none" if program.pid else " left none"
        if not is_explained:
            reason += f". {self._likely_cause(program)}"
        return MissingDump(reason, program.name, program.pid, program.pid == self.root_pid)

    def _likely_cause(self, program: Debtor) -> str:
        if program in self.agentless:
            return _NO_AGENT
        return _STILL_RUNS if program in self.survivors else _WAY_OUT


def _has_paid(program: Debtor, dumps: list[Dump]) -> bool:
    """Return whether one of the dumps is the program's. With no pid, any of its runtime may be."""
    if program.pid is None:
        return any(dump.runtime == program.runtime for dump in dumps)
    return any(dump.pid == program.pid for dump in dumps)


def wait_for_writers(folder: RunFolder) -> None:
    """Wait for the programs that began their dumps as the command ended."""
    deadline = time.monotonic() + GRACE
    while _has_living(folder.inner_programs()) and time.monotonic() < deadline:
        time.sleep(POLL)
    deadline = time.monotonic() + LONGEST_WAIT
    while any(map(is_alive, folder.writers_at_exit())) and time.monotonic() < deadline:
        time.sleep(POLL)


def _has_living(programs: list[Debtor]) -> bool:
    return any(each.pid and is_alive(each.pid) for each in programs)


def expectations(
    folder: RunFolder,
    launch: Launch,
    root_pid: int,
    gaps: list[str],
    seen: Sightings,
    survivors: Sequence[Debtor] = (),
) -> Expectations:
    """Read them from the folder. `gaps` are the reasons for which a runtime got no agent."""
    debtors, record = folder.debtors(), folder.record()
    is_unseen = launch.is_python and all(each.pid != root_pid for each in debtors)
    large = [each for each in folder.inner_programs() if each in seen.large]
    agentless = seen.census.agentless
    for each in (*large, *folder.drafters(), *agentless):
        if all(each.pid != other.pid or other.has_execed for other in debtors):
            debtors.append(each)
    written = [f"a program failed to write its dump: {failure}" for failure in folder.failures()]
    return Expectations(
        run_id=folder.path.name,
        run_name=record.name if record else launch.name,
        root_pid=root_pid,
        owing=list(dict.fromkeys([*_ended(debtors), *survivors])),
        survivors=survivors,
        agentless=agentless,
        failures=gaps + written,
        is_unseen=is_unseen,
    )


def _ended(debtors: list[Debtor]) -> list[Debtor]:
    """Return those that have ended as themselves. A JVM with no pid is taken to have."""
    # A newer JVM follows a note that lacks its pid with one that has it.
    if any(each.runtime == "jvm" and each.pid for each in debtors):
        debtors = [each for each in debtors if each.pid]
    return [
        each for each in debtors if not each.has_execed and not (each.pid and is_alive(each.pid))
    ]


def record(data_dir: Path, run: Expectations, missing: list[MissingDump]) -> None:
    """List the missing dumps in the store. Raises `StorageFailed`."""
    if not missing:
        return
    from ddms_server.store.store import DumpOrigin, Store
    from protocol.hprof import Framing

    with closing(Store(data_dir)) as store:
        for each in missing:
            origin = DumpOrigin(
                process=each.process or run.run_name,
                method=EXIT_METHOD,
                reason=AT_EXIT,
                pid=each.pid,
                host=printable(socket.gethostname()),
                labels=run_labels(run.run_id, run.run_name),
            )
            store.finish(store.begin(origin, None, None, 0), Framing(), each.reason)
