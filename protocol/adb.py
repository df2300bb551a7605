"""The adb server's protocol, and the device's shell and sync services."""

from collections.abc import Iterator

from construct import Bytes, Int8ul, Int32ul, Struct

from protocol.errors import ProtocolError

OKAY, FAIL = b"OKAY", b"FAIL"
LENGTH_SIZE = 4

SHELL_FRAME = Struct("kind" / Int8ul, "length" / Int32ul)
SHELL_EXIT = 3

SYNC_FRAME = Struct("kind" / Bytes(4), "length" / Int32ul)
STAT_REPLY = Struct("kind" / Bytes(4), "mode" / Int32ul, "size" / Int32ul, "mtime" / Int32ul)
DATA, DONE = b"DATA", b"DONE"
MAX_SYNC_DATA = 64 << 10


def encode_request(service: str) -> bytes:
    data = service.encode(errors="replace")
    return b"%04x%s" % (len(data), data)


def decode_length(digits: bytes) -> int:
    if not all(digit in b"0123456789abcdefABCDEF" for digit in digits):
        raise ProtocolError(f"expected four hex digits from adb, got {digits!r}")
    return int(digits, 16)


def encode_sync(kind: bytes, path: str) -> bytes:
    data = path.encode()
    return SYNC_FRAME.build({"kind": kind, "length": len(data)}) + data


def decode_devices(block: str) -> dict[str, str]:
    """Each serial's state."""
    return {serial: state for serial, _, state in _rows(block) if state}


def decode_pids(block: str) -> set[int]:
    return {int(word) for word in block.split() if word.isdecimal()}


def _rows(block: str) -> Iterator[tuple[str, str, str]]:
    return (line.partition("\t") for line in block.splitlines())
