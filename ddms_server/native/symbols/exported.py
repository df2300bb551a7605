"""What a 64-bit ELF file offers to the dynamic linker."""

import os
import struct
from contextlib import suppress

_HEADER = struct.Struct("<40xQ12xH")  # where its sections are listed, and how many
_SECTION = struct.Struct("<4xI16xQQI20x")  # its kind, offset and size, and the section it refers to
_SYMBOL = struct.Struct("<I2xH16x")  # where its name is, and its section if it is defined
_DYNAMIC_SYMBOLS = 11
LARGEST_TABLE = 64 << 20  # bytes; ten times the exported names of LLVM


def exports(fd: int, name: bytes) -> bool:
    """Return whether an open file defines a dynamic symbol; False if its tables cannot be read."""

    def read(offset: int, size: int) -> bytes:
        return os.pread(fd, min(size, LARGEST_TABLE), offset)

    with suppress(OSError, OverflowError, LookupError, struct.error):
        listed_at, count = _HEADER.unpack(read(0, _HEADER.size))
        sections = list(_SECTION.iter_unpack(read(listed_at, count * _SECTION.size)))
        for kind, offset, size, link in sections:
            if kind == _DYNAMIC_SYMBOLS:
                _, names_offset, names_size, _ = sections[link]
                names = read(names_offset, names_size)
                defined = (at for at, section in _SYMBOL.iter_unpack(read(offset, size)) if section)
                return any(names.startswith(name + b"\0", at) for at in defined)
    return False
