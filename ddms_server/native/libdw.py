"""elfutils' libdw, through ctypes: unwinding a copied stack, and naming addresses."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_char_p, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

from ddms_server.native import NativeError

MOST_FRAMES = 500

_WORD = POINTER(c_uint64)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "dwfl_begin": (c_void_p, c_void_p),
    "dwfl_end": (None, c_void_p),
    "dwfl_report_begin": (None, c_void_p),
    "dwfl_report_module": (c_void_p, c_void_p, c_char_p, c_uint64, c_uint64),
    "dwfl_report_end": (c_int, c_void_p, c_void_p, c_void_p),
    "dwfl_attach_state": (c_bool, c_void_p, c_void_p, c_int, c_void_p, c_void_p),
    "dwfl_thread_state_registers": (c_bool, c_void_p, c_int, c_int, _WORD),
    "dwfl_thread_state_register_pc": (None, c_void_p, c_uint64),
    "dwfl_getthread_frames": (c_int, c_void_p, c_int, c_void_p, c_void_p),
    "dwfl_frame_pc": (c_bool, c_void_p, _WORD, POINTER(c_bool)),
    "dwfl_addrmodule": (c_void_p, c_void_p, c_uint64),
    "dwfl_module_addrinfo": (c_char_p, c_void_p, c_uint64, _WORD, _WORD, *[c_void_p] * 3),
    "dwfl_module_getsrc": (c_void_p, c_void_p, c_uint64),
    "dwfl_lineinfo": (c_char_p, c_void_p, c_void_p, POINTER(c_int), *[c_void_p] * 3),
}
_THREAD = 1  # the only one that libdw is told of
# The standard search for debug files may go out to debuginfod servers.
_FIND_NOTHING = CFUNCTYPE(c_int)(lambda: -1)
_HAS_THREAD = CFUNCTYPE(c_bool)(lambda: True)
_NEXT_THREAD = CFUNCTYPE(c_int)(lambda: 0)


@cache
def load() -> Any:
    try:
        library = ctypes.CDLL("libdw.so.1")
    except OSError:
        raise NativeError(
            "call stacks need elfutils' libdw; install libdw1 (Debian) or elfutils-libs (Fedora)"
        ) from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _table(*functions: Any) -> Any:
    return (c_void_p * len(functions))(*(ctypes.cast(each, c_void_p) for each in functions))


class Dwfl:
    """The files that one process has mapped. Not for two threads at once."""

    def __init__(self) -> None:
        self._dw = load()
        self._finders = _table(self._dw.dwfl_linux_proc_find_elf, _FIND_NOTHING, None, None)
        self._handle = self._dw.dwfl_begin(self._finders)
        self._read = CFUNCTYPE(c_bool, c_void_p, c_uint64, _WORD)(self._on_read)
        self._begin = CFUNCTYPE(c_bool, c_void_p)(self._on_begin)
        self._frame = CFUNCTYPE(c_int, c_void_p)(self._on_frame)
        self._callbacks = _table(_NEXT_THREAD, _HAS_THREAD, self._read, self._begin, None, None)
        self._is_attached = False
        self._pcs: list[int] = []

    def close(self) -> None:
        self._dw.dwfl_end(self._handle)

    def report(self, files: Iterable[tuple[bytes, int, int]]) -> None:
        """Each file's path, and the range that it covers. What libdw knows of the same is kept."""
        dw, handle = self._dw, self._handle
        dw.dwfl_report_begin(handle)
        for file in files:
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

    def describe(self, address: int) -> tuple[str, str, int]:
        """The function, the source file and the line, each empty if unknown."""
        dw = self._dw
        if not (module := dw.dwfl_addrmodule(self._handle, address)):
            return "", "", 0
        offset, symbol, number = c_uint64(), (c_uint64 * 3)(), c_int()
        name = dw.dwfl_module_addrinfo(module, address, byref(offset), symbol, None, None, None)
        is_inside = name and offset.value < symbol[2]  # else it is only the nearest
        row = dw.dwfl_module_getsrc(module, address)
        file = (row and dw.dwfl_lineinfo(row, None, byref(number), None, None, None)) or b""
        function = _demangled(name.partition(b"@")[0]) if is_inside else b""
        return function.decode(errors="replace"), file.decode(errors="replace"), number.value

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


def _demangled(name: bytes) -> bytes:
    if name.startswith(b"_Z") and (demangle := _demangler()):
        text = c_void_p(demangle(name, None, None, None))
        name = ctypes.string_at(text) if text else name
        ctypes.pythonapi.free(text)
    return name


@cache
def _demangler() -> Any:
    """That of libstdc++, which any machine that runs C++ has."""
    with suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_void_p
        return demangle
    return None
