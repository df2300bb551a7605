"""A pprof heap profile, answered like a heap: functions for classes, call stacks for paths."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ddms_server.heap.jit import Array
from ddms_server.heap.results import (
    Analysis,
    Branch,
    ClassRow,
    Held,
    Histogram,
    RetainedRow,
    Sized,
    Step,
)
from ddms_server.model.errors import BadDump, NotFound
from ddms_server.model.text import format_size
from protocol import ProtocolError
from protocol.pprof import Frame, Profile, Sample

LARGEST = 1 << 30
MOST_STACKS = 20
MOST_CALLERS = 5
DEEPEST = 40
SMALLEST_BRANCH = 0.002  # of the live bytes


class ProfileDump:
    """The difference of two profiles has negative sizes too, so lists are ordered by magnitude."""

    def __init__(self, path: Path, data: Array) -> None:
        try:
            if len(data) > LARGEST:
                raise ProtocolError("a profile may be 1 GiB at most")
            profile = Profile.decode(data.tobytes())
        except ProtocolError as error:
            raise BadDump(f"{path}: {error}") from None
        self._held, self._is_partial = profile.held(), bool(profile.losses)
        self._positive = [sample for sample in self._held if sample.live_bytes >= 0]

    def histogram(self) -> Histogram:
        counts, sizes, heaps = Counter[str](), Counter[str](), Counter[str]()
        for sample in self._held:
            counts[sample.frames[0].function] += sample.live_allocations
            sizes[sample.frames[0].function] += sample.live_bytes
            heaps[sample.heap] += sample.live_bytes
        rows = [ClassRow(name, counts[name], size) for name, size in _by_magnitude(sizes)]
        histogram = Histogram.of_rows("native", rows, counts.total())
        return replace(
            histogram,
            partial=self._is_partial,
            heaps=dict(heaps) if len(heaps) > 1 else {},
            notes=self._notes(),
        )

    def analyze(self, *, tree: bool = False) -> Analysis:
        histogram, below = self.histogram(), Counter[str]()
        for sample in self._held:
            below.update(dict.fromkeys((f.function for f in sample.frames), sample.live_bytes))
        own = {row.name: row for row in histogram.classes}
        rows = [
            RetainedRow(**vars(own.get(name, ClassRow(name, 0, 0))), retained_bytes=size)
            for name, size in _by_magnitude(below)
        ]
        stacks = [_as_held(sample) for sample in self._held[:MOST_STACKS]]
        least = _size(self._positive) * SMALLEST_BRANCH
        return Analysis(
            **vars(replace(histogram, classes=rows)),
            reachable_bytes=histogram.total_bytes,
            native_bytes=0,
            biggest=[Sized(each.id, each.class_, each.retained_bytes) for each in stacks],
            suspects=stacks,
            leaks=[],
            duplicates=[],
            bitmaps=[],
            tree=_branch("all", self._positive, 0, least) if tree else None,
        )

    def why(self, what: str | int) -> list[Held]:
        """The largest stacks that pass through a function or an address."""
        found = [
            sample
            for sample in self._held
            if any(_is_called(frame, what) for frame in sample.frames)
        ]
        if not found:
            raise NotFound(
                f"no stack that holds memory has a function {what}; `ddms analyze` shows them"
            )
        return [_as_held(sample) for sample in found[:MOST_CALLERS]]

    def _notes(self) -> list[str]:
        gained = _size(self._positive)
        if not (lost := gained - _size(self._held)):
            return []
        return [
            f"This profile is a difference: some stacks gained {format_size(gained)}, and others "
            f"lost {format_size(lost)}. Totals are net, and the call tree shows only the gains."
        ]


def _by_magnitude(sizes: Counter[str]) -> list[tuple[str, int]]:
    return sorted(sizes.items(), key=lambda item: -abs(item[1]))


def _is_called(frame: Frame, what: str | int) -> bool:
    name = frame.function.partition("(")[0]
    return what in (frame.function, name, frame.address) or name.endswith((f"::{what}", f".{what}"))


def _as_held(sample: Sample) -> Held:
    path = [Step(f.place, f.function, hex(f.address), 1) for f in reversed(sample.frames)]
    return Held(
        path[-1].id, path[-1].class_, sample.live_bytes, sample.live_allocations, 0, path, []
    )


def _branch(name: str, samples: list[Sample], depth: int, least: float) -> Branch:
    callees = defaultdict[str, list[Sample]](list)
    for sample in samples:
        if depth < min(len(sample.frames), DEEPEST):
            callees[sample.frames[-1 - depth].function].append(sample)
    children = [
        _branch(callee, part, depth + 1, least)
        for callee, part in sorted(callees.items(), key=lambda item: -_size(item[1]))
        if _size(part) >= least
    ]
    return Branch("0x0", name, _size(samples), "", 1, children)


def _size(samples: Iterable[Sample]) -> int:
    return sum(sample.live_bytes for sample in samples)
