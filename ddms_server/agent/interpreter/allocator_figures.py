"""What CPython's allocator of small objects, and glibc's malloc, say of themselves."""

from __future__ import annotations

import ctypes
import sys
from ctypes import c_int, c_void_p

from . import gil

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Figures = tuple[int, int, int]


def small_objects() -> Figures | None:
    """Return the bytes of CPython's arenas, of the blocks in use, and of the pools that are empty.

    It returns None if another allocator is in use. Like `sys.getallocatedblocks`, it keeps the GIL
    while it reads the head of each pool: a few milliseconds for each GB.
    """
    if "t" in getattr(sys, "abiflags", ""):  # a free-threaded build has no arenas
        return None
    try:
        report = _text_from(gil.python_api("_PyObject_DebugMallocStats", c_int, c_void_p))
        arenas, in_use, empty = (
            _number_after(label, report, start=b"=", end=b"\n")
            for label in (b"bytes/arena", b"bytes in allocated blocks", b"unused pools")
        )
    except (AttributeError, ValueError):  # it lacks a function, or has nothing to report
        return None
    return arenas, in_use, empty


def malloc() -> Figures | None:
    """Return the bytes of malloc's arenas, of those in use, and of its separate mappings.

    It returns None without glibc. The GIL is released while malloc walks its free lists. These are
    the figures of `mallinfo2`, whose struct ctypes could not declare without importing a module.
    """
    try:
        malloc_info = ctypes.CFUNCTYPE(c_int, c_int, c_void_p)(("malloc_info", gil.libc))
        report = _text_from(lambda file: malloc_info(0, file))
        arenas, fast, rest, mapped = (
            _number_after(b'type="%s"' % label, report, start=b'size="', end=b'"')
            for label in (b"current", b"fast", b"rest", b"mmap")
        )
    except (AttributeError, ValueError):
        return None
    return arenas, max(arenas - fast - rest, 0), mapped


def _text_from(write: Callable[[int], object]) -> bytes:
    """Return what a C function writes to the `FILE *` that it is given."""
    open_stream = _libc("open_memstream", c_void_p, c_void_p, c_void_p)
    address, size = c_void_p(), ctypes.c_size_t()
    if not (file := open_stream(ctypes.byref(address), ctypes.byref(size))):
        return b""
    try:
        write(file)
    finally:
        _libc("fclose", c_int, c_void_p)(file)
    text = ctypes.string_at(address, size.value)
    _libc("free", None, c_void_p)(address)
    return text


def _number_after(label: bytes, report: bytes, *, start: bytes, end: bytes) -> int:
    """Return the number that follows the last such label. Raises `ValueError` if there is none."""
    after_label = report[report.rindex(label) :]
    return int(after_label.partition(start)[2].partition(end)[0].replace(b",", b""))


def _libc(name: str, result: Any, *arguments: Any) -> Any:
    """Return a new wrapper of a libc function, so that these types affect no other caller."""
    return gil.signature(result, *arguments)((name, gil.libc))
