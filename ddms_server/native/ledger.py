"""Who holds what: the live blocks of one program, and their totals by heap and call stack."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from protocol.pprof import Frame, Sample

MOST_PARKED = 100_000
MOST_HEAPS = 256
MOST_STACKS = 1_000_000
LARGEST_BLOCK = 1 << 48

Stack = tuple[Frame, ...]
_OTHER_STACKS = (Frame("[too many stacks]"),)


@dataclass(slots=True)
class _Tally:
    stack: Stack
    allocations: float = 0
    allocated_bytes: int = 0
    live_allocations: float = 0
    live_bytes: int = 0


_Block = tuple[_Tally, float, int]  # and the allocations and bytes that it stands for


@dataclass
class Heap:
    """Records take effect in the order of their numbers, however they arrive."""

    name: str
    interval: int = 0
    lost: int = 0
    _next: int = 1
    _parked: dict[int, tuple[int, _Block | None]] = field(default_factory=dict)
    _blocks: dict[int, _Block] = field(default_factory=dict)
    _tallies: dict[Stack, _Tally] = field(default_factory=dict)
    _by_identity: dict[int, tuple[Stack, _Tally]] = field(default_factory=dict)

    def allocated(
        self, sequence: int, address: int, size: int, sample_size: int, stack: Stack
    ) -> None:
        weight = min(sample_size, LARGEST_BLOCK)
        self.apply(sequence, address, (self._tally_of(stack), weight / size if size else 1, weight))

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

    def reset(self) -> None:
        """Count from nothing. Frees of earlier blocks are then unknown, and ignored."""
        self._blocks.clear()
        self._parked = {
            sequence: (address, None) for sequence, (address, _) in self._parked.items()
        }
        self._tallies.clear()
        self._by_identity.clear()
        self.lost = 0

    def live(self) -> tuple[int, int]:
        """Allocations and bytes."""
        tallies = self._tallies.values()
        return round(sum(t.live_allocations for t in tallies)), sum(t.live_bytes for t in tallies)

    def samples(self) -> Iterator[Sample]:
        for t in self._tallies.values():
            live = max(round(t.live_allocations), 0), t.live_bytes
            yield Sample(t.stack, self.name, round(t.allocations), t.allocated_bytes, *live)

    def _tally_of(self, stack: Stack) -> _Tally:
        """Hashing a deep stack is slow, and most come again as the very same object."""
        if known := self._by_identity.get(id(stack)):
            return known[1]
        key = stack if len(self._tallies) < MOST_STACKS or stack in self._tallies else _OTHER_STACKS
        tally = self._tallies.setdefault(key, _Tally(key))
        if len(self._by_identity) >= MOST_PARKED:
            self._by_identity.clear()
        self._by_identity[id(stack)] = stack, tally
        return tally

    def _replace(self, address: int, block: _Block | None) -> None:
        if old := self._blocks.pop(address, None):  # a new block at a live address implies a free
            tally, count, size = old
            tally.live_allocations -= count
            tally.live_bytes -= size
        if block:
            tally, count, size = self._blocks[address] = block
            tally.allocations += count
            tally.allocated_bytes += size
            tally.live_allocations += count
            tally.live_bytes += size
