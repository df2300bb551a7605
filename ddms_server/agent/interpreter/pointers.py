"""Reading the members of C structures, where Python offers no way that is free of side effects."""

from __future__ import annotations

import ctypes
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WORD = ctypes.sizeof(ctypes.c_void_p)
HEADER = object.__basicsize__  # the size of `PyObject_HEAD`

# Indexing one gives the object, or raises `ValueError` for NULL.
_ObjectPointer: Any = ctypes.POINTER(ctypes.py_object)
if _ObjectPointer.__module__ == __name__:
    _ObjectPointer.__module__ = "ctypes"  # it is cached for the program too, so it is not ours


def objects_at(address: int) -> Any:
    """Return the `PyObject *` array at this address."""
    return _ObjectPointer.from_buffer_copy(ctypes.c_void_p(address))


def objects_behind(instance: object, member: int) -> Any:
    """Return the `PyObject *` array that a member points to. Each use reads the member anew."""
    return _ObjectPointer.from_address(id(instance) + HEADER + member * WORD)


def word(instance: object, member: int) -> int:
    """Return a pointer or size of the object's structure, `member` words after its header."""
    return word_at(id(instance) + HEADER + member * WORD)


def word_at(address: int) -> int:
    """Return the pointer or size at this address."""
    return ctypes.c_size_t.from_address(address).value


def members(instance: object, *numbers: int) -> list[Any]:
    """Return the objects in these members of the object's structure, leaving out NULL."""
    start = id(instance) + HEADER
    return [each for n in numbers for each in objects_spaced(start + n * WORD, 1, WORD)]


def objects_spaced(start: int, count: int, stride: int) -> list[Any]:
    """Return the objects whose pointers lie `stride` bytes apart, leaving out NULL."""
    if stride == WORD and count > 1:
        with suppress(ValueError):  # not by a slice, which does not check for NULL
            return list(map(objects_at(start).__getitem__, range(count)))
    found = []
    for address in range(start, start + count * stride, stride):
        with suppress(ValueError):
            found.append(ctypes.py_object.from_address(address).value)
    return found
