"""A process's whole memory and each of its parts through its life, for a chart."""

from typing import Any, Self

from ddms_server.model.memory_account import MemoryPart
from ddms_server.service.history.outline import HeapSample, Outline
from ddms_server.service.history.recent_parts import RecentParts

PROCESS = "process"  # the name of the total, beside those of the parts
MOST_SLICES = 60  # fewer than the heap has, since there are some eight lines for each process


class PartsOutline:
    """A thinned history of a process's total memory and of each part.

    In its samples, `size` is the bytes held, and `allocated` those that are in use.
    """

    def __init__(self) -> None:
        self._outlines: dict[str, Outline] = {}
        self._latest = 0
        self.recent = RecentParts()

    def add(self, time: int, process_bytes: int, parts: list[MemoryPart]) -> None:
        self._latest = max(time, self._latest)  # the clock may have stepped back
        self.recent.add(self._latest, {part.name: part.bytes for part in parts})
        unused = sum(part.unused_bytes or 0 for part in parts)
        for part in (MemoryPart(PROCESS, process_bytes, unused_bytes=unused), *parts):
            if part.name not in self._outlines:
                self._outlines[part.name] = Outline(most=MOST_SLICES)
            in_use = part.bytes - (part.unused_bytes or 0)
            self._outlines[part.name].add(HeapSample(self._latest, part.bytes, in_use))

    def samples(self) -> dict[str, list[HeapSample]]:
        return {name: outline.samples() for name, outline in self._outlines.items()}

    def to_json(self) -> dict[str, Any]:
        return {name: outline.to_json() for name, outline in self._outlines.items()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        parts = cls()
        for name, stored in dict(data).items():
            parts._outlines[name] = Outline.from_json(stored, most=MOST_SLICES)
        return parts
