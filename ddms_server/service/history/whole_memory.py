"""A process's whole memory for a chart: its parts at common times, and what would kill it."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Self

from ddms_server.model.memory_account import HEAP, OTHER, UNSORTED
from ddms_server.model.serial import Serializable
from ddms_server.model.values import HeapFigures
from ddms_server.service.history.outline import HeapSample
from ddms_server.service.history.parts_outline import PROCESS, PartsOutline

_PLACES = {HEAP: -1, OTHER: 1, UNSORTED: 2}  # in the stack; the other parts lie between these


@dataclass(frozen=True, kw_only=True)
class MemoryReading(Serializable):
    """A process's parts at one time, and the `limit` at which the system would kill it.

    That is its cgroup's, unless it `is_machine_limit`. Of a cgroup's, `others_bytes` is in use
    by more than this process.
    """

    time: int
    parts: dict[str, int]
    limit: int | None
    is_machine_limit: bool
    others_bytes: int

    @classmethod
    def of(cls, figures: HeapFigures, time: int) -> Self:
        parts = {part.name: part.bytes for part in figures.parts or []}
        limit, in_cgroup = figures.process_limit_bytes, figures.cgroup_bytes
        return cls(
            time=time,
            parts=parts,
            limit=limit,
            is_machine_limit=in_cgroup is None and limit != figures.max_bytes,
            others_bytes=max((in_cgroup or 0) - sum(parts.values()), 0),
        )


def stacked(outline: PartsOutline, last: MemoryReading | None) -> dict[str, Any] | None:
    """Return the parts' `names`, lowest first, and `rows` of a time and each part's bytes.

    Each row adds up to a total that was measured. With no parts it returns None.
    """
    by_part = outline.samples()
    if not (totals := by_part.pop(PROCESS, [])):
        return None
    by_part.pop(UNSORTED, None)  # it comes and goes, so it is found as what the others leave
    readings = {total.time: _shared_out(total, by_part) for total in totals}
    readings |= outline.recent.by_time()
    if last:
        readings[last.time] = last.parts
    used = {name for parts in readings.values() for name, held in parts.items() if held}
    names = sorted(used, key=lambda name: (_PLACES.get(name, 0), name))
    rows = [[time, *(readings[time].get(name, 0) for name in names)] for time in sorted(readings)]
    return {"names": names, "rows": rows, "last": last and last.to_json()}


def _shared_out(total: HeapSample, by_part: dict[str, list[HeapSample]]) -> dict[str, int]:
    """Return each part's share of a total. An outline may have kept other moments of a part."""
    parts = {name: _size_at(total.time, samples) for name, samples in by_part.items()}
    known = sum(parts.values())
    if known > total.size:
        parts = {name: held * total.size // known for name, held in parts.items()}
    return parts | {UNSORTED: max(total.size - known, 0)}


def _size_at(time: int, samples: list[HeapSample]) -> int:
    """Return the size in the sample that is nearest to a time."""
    after = bisect_left(samples, time, key=lambda sample: sample.time)
    neighbours = samples[max(after - 1, 0) : after + 1]
    return min(neighbours, key=lambda sample: abs(sample.time - time)).size if neighbours else 0
