"""A pprof heap profile, whose histogram has functions for classes: each stack's own one."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ddms_server.callstacks.folding import Stack
from ddms_server.callstacks.names import signature
from ddms_server.callstacks.words import peak_words
from ddms_server.heap.arrays import Array
from ddms_server.heap.results import ClassRow, Histogram
from ddms_server.model.errors import BadDump
from ddms_server.model.text import format_size
from protocol import ProtocolError
from protocol.pprof import Profile, Sample

LARGEST = 1 << 30


class ProfileDump:
    """The difference of two profiles has negative sizes too, so lists are ordered by magnitude.

    `frames` and `allocated` cover the stacks that hold nothing too. The latter has all the bytes
    that each has ever allocated, by a hash of its addresses.
    """

    def __init__(self, path: Path, data: Array) -> None:
        try:
            if len(data) > LARGEST:
                raise ProtocolError("a profile may be 1 GiB at most")
            profile = Profile.decode(data.tobytes())
        except ProtocolError as error:
            raise BadDump(f"{path}: {error}") from None
        self.held, self._profile = profile.held(), replace(profile, samples=[])
        self.taken_ns = profile.time_ns and profile.time_ns + profile.duration_ns  # 0 if unknown
        self.positive = [sample for sample in self.held if sample.live_bytes >= 0]
        self.interval = profile.interval
        self.frames = {frame for sample in profile.samples for frame in sample.frames}
        self.allocated = _allocated_by_stack(profile)

    def histogram(self) -> Histogram:
        counts, sizes, heaps = Counter[str](), Counter[str](), Counter[str]()
        for sample in self.held:
            function = signature(Stack(sample.frames).own.function)
            counts[function] += sample.live_allocations
            sizes[function] += sample.live_bytes
            heaps[sample.heap] += sample.live_bytes
        rows = [ClassRow(name, counts[name], size) for name, size in by_magnitude(sizes)]
        histogram = Histogram.of_rows("native", rows, counts.total())
        return replace(
            histogram,
            is_profile=True,
            partial=bool(self._profile.losses),
            heaps=dict(heaps) if len(heaps) > 1 else {},
            notes=list(self._notes()),
            peak_bytes=self._profile.peak.bytes if self._profile.peak else None,
        )

    def _notes(self) -> Iterator[str]:
        gained = live_bytes(self.positive)
        if lost := gained - live_bytes(self.held):
            yield (
                f"This profile is a difference: some stacks gained {format_size(gained)}, and "
                f"others lost {format_size(lost)}. Totals are net, and the call tree shows only "
                "the gains."
            )
        if self._profile.interval > 1:
            each = format_size(self._profile.interval)
            yield f"These sizes and counts are estimates, from a sample each {each}."
        if peak := self._profile.peak:
            whose = (
                "These are the stacks at the peak, which"
                if self._profile.is_at_peak
                else "The peak"
            )
            yield f"{whose} was {peak_words(peak)}."
        for loss in self._profile.losses:
            yield f"The profile is incomplete: {loss}."


def _allocated_by_stack(profile: Profile) -> Counter[int]:
    # `pprof -proto` drops the counters of gperftools, which is exact and states no time, if
    # nothing has been freed.
    has_counters = any(sample.allocated_bytes for sample in profile.samples)
    has_freed_nothing = not has_counters and profile.interval == 1 and not profile.time_ns
    allocated = Counter[int]()
    for sample in profile.samples:
        stack = hash(tuple(frame.address for frame in sample.frames))
        allocated[stack] += sample.live_bytes if has_freed_nothing else sample.allocated_bytes
    return +allocated


def by_magnitude(sizes: Counter[str]) -> list[tuple[str, int]]:
    return sorted(sizes.items(), key=lambda item: -abs(item[1]))


def live_bytes(samples: Iterable[Sample]) -> int:
    return sum(sample.live_bytes for sample in samples)
