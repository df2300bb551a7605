"""Which dumps a retention setting lets go. Nothing here deletes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from ddms_server.model.values import Dump


@dataclass(frozen=True, kw_only=True)
class Retention:
    max_bytes: int | None = None
    max_count: int | None = None
    max_age: float | None = None


class Sweep:
    """Offers dumps to delete, oldest first, for as long as a limit is passed."""

    def __init__(self, dumps: list[Dump], limits: Retention, now: datetime) -> None:
        self._dumps = [dump for dump in dumps if dump.state != "receiving"]
        self._limits = limits
        self._now = now
        self._count = sum(dump.path is not None for dump in self._dumps)
        self._bytes = sum(dump.file_bytes for dump in self._dumps)

    @property
    def is_over(self) -> bool:
        most_bytes, most_dumps = self._limits.max_bytes, self._limits.max_count
        return self._bytes > (most_bytes or self._bytes) or self._count > (
            most_dumps or self._count
        )

    def __iter__(self) -> Iterator[Dump]:
        kept, max_age = self._first_and_newest(), self._limits.max_age
        for dump in self._dumps:
            is_old = max_age is not None and (self._now - dump.time).total_seconds() > max_age
            if dump.id not in kept and (is_old or (self.is_over and dump.path)):
                yield dump

    def has_gone(self, dump: Dump) -> None:
        self._count -= dump.path is not None
        self._bytes -= dump.file_bytes

    def _first_and_newest(self) -> set[str]:
        """By name, since a program that restarts is still the one being studied."""
        by_process = defaultdict[tuple[str, str | None], list[Dump]](list)
        for dump in self._dumps:
            if dump.path:
                by_process[dump.process, dump.device].append(dump)
        kept = set()
        for dumps in by_process.values():
            best = [dump for dump in dumps if dump.state == "complete"] or dumps
            kept |= {best[0].id, best[-1].id, dumps[-1].id}
        return kept
