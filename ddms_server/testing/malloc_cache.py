"""Steadying glibc's count of the bytes in use, which includes each thread's cache of freed chunks.

Left alone, that cache drifts by up to 240 KiB, at the pace of a small leak.
"""

import ctypes
import sys
from ctypes import PYFUNCTYPE, c_size_t, c_void_p
from functools import cache
from typing import Any

SIZE_STEP = 16
CACHED_SIZES = range(24, 1033, SIZE_STEP)
CHUNKS_OF_EACH = 16  # glibc keeps 7, or lately 16
MOST_TRIES = 10_000  # for one size; a fragmented heap may first give thousands of the next


def fill_mallocs_cache() -> None:
    """Fill this thread's cache, so that it counts the same at each reading."""
    if sys.platform == "linux":
        for size in CACHED_SIZES:
            _fill_with(size)


def _fill_with(size: int) -> None:
    malloc, usable_size, free = _functions()
    chunks: list[int] = []
    fitting = 0
    while fitting < CHUNKS_OF_EACH and len(chunks) < MOST_TRIES:
        chunks.append(malloc(size))
        fitting += usable_size(chunks[-1]) < size + SIZE_STEP
    for chunk in chunks:
        free(chunk)


@cache
def _functions() -> tuple[Any, Any, Any]:
    libc = ctypes.PyDLL(None)
    return (
        PYFUNCTYPE(c_void_p, c_size_t)(("malloc", libc)),
        PYFUNCTYPE(c_size_t, c_void_p)(("malloc_usable_size", libc)),
        PYFUNCTYPE(None, c_void_p)(("free", libc)),
    )
