"""Any number of samples in a fixed space, for a chart.

Time is cut into slices of one width, and each slice keeps its lowest sample, its highest, and the
time of one collection. When there are too many slices the width doubles. So a spike is never lost,
and every point of the chart is a sample that was really taken.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

MOST_SLICES = 160
FIRST_WIDTH = 8  # milliseconds

# The numbers of one slice: two samples, and a collection's time or 0.
_LOW_TIME, _LOW_SIZE, _LOW, _HIGH_TIME, _HIGH_SIZE, _HIGH, _COLLECTION = range(_STRIDE := 7)


class HeapSample(NamedTuple):
    """`time` is in milliseconds since 1970, and a `size` that is unknown is -1."""

    time: int
    size: int
    allocated: int


class Outline:
    """`numbers` and `width` are all of its state."""

    def __init__(
        self, numbers: Iterable[int] = (), width: int = FIRST_WIDTH, most: int = MOST_SLICES
    ) -> None:
        self.numbers, self.width, self._most = array("q", numbers), width, most
        if len(self.numbers) % _STRIDE or width < 1:
            raise ValueError("it is no outline")

    @classmethod
    def from_json(cls, data: dict[str, Any], most: int = MOST_SLICES) -> Self:
        return cls(data["numbers"], int(data["width"]), most)

    def to_json(self) -> dict[str, Any]:
        return {"width": self.width, "numbers": self.numbers.tolist()}

    @property
    def lows(self) -> Sequence[int]:
        """The least that was allocated in each slice."""
        return self.numbers[_LOW::_STRIDE]

    @property
    def highs(self) -> Sequence[int]:
        return self.numbers[_HIGH::_STRIDE]

    def time_of_slice(self, index: int) -> int:
        return self.numbers[index * _STRIDE + _LOW_TIME]

    def samples(self) -> list[HeapSample]:
        found = []
        for at in range(0, len(self.numbers), _STRIDE):
            low, high = (
                HeapSample(*self.numbers[at + i : at + i + 3]) for i in (_LOW_TIME, _HIGH_TIME)
            )
            found += sorted({low, high})
        return found

    def collections(self) -> list[int]:
        return list(filter(None, self.numbers[_COLLECTION::_STRIDE]))

    def slices_after_collections(self) -> list[int]:
        """Return the index of each slice whose lowest sample follows a fall, or a collection."""
        numbers, found = self.numbers, []
        for at in range(_STRIDE, len(numbers), _STRIDE):
            has_fallen = numbers[at + _LOW] < numbers[at - _STRIDE + _HIGH]
            if has_fallen or numbers[at - _STRIDE + _COLLECTION]:
                found.append(at // _STRIDE)
        return found

    def add(self, sample: HeapSample) -> None:
        """Samples must come in the order of their times."""
        self._add_slice((*sample, *sample, 0))
        while len(self.numbers) > self._most * _STRIDE:
            narrow, self.numbers, self.width = self.numbers, array("q"), self.width * 2
            for at in range(0, len(narrow), _STRIDE):
                self._add_slice(narrow[at : at + _STRIDE])

    def add_collection(self, time: int) -> None:
        if self.numbers:
            self.numbers[_COLLECTION - _STRIDE] = time

    def _add_slice(self, new: Sequence[int]) -> None:
        numbers, last = self.numbers, len(self.numbers) - _STRIDE
        if last < 0 or numbers[last + _LOW_TIME] // self.width != new[_LOW_TIME] // self.width:
            numbers.extend(new)
            return
        if new[_LOW] < numbers[last + _LOW]:
            numbers[last + _LOW_TIME : last + _LOW + 1] = array("q", new[_LOW_TIME : _LOW + 1])
        if new[_HIGH] >= numbers[last + _HIGH]:
            numbers[last + _HIGH_TIME : last + _HIGH + 1] = array("q", new[_HIGH_TIME : _HIGH + 1])
        numbers[last + _COLLECTION] = new[_COLLECTION] or numbers[last + _COLLECTION]
