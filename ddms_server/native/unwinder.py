"""Walking a copied stack, by the call frame information in the program's files."""

from collections.abc import Callable, Iterable, Sequence
from ctypes import CFUNCTYPE, byref, c_bool, c_int, c_uint64, c_void_p
from operator import itemgetter
from typing import Any

from ddms_server.native import libdw

MOST_FRAMES = 500

_THREAD = 1  # the only one that libdw is told of
# The program may be waiting for us, and a search for debug files can go out to a server.
_FIND_NOTHING = CFUNCTYPE(c_int)(lambda: -1)
_HAS_THREAD = CFUNCTYPE(c_bool)(lambda: True)
_NEXT_THREAD = CFUNCTYPE(c_int)(lambda: 0)


class Unwinder:
    """The files that one process has mapped. Not for two threads at once."""

    def __init__(self) -> None:
        self._dw = libdw.load()
        self._finders = libdw.table(self._dw.dwfl_linux_proc_find_elf, _FIND_NOTHING, None, None)
        self._handle = self._dw.dwfl_begin(self._finders)
        self._read = CFUNCTYPE(c_bool, c_void_p, c_uint64, libdw.WORD)(self._on_read)
        self._begin = CFUNCTYPE(c_bool, c_void_p)(self._on_begin)
        self._frame = CFUNCTYPE(c_int, c_void_p)(self._on_frame)
        self._callbacks = libdw.table(
            _NEXT_THREAD, _HAS_THREAD, self._read, self._begin, None, None
        )
        self._is_attached = False
        self._files: set[tuple[bytes, int, int]] = set()
        self._pcs: list[int] = []

    def close(self) -> None:
        self._dw.dwfl_end(self._handle)

    def report(self, files: Iterable[tuple[bytes, int, int]]) -> None:
        """Each file's path, and the range that it covers. What libdw knows of the same is kept.

        Its unwinder borrows from one of the files, and would crash once that had been dropped. So
        it begins afresh if any file has gone or moved.
        """
        dw, earlier, self._files = self._dw, self._files, set(files)
        if not earlier <= self._files:
            dw.dwfl_end(self._handle)
            self._handle, self._is_attached = dw.dwfl_begin(self._finders), False
        handle = self._handle
        dw.dwfl_report_begin(handle)
        for file in sorted(self._files, key=itemgetter(1)):
            dw.dwfl_report_module(handle, *file)
        dw.dwfl_report_end(handle, None, None)
        if not self._is_attached:
            self._is_attached = dw.dwfl_attach_state(handle, None, _THREAD, self._callbacks, None)

    def unwind(
        self, registers: Sequence[int], pc: int, read_word: Callable[[int], int | None]
    ) -> list[int]:
        """An address inside each frame's call, innermost first."""
        self._start, self._read_word, self._pcs = (registers, pc), read_word, []
        if self._is_attached:
            self._dw.dwfl_getthread_frames(self._handle, _THREAD, self._frame, None)
        del self._read_word  # it holds the stack
        return self._pcs

    def bias_at(self, address: int) -> int:
        """How far the file at an address lies from the addresses that it was linked for."""
        bias = c_uint64()
        if module := self._dw.dwfl_addrmodule(self._handle, address):
            self._dw.dwfl_module_getelf(module, byref(bias))
        return bias.value

    def _on_read(self, _: int, address: int, result: Any) -> bool:
        result[0] = (word := self._read_word(address)) or 0
        return word is not None

    def _on_begin(self, thread: int) -> bool:
        registers, pc = self._start
        self._dw.dwfl_thread_state_register_pc(thread, pc)
        words = (c_uint64 * len(registers))(*registers)
        return bool(self._dw.dwfl_thread_state_registers(thread, 0, len(words), words))

    def _on_frame(self, frame: int) -> bool:
        """True ends the walk."""
        pc, is_exact = c_uint64(), c_bool()
        if not self._dw.dwfl_frame_pc(frame, byref(pc), byref(is_exact)) or not pc.value:
            return True
        self._pcs.append(pc.value - (not is_exact.value))
        return len(self._pcs) >= MOST_FRAMES
