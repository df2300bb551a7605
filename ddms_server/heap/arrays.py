"""NumPy on columns that may be far larger than the memory to spare."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SLAB = 1 << 18

_SAMPLED_PER_WANTED = 256


class ArrayLike(Protocol):
    """An array, or what can be read like one."""

    def __len__(self) -> int: ...
    def __getitem__(self, key: slice | Array, /) -> Array: ...


def slabs(length: int) -> Iterator[slice]:
    """At least one, so that their results can always be joined."""
    return (slice(start, start + SLAB) for start in range(0, max(length, 1), SLAB))


def where(
    column: ArrayLike, test: Callable[[Array], Array], start: int = 0, end: int | None = None
) -> Array:
    """Return the indexes in a range at which the test holds. It needs memory only for those."""
    end = len(column) if end is None else end
    found = [np.zeros(0, np.int64)]
    for first in range(start, end, SLAB):
        found.append(np.flatnonzero(test(column[first : min(first + SLAB, end)])) + first)
    return np.concatenate(found)


def largest_first(values: Array, most: int | None = None) -> Array:
    """The indexes of the `most` largest values. Of equal ones, the earlier comes first."""
    if most is None or most >= len(values):
        return (-values).argsort(kind="stable")
    if not most:
        return np.zeros(0, np.int64)
    # No more than the least that is wanted, and it leaves few to sort.
    bound = np.sort(values[:: max(len(values) // (most * _SAMPLED_PER_WANTED), 1)])[-most]
    higher = values[values > bound]
    least = np.sort(higher)[-most] if len(higher) >= most else bound
    above = np.flatnonzero(values > least)
    tied = np.flatnonzero(values == least)[: most - len(above)]
    return np.concatenate([above[largest_first(values[above])], tied])


def spans(starts: ArrayLike, owners: Array) -> tuple[Array, Array]:
    """Each index from `starts[o]` up to `starts[o + 1]`, and before them which owner it is of."""
    firsts = starts[owners].astype(np.int64)
    counts = starts[owners + 1] - firsts
    return np.repeat(np.arange(len(owners)), counts), runs(firsts, counts)


def runs(firsts: Array, counts: Array) -> Array:
    """Return `counts[i]` consecutive numbers from each `firsts[i]`, all in one array."""
    return np.asarray(
        np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    )


def joined(texts: Iterable[bytes]) -> tuple[Array, Array]:
    """All the texts in one array, and the start and the end of each."""
    whole, ends = bytearray(), [0]
    for text in texts:
        whole += text
        ends.append(len(whole))
    return np.frombuffer(whole, np.uint8), np.stack([ends[:-1], ends[1:]], axis=1).astype(np.int64)
