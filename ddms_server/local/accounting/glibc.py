"""How much glibc's malloc has handed out, from its own lists in the process's memory.

`mallinfo2` walks the same lists, but only from inside, and each arena is locked meanwhile. This
only reads. The lists may change as it does, so each link is checked, and a torn list is read again.
It knows the 64-bit layout of glibc 2.27 to 2.42, and gives no figure for any other.
"""

import os
import re
import struct
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from mmap import PAGESIZE
from pathlib import Path
from typing import NamedTuple

from ddms_server.local.accounting.areas import Area

MOST_READS = 500_000  # about a second's work; a heap with more free chunks gets no figure
TRIES = 20  # for a list that changes while it is read, as a busy program's newest one does

_LIBC = re.compile(r"/libc(?:\.so\.6|-2\.(?P<minor>\d+)\.so)(?: \(deleted\))?$")
_MASKS_LINKS_FROM = 32  # the minor version from which a fast bin's links are scrambled

# Places in `struct malloc_state`, in words. A bin is two words: its first and its last chunk.
_WORD = 8
_FAST_BINS, _TOP, _FIRST_BIN, _LAST_BIN = slice(2, 12), 12, 14, 266
_NEXT_ARENA, _SYSTEM_BYTES, _ARENA_WORDS = 270, 273, 275

_CHUNK = struct.Struct("=8xQQQ")  # its size, and its links forward and back
_LINKS_AT = 16  # in a chunk. A bin poses as a chunk that begins this far before it
_SIZE_MASK = ~7  # the low bits are flags


class MallocUse(NamedTuple):
    """The bytes that malloc has handed out: from its arenas, and as mappings of their own."""

    in_arenas: int
    mapped: int


class _Unreadable(Exception):
    """The memory is not laid out as expected, or has too much to read."""


class _Torn(Exception):
    """A list changed while it was read."""


def malloc_use(memory_file: Path, areas: list[Area]) -> MallocUse | None:
    """Return what malloc has handed out, or None if it is not glibc's or may not be read."""
    for area in areas:
        if area.permissions == "rw-p" and (libc := _LIBC.search(area.file)):
            masks_links = not libc["minor"] or int(libc["minor"]) >= _MASKS_LINKS_FROM
            with suppress(OSError, _Unreadable), memory_file.open("rb", buffering=0) as memory:
                return _Malloc(memory.fileno(), masks_links).use(libc_data=area, areas=areas)
    return None


class _Malloc:
    def __init__(self, memory_fd: int, masks_links: bool) -> None:
        self._fd = memory_fd
        self._masks_links = masks_links
        self._reads_left = MOST_READS

    def use(self, libc_data: Area, areas: list[Area]) -> MallocUse:
        variables = self._words(libc_data.start, (libc_data.end - libc_data.start) // _WORD)
        arenas = self._ring_from(_main_arena(libc_data.start, variables))
        in_arenas = sum(self._handed_out_by(arena) for arena in arenas)
        first_break = next((area.start for area in areas if area.file == "[heap]"), None)
        return MallocUse(in_arenas=in_arenas, mapped=_mapped_bytes(variables, first_break))

    def _ring_from(self, main_arena: int) -> Iterator[int]:
        """Yield the address of each arena."""
        arena = main_arena
        while True:
            state = self._words(arena, _ARENA_WORDS)
            if not _is_empty_bin(arena, state, _LAST_BIN):
                raise _Unreadable
            yield arena
            if (arena := state[_NEXT_ARENA]) == main_arena:
                return

    def _handed_out_by(self, arena: int) -> int:
        state = self._words(arena, _ARENA_WORDS)
        free = 0
        for place in range(_FIRST_BIN, _LAST_BIN, 2):
            if not _is_empty_bin(arena, state, place):
                free += _steadily(partial(self._bytes_in_bin, arena + place * _WORD))
        for place in range(_FAST_BINS.start, _FAST_BINS.stop):
            if state[place]:
                free += _steadily(partial(self._bytes_in_fast_bin, arena + place * _WORD))
        return max(_steadily(partial(self._bytes_below_top, arena)) - free, 0)

    def _bytes_below_top(self, arena: int) -> int:
        """Return the arena's size less its top chunk, the free end from which it grows."""
        state = self._words(arena, _ARENA_WORDS)
        top_size, _, _ = self._chunk(state[_TOP])
        if self._words(arena, _ARENA_WORDS)[_TOP] != state[_TOP]:
            raise _Torn
        return state[_SYSTEM_BYTES] - top_size

    def _bytes_in_bin(self, address: int) -> int:
        sizes: dict[int, int] = {}
        previous = head = address - _LINKS_AT
        _, chunk, _ = self._chunk(head)
        while chunk != head:
            size, forward, back = self._chunk(chunk)
            # A chunk that moved to another bin as we passed it leads round and round that one.
            if back != previous or chunk in sizes:
                raise _Torn
            sizes[chunk] = size
            previous, chunk = chunk, forward
        return sum(sizes.values())

    def _bytes_in_fast_bin(self, address: int) -> int:
        """Return the bytes of a list that has no links back, and whose chunks have one size."""
        sizes: dict[int, int] = {}
        [chunk] = self._words(address, 1)
        while chunk:
            size, forward, _ = self._chunk(chunk)
            if chunk in sizes or size != next(iter(sizes.values()), size):
                raise _Torn
            sizes[chunk] = size
            mask = (chunk + _LINKS_AT) >> 12 if self._masks_links else 0
            chunk = forward ^ mask
        return sum(sizes.values())

    def _chunk(self, address: int) -> tuple[int, int, int]:
        """Return a chunk's size and its two links."""
        size, forward, back = _CHUNK.unpack(self._read(address, _CHUNK.size))
        return size & _SIZE_MASK, forward, back

    def _words(self, address: int, count: int) -> "array[int]":
        return array("Q", self._read(address, count * _WORD))

    def _read(self, address: int, count: int) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise _Unreadable
        try:
            data = os.pread(self._fd, count, address)
        except OverflowError:
            data = b""
        if len(data) < count:
            raise OSError(f"nothing is mapped at {address:#x}")
        return data


def _steadily(measure: Callable[[], int]) -> int:
    """Return what `measure` gives, trying again whenever the lists changed under it."""
    for _ in range(TRIES):
        with suppress(_Torn, OSError):
            return measure()
    raise _Unreadable


def _is_empty_bin(start: int, words: "array[int]", place: int) -> bool:
    """Return whether the bin at index `place` links to itself. `words` were read from `start`."""
    return words[place] == words[place + 1] == start + place * _WORD - _LINKS_AT


def _main_arena(start: int, variables: "array[int]") -> int:
    """Return the main arena's address, which is known by its last bin: that is always empty."""
    for place in reversed(range(len(variables) - 1)):
        if _is_empty_bin(start, variables, place):
            return start + (place - _LAST_BIN) * _WORD
    raise _Unreadable


def _mapped_bytes(variables: "array[int]", first_break: int | None) -> int:
    """Return the bytes that malloc has mapped outside its arenas, or 0 if they are not found.

    libc has no symbol for `mp_.mmapped_mem`. It is known by the two words after it: its peak, and
    the address at which the main arena began.
    """
    for mapped, peak, base in zip(variables, variables[1:], variables[2:], strict=False):
        if base == first_break and mapped <= peak and mapped % PAGESIZE == peak % PAGESIZE == 0:
            return mapped
    return 0
