"""The functions of elfutils' libdw that we call, through ctypes."""

import ctypes
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_ssize_t, c_uint64, c_void_p
from functools import cache
from types import SimpleNamespace
from typing import Any

from ddms_server.native import NativeError

WORD = POINTER(c_uint64)
_POINTER = c_void_p
_FINDING: tuple[Any, ...] = (
    c_int,
    *[_POINTER] * 3,
    c_uint64,
    _POINTER,
    _POINTER,
    ctypes.c_uint32,
    _POINTER,
)
DEBUG_FILE_FINDER = ctypes.CFUNCTYPE(*_FINDING)

# For each, the result and then the arguments.
_QUICK: dict[str, tuple[Any, ...]] = {
    "dwfl_begin": (_POINTER, _POINTER),
    "dwfl_end": (None, _POINTER),
    "dwfl_report_begin": (None, _POINTER),
    "dwfl_report_module": (_POINTER, _POINTER, c_char_p, c_uint64, c_uint64),
    "dwfl_report_elf": (_POINTER, _POINTER, c_char_p, c_char_p, c_int, c_uint64, c_bool),
    "dwfl_report_end": (c_int, _POINTER, _POINTER, _POINTER),
    "dwfl_attach_state": (c_bool, _POINTER, _POINTER, c_int, _POINTER, _POINTER),
    "dwfl_thread_state_registers": (c_bool, _POINTER, c_int, c_int, WORD),
    "dwfl_thread_state_register_pc": (None, _POINTER, c_uint64),
    "dwfl_getthread_frames": (c_int, _POINTER, c_int, _POINTER, _POINTER),
    "dwfl_frame_pc": (c_bool, _POINTER, WORD, POINTER(c_bool)),
    "dwfl_addrmodule": (_POINTER, _POINTER, c_uint64),
    "dwfl_module_getelf": (_POINTER, _POINTER, WORD),
    "dwfl_module_build_id": (c_int, _POINTER, _POINTER, WORD),
    "dwfl_module_getsym_info": (_POINTER, _POINTER, c_int, *[_POINTER] * 5),
    "dwarf_get_units": (c_int, *[_POINTER] * 7),
    "dwarf_getfuncs": (c_ssize_t, _POINTER, _POINTER, _POINTER, c_ssize_t),
    "dwarf_child": (c_int, _POINTER, _POINTER),
    "dwarf_siblingof": (c_int, _POINTER, _POINTER),
    "dwarf_diecu": (_POINTER, *[_POINTER] * 4),
    "dwarf_tag": (c_int, _POINTER),
    "dwarf_srclang": (c_int, _POINTER),
    "dwarf_diename": (c_char_p, _POINTER),
    "dwarf_ranges": (c_ssize_t, _POINTER, c_ssize_t, _POINTER, _POINTER, _POINTER),
    "dwarf_attr": (_POINTER, _POINTER, c_int, _POINTER),
    "dwarf_attr_integrate": (_POINTER, _POINTER, c_int, _POINTER),
    "dwarf_formstring": (c_char_p, _POINTER),
    "dwarf_formudata": (c_int, _POINTER, _POINTER),
    "dwarf_formref_die": (_POINTER, _POINTER, _POINTER),
    "dwarf_getsrcfiles": (c_int, _POINTER, _POINTER, _POINTER),
    "dwarf_filesrc": (c_char_p, _POINTER, c_size_t, _POINTER, _POINTER),
    "dwarf_getsrc_die": (_POINTER, _POINTER, c_uint64),
    "dwarf_lineno": (c_int, _POINTER, _POINTER),
    "dwarf_linesrc": (c_char_p, _POINTER, _POINTER, _POINTER),
    "dwfl_linux_proc_find_elf": (c_int,),  # only handed back to libdw
}
# These may unpack or download a debug file.
_SLOW: dict[str, tuple[Any, ...]] = {
    "dwfl_module_getdwarf": (_POINTER, _POINTER, WORD),
    "dwfl_module_getsymtab": (c_int, _POINTER),
    "dwfl_standard_find_debuginfo": _FINDING,
}


@cache
def load() -> Any:
    """A quick call keeps the interpreter's lock: a busy thread takes 5 ms to give it back."""
    functions = {}
    for kind, signatures in ((ctypes.PyDLL, _QUICK), (ctypes.CDLL, _SLOW)):
        try:
            library = kind("libdw.so.1")
        except OSError:
            raise NativeError(
                "call stacks need libdw; install libdw1 (Debian) or elfutils-libs (Fedora)"
            ) from None
        for name, (result, *arguments) in signatures.items():
            function = functions[name] = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    return SimpleNamespace(**functions)


def table(*functions: Any) -> Any:
    """A C structure of callbacks."""
    return (c_void_p * len(functions))(*(ctypes.cast(each, c_void_p) for each in functions))
