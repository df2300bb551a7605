"""What a dump says about the process that it was taken from."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from ddms_server.model.class_checksums import unpacked
from ddms_server.model.memory_account import MemoryAccount
from ddms_server.model.serial import LARGEST_NUMBER, Serializable, fits

VERSION = 1  # a key may be added without raising it


@dataclass(frozen=True)
class ProcessFacts(Serializable):
    """When a dump was taken, of which process, and all of that process's memory.

    `started` is in seconds since its machine booted, and tells two processes with one `pid` apart.
    `account` is of the state that the dump shows, so it follows the dump's collection, if there was
    one. `uncollected` is from before that collection. Whatever is unknown is None.

    `start_time` is its start by the clock, `folder` its working folder, and `file_space` a name for
    the files that it sees. They help to find its code, and to tell whether that has changed.
    So do a JVM's `class_folders`, which have the packed checksums of the files in each, by path.

    `runtime` is given only in a dump that was exported to another runtime's format.
    """

    taken: datetime
    pid: int | None = None
    started: float | None = None
    account: MemoryAccount | None = None
    uncollected: MemoryAccount | None = None
    runtime: str | None = None
    start_time: datetime | None = None
    folder: str | None = None
    file_space: str | None = None
    class_folders: dict[str, str] | None = field(default=None, metadata={"rare": True})

    def to_text(self) -> str:
        """Return the text that a dump stores."""
        return json.dumps({"version": VERSION, **self.to_json()})

    @classmethod
    def from_text(cls, text: str | None) -> Self | None:
        """Return the facts that a dump stores, or None if they are damaged or too new."""
        try:
            stored = json.loads(text or "")
            facts = cls.from_json(stored)
            return facts if stored["version"] == VERSION and facts._is_sound() else None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None

    def redacted(self) -> Self:
        """Return the facts without those that may tell of a user, a customer or a machine."""
        return replace(self, folder=None, file_space=None, class_folders=None)

    @property
    def leanest_account(self) -> MemoryAccount | None:
        """The smaller of the two accounts, which includes less of the memory used for dumping."""
        accounts = filter(None, [self.account, self.uncollected])
        return min(accounts, key=lambda each: each.process_bytes, default=None)

    def class_checksums(self) -> dict[str, set[int]]:
        """Return the CRC-32s of the class files in each of the `class_folders`."""
        return {path: unpacked(text) for path, text in (self.class_folders or {}).items()}

    def is_of_another_process(self, other: "ProcessFacts") -> bool:
        """Return whether the two are known to be of different processes."""
        pairs = [(self.pid, other.pid), (self.started, other.started)]
        return any(None not in pair and pair[0] != pair[1] for pair in pairs)

    def _is_sound(self) -> bool:
        accounts = filter(None, [self.account, self.uncollected])
        texts = (self.runtime, self.folder, self.file_space)
        are_texts = all(isinstance(each, str | None) for each in texts)
        has_types = are_texts and fits(int | None, self.pid) and fits(float | None, self.started)
        has_zones = all(each.tzinfo for each in (self.taken, self.start_time or self.taken))
        has_checksums = all(self.class_checksums().values())
        return has_types and has_zones and has_checksums and all(map(_has_sound_figures, accounts))


def _has_sound_figures(account: MemoryAccount) -> bool:
    sizes = [account.process_bytes, account.limit_bytes or 0]
    for part in account.parts:
        sizes += [part.bytes, part.unused_bytes or 0]
    are_sizes = all(type(size) is int and size >= 0 for size in sizes)
    are_names = all(type(part.name) is str for part in account.parts)
    return are_sizes and are_names and sum(sizes) <= LARGEST_NUMBER
