"""The checksums of a folder's class files, in the form that a dump's facts store."""

import base64
import struct
import zlib
from collections.abc import Iterable

_CRC = struct.Struct(">I")


def checksum_of(entry_name: bytes, data: bytes) -> int:
    """Return the CRC-32 of a file and its name in the folder, which may have other builds below."""
    return zlib.crc32(entry_name + data)


def packed(crcs: Iterable[int]) -> str:
    """Return CRC-32s as one text. It has no names, so that thousands fit at a dump's end."""
    return base64.b64encode(b"".join(map(_CRC.pack, sorted(crcs)))).decode()


def unpacked(text: str) -> set[int]:
    """Return the CRC-32s in a text. Raises `ValueError` if it is damaged."""
    data = base64.b64decode(text, validate=True)
    if len(data) % _CRC.size:
        raise ValueError("a checksum is cut short")
    return {crc for (crc,) in _CRC.iter_unpack(data)}
