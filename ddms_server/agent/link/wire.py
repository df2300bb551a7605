"""JDWP and DDM bytes, from the VM's side."""

from __future__ import annotations

import struct
from _codecs import utf_16_be_decode, utf_16_be_encode  # a codec's name would import a module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

HANDSHAKE = b"JDWP-Handshake"
HEADER = struct.Struct(">IIBH")
CHUNK_HEADER = struct.Struct(">4sI")
DDM = 199 << 8 | 1
REPLY = 0x80
NOT_IMPLEMENTED = 99

MAX_DUMP = 0xFFFFFFFF - HEADER.size - CHUNK_HEADER.size
MAX_REQUEST = 1 << 20


def u4(value: int) -> bytes:
    return struct.pack(">I", value)


def _utf16(value: str) -> bytes:
    return utf_16_be_encode(value, "replace")[0]


def text(value: str) -> bytes:
    return u4(len(_utf16(value)) // 2) + _utf16(value)


def texts(data: bytes) -> list[str]:
    found = []
    while data:
        end = 4 + 2 * int.from_bytes(data[:4], "big")
        found.append(utf_16_be_decode(data[4:end], "replace", True)[0])
        data = data[end:]
    return found


def counted(items: list[bytes]) -> bytes:
    return u4(len(items)) + b"".join(items)


class Fields:
    """Reads a request's fields in turn. Raises `struct.error` if there are too few."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def u4(self) -> int:
        return int(self._take(">I"))

    def u8(self) -> int:
        return int(self._take(">Q"))

    def text(self) -> str:
        return utf_16_be_decode(self._take(f"{2 * self.u4()}s"), "replace", True)[0]

    def counted(self, read_item: Callable[[], Any]) -> list[Any]:
        return [read_item() for _ in range(self.u4())]

    def _take(self, layout: str) -> Any:
        [value] = struct.unpack_from(layout, self._data, self._at)
        self._at += struct.calcsize(layout)
        return value


def chunk(tag: bytes, data: bytes) -> bytes:
    return CHUNK_HEADER.pack(tag, len(data)) + data


def hello(pid: int, vm: str, name: str) -> bytes:
    vm_text, name_text = text(vm), text(name)
    lengths, names = vm_text[:4] + name_text[:4], vm_text[4:] + name_text[4:]
    return chunk(b"HELO", u4(1) + u4(pid) + lengths + names)


def own_agent(runtime: str) -> bytes:
    """Return the chunk that promises exact lengths, and asks how each dump was stored."""
    return chunk(b"DSAG", u4(1) + text(runtime))


def goodbye(uncaught: str) -> bytes:
    """Return the chunk for an exit. `uncaught` names the exception or signal, or is empty."""
    return chunk(b"DSBY", text(uncaught))


def features(names: tuple[str, ...]) -> bytes:
    return chunk(b"FEAT", counted(list(map(text, names))))


def heap_info(
    reason: int, time_ms: int, *figures: int | None, machine_bytes: int | None = None
) -> bytes:
    """Return the chunk with the heap's limit, size, allocated bytes and count of objects.

    Each figure is there twice: capped at DDM's 32 bits, and then whole in a tail of ours.
    `machine_bytes` also says that the figures are those of the whole process.
    """
    capped = [min(figure or 0, 0xFFFFFFFF) for figure in figures]
    standard = struct.pack(">IIQB4I", 1, 1, time_ms, reason, *capped)
    machine = _wide(machine_bytes) if machine_bytes else b""
    return chunk(b"HPIF", standard + b"WIDE" + _wide(*figures) + machine)


def allocators(*figures: int | None) -> bytes:
    """Return the chunk with the process's bytes, and three figures of each of two allocators."""
    return chunk(b"DSAL", _wide(*figures))


def _wide(*figures: int | None) -> bytes:
    return b"".join(struct.pack(">q", -1 if figure is None else figure) for figure in figures)


def failure(message: str) -> bytes:
    return chunk(b"FAIL", u4(1) + text(message))


def command(packet_id: int, body: bytes) -> bytes:
    return HEADER.pack(HEADER.size + len(body), packet_id, 0, DDM) + body


def reply(packet_id: int, body: bytes = b"", error: int = 0) -> bytes:
    return HEADER.pack(HEADER.size + len(body), packet_id, REPLY, error) + body


def dump_start(packet_id: int, size: int) -> bytes:
    length = HEADER.size + CHUNK_HEADER.size + size
    return HEADER.pack(length, packet_id, 0, DDM) + CHUNK_HEADER.pack(b"HPDS", size)
