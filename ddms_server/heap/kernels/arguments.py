"""What a kernel can be given, and how that is passed: as a row of 64-bit words."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array

_REALLOCATE = ctypes.cast(ctypes.pythonapi.PyMem_RawRealloc, ctypes.c_void_p).value or 0
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class NumberList:
    """Numbers that a kernel finds, where it is not known beforehand how many there will be."""

    ADDRESS, LENGTH, CAPACITY, REALLOCATE = range(4)  # the words of its header

    def __init__(self) -> None:
        self.header = (ctypes.c_int64 * 4)(0, 0, 0, _REALLOCATE)

    def append(self, number: int) -> None:
        """Add a number at the end. Only a kernel can call this."""
        raise NotImplementedError

    def array(self) -> Array:
        """Return a copy of the numbers."""
        numbers = np.empty(self.header[self.LENGTH], np.int64)
        ctypes.memmove(numbers.ctypes.data, self.header[self.ADDRESS], numbers.nbytes)
        return numbers

    def __del__(self) -> None:
        _free(self.header[self.ADDRESS])


class ArrayType(NamedTuple):
    """An array's words are its address, its shape and its strides."""

    dtype: np.dtype[Any]
    dimensions: int
    is_contiguous: bool
    is_writable: bool


class TupleType(NamedTuple):
    """A tuple's words are those of its items. `make` builds it, or its named kind, from them."""

    make: Any
    items: tuple["Type", ...]


Type = type[int] | type[NumberList] | ArrayType | TupleType


def pack(argument: Any, words: list[int]) -> Type:
    """Add an argument's words to `words`, and return its type.

    Raises `TypeError` for what no kernel can take.
    """
    if isinstance(argument, int | np.integer | np.bool_):
        words.append(int(argument))
        return int
    if isinstance(argument, np.ndarray) and holds_integers(argument):
        words += argument.ctypes.data, *argument.shape, *argument.strides
        flags = argument.flags
        return ArrayType(argument.dtype, argument.ndim, flags.c_contiguous, flags.writeable)
    if isinstance(argument, tuple):
        make = getattr(type(argument), "_make", tuple)
        return TupleType(make, tuple(pack(item, words) for item in argument))
    if isinstance(argument, NumberList):
        words.append(ctypes.addressof(argument.header))
        return NumberList
    raise TypeError(f"a kernel cannot take {getattr(argument, 'dtype', type(argument))}")


def holds_integers(array: Array) -> bool:
    """Return whether the items are integers or booleans, in this machine's byte order."""
    return array.dtype.kind in "biu" and array.dtype.isnative
