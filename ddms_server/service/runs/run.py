"""One `ddms run`, as the daemon knows it."""

from contextlib import suppress
from dataclasses import dataclass, field

from ddms_server.files.runs import Listing, RunFolder, RunRecord
from ddms_server.local import lineage
from ddms_server.model.errors import StorageFailed
from ddms_server.model.values import Process
from ddms_server.service.processes.registry import Entry


@dataclass(eq=False)
class Run:
    folder: RunFolder
    record: RunRecord
    pid_space: str | None  # the daemon's
    living: set[int] = field(default_factory=set)  # the pids of its launcher and descendants
    entries: dict[int, Entry] = field(default_factory=dict)  # by pid, also of some that have ended
    ran_out: set[int] = field(default_factory=set)  # the pids that met an OutOfMemoryError

    @property
    def has_our_pids(self) -> bool:
        return self.pid_space is not None and self.record.pid_space == self.pid_space

    @property
    def is_followed(self) -> bool:
        return self.has_our_pids and self.record.lists_programs

    def note_listing_of(self, pid: int, process: Process) -> None:
        """Leave word of a program's id, for whoever stores its last dump once we have gone."""
        if self.record.is_supervised:  # any other run leaves no dumps
            with suppress(StorageFailed):
                self.folder.note_listing(pid, Listing(process_id=process.id, name=process.name))

    def note_end_of(self, pid: int) -> None:
        self.living.discard(pid)
        if pid in self.entries:
            self.folder.forget_listing(pid)

    def has_launcher_ended(self) -> bool:
        return lineage.has_launcher_ended(self.folder, self.record, self.pid_space)

    def has_ended(self, pid: int) -> bool:
        if self.has_our_pids:
            return not lineage.lineage_of(pid)
        return self.has_launcher_ended()

    def has_run_out(self, pid: int) -> bool:
        left = (dump for dump in self.folder.dumps() if dump.is_of_oom)
        return pid in self.ran_out or any(dump.pid == pid for dump in left)
