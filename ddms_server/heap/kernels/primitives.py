"""What a kernel can call besides other kernels. Each also works, slowly, in plain Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddms_server.heap.arrays import Array


@dataclass(frozen=True)
class NumberReader:
    """Called with bytes and a place, it returns the number there, or raises `IndexError`."""

    dtype: np.dtype[Any]

    def __call__(self, data: Array, at: int) -> Any:
        if not 0 <= at <= len(data) - self.dtype.itemsize:
            raise IndexError
        return np.frombuffer(data, self.dtype, count=1, offset=at).item()


# Eight bytes are read with a sign, as every number in a kernel has one.
u2, u4, u8 = (NumberReader(np.dtype(code)) for code in (">u2", ">u4", ">i8"))
little_u4, little_u8 = (NumberReader(np.dtype(code)) for code in ("<u4", "<i8"))


def prefetch(array: Array, index: int) -> None:
    """Begin to load an item that will be needed soon. Any index will do: nothing is read."""
