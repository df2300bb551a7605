"""What `ddms run --dump-at-exit` learns by looking at the command's processes from outside."""

import os
from contextlib import suppress
from pathlib import Path

from ddms_server.agent.launching import debts
from ddms_server.cli.launching.family import Family, read_proc
from ddms_server.files.runs import Debtor, RunFolder
from ddms_server.local.lineage import lineage_of
from ddms_server.local.liveness import private_bytes
from ddms_server.model.command_lines import Kind, name_in

# A JVM that only greets has about 20 MiB.
LARGE_BYTES = {**debts.LARGE_BYTES, "jvm": 48 << 20}


class Census:
    """Finds which programs started which, and the large ones that have no agent. Linux only."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._family = Family(folder, os.getpid())
        self._with_agent: set[tuple[Kind, int | None]] = set()
        self._large: dict[int, Debtor] = {}

    @property
    def agentless(self) -> list[Debtor]:
        """The programs that were seen to be large, and never said that they would write a dump."""
        self._read_notes()
        large = self._large.values()
        return [each for each in large if (each.runtime, each.pid) not in self._with_agent]

    def is_member(self, pid: int) -> bool:
        """Return whether a living process is known to be of the run."""
        self.look()
        return pid in self._family.members

    def look(self) -> None:
        with suppress(OSError):  # there is no /proc
            self._read_notes()
            self._family.update()
            for pid in self._family.members - self._large.keys() - {os.getpid()}:
                if (program := _large_program(pid)) and not self._family.is_of_inner_run(pid):
                    self._large[pid] = program

    def _read_notes(self) -> None:
        noted = [*self._folder.debtors(), *self._folder.inner_programs()]
        started = [each for each in noted if each.inherited_bytes is None]
        new = {(each.runtime, each.pid) for each in started} - self._with_agent
        self._with_agent |= new
        for _, pid in new:
            if pid and (launchers := _ancestors_within_run(pid)):
                with suppress(OSError):
                    self._folder.note_launchers(pid, launchers)


def _ancestors_within_run(pid: int) -> list[int]:
    """Return the pids between a process and this one, nearest first; or none for an orphan."""
    ancestors: list[int] = []
    while lineage := lineage_of(pid):
        if (pid := lineage.parent) == os.getpid():
            return ancestors
        ancestors.append(pid)
    return []


def _large_program(pid: int) -> Debtor | None:
    """Return the process if it is a large JVM, Node or Python. A fork's size is its parent's."""
    size, lineage = private_bytes(pid), lineage_of(pid)
    if size < min(LARGE_BYTES.values()) or not lineage or lineage.is_only_forked:
        return None
    if not (runtime := _runtime_of(pid)) or size < LARGE_BYTES[runtime]:
        return None
    name = name_in(os.fsdecode(read_proc(pid, "cmdline")).split("\0"), runtime)
    if runtime == "jvm" and not name:  # as for `java -version`
        return None
    return Debtor(runtime, pid, name or runtime, has_execed=False)


def _runtime_of(pid: int) -> Kind | None:
    """Return what runs in it. `recognise_quickly` takes longer to import than some programs run."""
    with suppress(OSError):
        executable = Path(f"/proc/{pid}/exe").readlink().name
        if executable.startswith("python"):
            return "python"
        if executable in ("node", "nodejs"):
            return "node"
    return "jvm" if b"/libjvm.so" in read_proc(pid, "maps") else None
