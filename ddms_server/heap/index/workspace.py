"""Where a build's large arrays live: in memory up to an allowance, and beyond it in files."""

import math
import mmap
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ddms_server.files.writing import reserve
from ddms_server.heap.arrays import Array

ALWAYS_IN_MEMORY = 1 << 20  # bytes
# The larger holds. The first is that share of a dump of 10 GB, so no smaller dump gets less.
USUAL_ALLOWANCE, SHARE_OF_DUMP = 4_500_000_000, 0.45
# Of a dump's size: about what the arrays that are written at random need, beside the others.
SHARE_AT_RANDOM = 0.2
LEFT_FOR_THE_REST, SHARE_OF_FREE = 160 << 20, 0.75


class Workspace:
    """An array in a file is slower, but the system can page it out. Any thread may ask for one.

    The files have no names, and go with their arrays. They lie in `folder`, or else in the
    temporary folder. If neither has room, memory is used all the same.
    """

    def __init__(
        self, allowance: float = math.inf, folder: Path | None = None, kept_back: float = 0
    ) -> None:
        self.allowance = self._left = allowance
        self._kept_back = kept_back
        self.is_tight = False
        self._folders = dict.fromkeys([folder, None])
        self._counting = threading.RLock()  # an array may be freed while it is held

    @classmethod
    def for_dump(cls, size: int, folder: Path | None) -> Self:
        from ddms_server.system import memory

        spare = (memory.free_for_this_process() - LEFT_FOR_THE_REST) * SHARE_OF_FREE
        allowance = min(max(USUAL_ALLOWANCE, size * SHARE_OF_DUMP), spare)
        return cls(allowance, folder, kept_back=size * SHARE_AT_RANDOM)

    def zeros(self, length: int, dtype: DTypeLike = np.int32, *, in_order: bool = False) -> Array:
        """Return a new array. One that is written `in_order` loses least in a file.

        So it may not have the part of the allowance that is kept back for the others.
        """
        return self._zeros(length, dtype, self._left - (self._kept_back if in_order else 0))

    def mostly_unused(self, length: int) -> Array:
        """Return zeros of which few will be touched, and so spend nothing on them if `is_tight`."""
        return self._zeros(length, np.int32, 0 if self.is_tight else self._left)

    def full(self, length: int, value: int, dtype: DTypeLike = np.int32) -> Array:
        (array := self.zeros(length, dtype)).fill(value)
        return array

    def _zeros(self, length: int, dtype: DTypeLike, most_in_memory: float) -> Array:
        size = int(length) * np.dtype(dtype).itemsize
        if size > max(most_in_memory, ALWAYS_IN_MEMORY):
            for folder in self._folders:
                with suppress(OSError):
                    return np.frombuffer(_nameless_file(size, folder), dtype)
        array = np.zeros(length, dtype)  # outside kernels, since only NumPy asks for huge pages
        self._count(-size)
        weakref.finalize(array, self._count, size)
        return array

    def _count(self, change: int) -> None:
        with self._counting:
            self._left += change


def _nameless_file(size: int, folder: Path | None) -> mmap.mmap:
    """Return a new file of zeros, mapped. Raises `OSError`."""
    with tempfile.TemporaryFile(dir=folder) as file:
        reserve(file, size)  # else a full disk would be a crash, at some later write
        mapped = mmap.mmap(file.fileno(), size)
    if hasattr(mmap, "MADV_HUGEPAGE"):  # each page that is written back faults again, so have few
        with suppress(OSError):
            mapped.madvise(mmap.MADV_HUGEPAGE)
    return mapped
