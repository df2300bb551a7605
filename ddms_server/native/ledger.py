"""Who holds what: the live blocks of one program, and their totals by heap and call stack.

The peak's stacks need no copy of the totals. Each new peak only gets the next number. When a tally
first changes after a peak, it notes the figures that it had, and that number. So a tally with the
latest number has noted what it held at the peak, and any other still holds the same.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ddms_server.native.symbols.naming import Stack, placeholder
from protocol.pprof import Peak

MOST_PARKED = 100_000
MOST_HEAPS = 256
MOST_STACKS = 1_000_000
LARGEST_BLOCK = 1 << 48
STANDARD_ERRORS = 3  # in the error that is stated for a peak

_OTHER_STACKS = placeholder("[too many stacks]")

Figures = tuple[int, int, int, int]  # those of a pprof `Sample`


@dataclass(slots=True)
class Level:
    """The live bytes of all of a program's heaps, and their peak. Variances are from sampling."""

    bytes: int = 0
    variance: int = 0
    peak_bytes: int = 0
    peak_variance: int = 0
    peak_number: int = 0

    def peak(self, interval: int) -> Peak:
        """The interval allows for the blocks that no sample fell on."""
        unseen = interval**2 if interval > 1 else 0
        return Peak(
            self.peak_bytes, round(STANDARD_ERRORS * math.sqrt(self.peak_variance + unseen))
        )

    def reset(self) -> None:
        self.bytes = self.variance = self.peak_bytes = self.peak_variance = 0


@dataclass(slots=True)
class _Tally:
    allocations: float = 0
    allocated_bytes: int = 0
    live_allocations: float = 0
    live_bytes: int = 0
    peak_number: int = -1
    at_peak: tuple[float, int] = (0, 0)


# A sampled block's tally, the allocations and bytes that it stands for, and its variance.
_Block = tuple[_Tally, float, int, int]


@dataclass
class HeapLedger:
    """Records take effect in the order of their numbers, however they arrive."""

    name: str
    level: Level
    interval: int = 0
    lost: int = 0
    _next: int = 1
    _parked: dict[int, tuple[int, _Block | None]] = field(default_factory=dict)
    _blocks: dict[int, _Block] = field(default_factory=dict)
    _tallies: dict[Stack, _Tally] = field(default_factory=dict)

    def allocated(
        self, sequence: int, address: int, size: int, sample_size: int, stack: Stack
    ) -> None:
        weight = min(sample_size, LARGEST_BLOCK)
        tally = self._tallies.get(stack) or self._new_tally(stack)
        variance = weight * self.interval if size < self.interval else 0
        self.apply(sequence, address, (tally, weight / size if size else 1, weight, variance))

    def apply(self, sequence: int, address: int, block: _Block | None = None) -> None:
        """With no block, it is a free."""
        if sequence == self._next:
            self._next += 1
            self._replace(address, block)
        elif sequence > self._next:
            self._parked[sequence] = address, block
        while self._next in self._parked:
            self._replace(*self._parked.pop(self._next))
            self._next += 1
        if len(self._parked) > MOST_PARKED:
            self.stop_waiting()

    def stop_waiting(self) -> None:
        """Count the missing numbers as lost, and apply what waited for them."""
        for sequence in sorted(self._parked):
            self.lost += sequence - self._next
            self._replace(*self._parked.pop(sequence))
            self._next = sequence + 1

    def end(self) -> None:
        """No record will come any more, so only the totals are kept."""
        self.stop_waiting()
        self._blocks = {}

    def reset(self) -> None:
        """Count from nothing. Frees of earlier blocks are then unknown, and ignored."""
        self._blocks.clear()
        self._parked = {
            sequence: (address, None) for sequence, (address, _) in self._parked.items()
        }
        self._tallies.clear()
        self.lost = 0

    def live_allocations(self) -> int:
        return round(sum(tally.live_allocations for tally in self._tallies.values()))

    def totals(self, *, at_peak: bool) -> Iterator[tuple[Stack, Figures]]:
        for stack, tally in self._tallies.items():
            count, size = tally.live_allocations, tally.live_bytes
            if at_peak and tally.peak_number == self.level.peak_number:
                count, size = tally.at_peak
            yield (
                stack,
                (round(tally.allocations), tally.allocated_bytes, max(round(count), 0), size),
            )

    def _new_tally(self, stack: Stack) -> _Tally:
        key = stack if len(self._tallies) < MOST_STACKS else _OTHER_STACKS
        return self._tallies.setdefault(key, _Tally())

    def _replace(self, address: int, block: _Block | None) -> None:
        if old := self._blocks.pop(address, None):  # a new block at a live address implies a free
            tally, count, size, variance = old
            self._change(tally, -count, -size, -variance)
        if block:
            tally, count, size, variance = self._blocks[address] = block
            tally.allocations += count
            tally.allocated_bytes += size
            self._change(tally, count, size, variance)

    def _change(self, tally: _Tally, count: float, size: int, variance: int) -> None:
        level = self.level
        if tally.peak_number != level.peak_number:
            tally.peak_number = level.peak_number
            tally.at_peak = tally.live_allocations, tally.live_bytes
        tally.live_allocations += count
        tally.live_bytes += size
        level.bytes += size
        level.variance += variance
        if level.bytes > level.peak_bytes:
            level.peak_bytes, level.peak_variance = level.bytes, level.variance
            level.peak_number += 1
