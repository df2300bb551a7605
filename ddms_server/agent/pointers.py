"""Reading the members of C structures, where Python offers no way that is free of side effects."""

from __future__ import annotations

import ctypes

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
    """The `PyObject *` array at this address."""
    return _ObjectPointer.from_buffer_copy(ctypes.c_void_p(address))


def objects_behind(instance: object, member: int) -> Any:
    """The `PyObject *` array that a member points to. Each use reads the member anew."""
    return _ObjectPointer.from_address(id(instance) + HEADER + member * WORD)
