"""The processes of a run, as `ddms run` finds them in /proc."""

import os
from contextlib import suppress

from ddms_server.files import runs
from ddms_server.local.lineage import all_pids, lineage_of
from ddms_server.system import proc


class Family:
    """The `members` are an ancestor and the living processes below it."""

    def __init__(self, folder: runs.RunFolder, ancestor: int) -> None:
        self.members = {ancestor}
        self._folder = folder
        self._seen = {ancestor}

    def update(self) -> list[int]:
        """Return the new members, found by their parent or, if orphaned, by their environment.

        Raises `OSError` off Linux.
        """
        pids, new = set(all_pids()), []
        self.members &= pids
        for pid in sorted(pids - self._seen):
            lineage = lineage_of(pid)
            if lineage and (lineage.parent in self.members or self._is_marked_ours(pid)):
                self.members.add(pid)
                new.append(pid)
        self._seen = pids
        return new

    def is_of_inner_run(self, pid: int) -> bool:
        """Return whether a member was started by another `ddms run`, within this one."""
        return runs.VARIABLE in _environment_of(pid) and not self._is_marked_ours(pid)

    def _is_marked_ours(self, pid: int) -> bool:
        return self._folder.is_named_in(_environment_of(pid))


def read_proc(pid: int, name: str) -> bytes:
    """Return one of a process's files in /proc, or nothing if it cannot be read."""
    with suppress(OSError):
        return (proc.folder() / str(pid) / name).read_bytes()
    return b""


def _environment_of(pid: int) -> dict[str, str]:
    return proc.variables_in(os.fsdecode(read_proc(pid, "environ")))
