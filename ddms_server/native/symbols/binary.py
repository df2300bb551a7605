"""One executable or library, with its debug information wherever that lies."""

import os
import struct
from collections.abc import Iterator
from ctypes import byref, c_uint64, c_void_p, create_string_buffer, string_at
from functools import cached_property

from ddms_server.native import libdw
from ddms_server.native.symbols.dwarf import Call, Dwarf, Ranges

_SYMBOL = struct.Struct("<4xB11xQ")  # of a `GElf_Sym`: its kind and binding, and its size
_FUNCTION_KINDS = (2, 10)  # plain, and chosen at load time


class Binary:
    """It reads the open file `fd`, or takes the descriptor of a `copy` and reads that.

    libdw looks for a separate debug file by build id, and by `.gnu_debuglink` near `path`. It asks
    debuginfod only if DEBUGINFOD_URLS is set. Addresses are those that the file was linked for. Not
    for two threads at once.
    """

    def __init__(self, path: bytes, fd: int, copy: int | None = None) -> None:
        self._dw = dw = libdw.load()
        self._finder = libdw.DEBUG_FILE_FINDER(self._find_debug_file)
        self._finders = libdw.table(None, self._finder, None, None)
        session = dw.dwfl_begin(self._finders)
        lent = os.dup(fd) if copy is None else copy
        self._module = dw.dwfl_report_elf(session, path, path, lent, 0, True)
        dw.dwfl_report_end(session, None, None)
        if self._module:
            # libdw has mapped the bytes. From the descriptor it only learns which file is the
            # original, which it would otherwise take for the debug file of the copy.
            os.dup2(fd, lent, inheritable=False)
        else:
            os.close(lent)
        self.build_id = self._read_build_id() if self._module else ""

    def calls_at(self, address: int) -> list[Call]:
        """Innermost first. There is always one, whose name may be empty."""
        dwarf, bias = self._dwarf
        *inlined, own = (dwarf and dwarf.calls_at(address - bias)) or [Call(b"", b"", 0)]
        if not own.function and (name := self._symbols.at(address)):
            own = own._replace(function=string_at(name).partition(b"@")[0])
        return [*inlined, own]

    def _find_debug_file(self, *query: int | None) -> int:
        """Return a debug file's descriptor, or -1.

        With no build id and no link, libdw would take any file of a likely name, of any build.
        """
        *_, link, _checksum, _found_path = query
        if not (self.build_id or link):
            return -1
        return int(self._dw.dwfl_standard_find_debuginfo(*query))

    def _read_build_id(self) -> str:
        bits = c_void_p()
        size = self._dw.dwfl_module_build_id(self._module, byref(bits), byref(c_uint64()))
        return string_at(bits, size).hex() if size > 0 else ""

    @cached_property
    def _dwarf(self) -> tuple[Dwarf | None, int]:
        bias = c_uint64()
        handle = self._module and self._dw.dwfl_module_getdwarf(self._module, byref(bias))
        return Dwarf(handle) if handle else None, bias.value

    @cached_property
    def _symbols(self) -> Ranges[int]:
        """Where each name is. libdw's own lookup would read the whole table for each address."""
        return Ranges(self._functions() if self._module else ())

    def _functions(self) -> Iterator[tuple[int, int, int]]:
        symbol, start = create_string_buffer(_SYMBOL.size), c_uint64()
        read, start_address = self._dw.dwfl_module_getsym_info, byref(start)
        for index in range(self._dw.dwfl_module_getsymtab(self._module)):
            name = read(self._module, index, symbol, start_address, None, None, None)
            kind, size = _SYMBOL.unpack(symbol)
            if name and size and kind & 0xF in _FUNCTION_KINDS:
                yield start.value, start.value + size, name
