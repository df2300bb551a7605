"""HotSpot's attach protocol, the answers that we read from it, and its file of counters."""

import re
from typing import NamedTuple

from construct import (
    Bytes,
    Const,
    ConstructError,
    Flag,
    Int8ub,
    Int32sb,
    Int32sl,
    Padding,
    Struct,
)

from protocol.errors import ProtocolError

ARGUMENTS = 3  # in every request, whatever the command takes

_UNITS = {"B": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_SIZE = r"(\d+)([BKMG])"
# How each collector begins a line of GC.heap_info about a generation, or about the whole heap.
_SPACE_LINES = (
    re.compile(rf"(?:total|committed) {_SIZE}, used {_SIZE}"),  # Serial, Parallel, CMS, G1
    re.compile(rf"{_SIZE} committed, {_SIZE} used"),  # Shenandoah
)
_Z_LINE = re.compile(rf"ZHeap\s+used {_SIZE}, capacity {_SIZE}")
_EPSILON_LINE = re.compile(rf"^\s*space {_SIZE},\s*(\d+)% used", re.MULTILINE)
_ADDRESSES = re.compile(r"\[0x([0-9a-f]{1,16}),(?: ?0x[0-9a-f]+,)* ?0x([0-9a-f]{1,16})\)")
_METASPACE_LINE = re.compile(rf"Metaspace\s+used {_SIZE},.* committed {_SIZE}")
# A line that goes on, to say that its figures may have wrapped, is of no use.
_C_HEAP_LINE = re.compile(
    rf"^C-Heap outstanding allocations: {_SIZE}, retained: {_SIZE}$", re.MULTILINE
)

_COUNTERS_START = Struct(Const(b"\xca\xfe\xc0\xc0"), "is_little_endian" / Flag, Const(2, Int8ub))
_COUNTERS_HEADER, _COUNTER = {}, {}
for _is_little, _int in ((True, Int32sl), (False, Int32sb)):
    _COUNTERS_HEADER[_is_little] = Struct(Padding(24), "first" / _int, "count" / _int)
    _COUNTER[_is_little] = Struct(
        "length" / _int,
        "name_at" / _int,
        "text_length" / _int,
        "type" / Bytes(1),
        Padding(3),
        "value_at" / _int,
    )
_COUNTER_SIZE = _COUNTER[True].sizeof()


class AttachReply(NamedTuple):
    status: int  # 0 if the command was understood, though it may still have failed
    text: str


class HeapUse(NamedTuple):
    committed: int
    used: int


class CHeapUse(NamedTuple):
    outstanding: int  # handed out by malloc
    retained: int  # freed, and kept in its arenas


class Version(NamedTuple):
    description: str
    release: int  # such as 17, or 0 if it is not known


def encode_request(command: str, *arguments: str) -> bytes:
    words = ["1", command, *arguments] + [""] * (ARGUMENTS - len(arguments))
    return b"".join(word.encode(errors="surrogateescape") + b"\0" for word in words)


def decode_reply(data: bytes) -> AttachReply:
    status, _, text = data.decode(errors="surrogateescape").partition("\n")
    if not re.fullmatch(r"-?[0-9]{1,9}", status):
        raise ProtocolError("the JVM's answer has no status line")
    return AttachReply(int(status), text.strip())


def flag_value(printed: str) -> str:
    """From the answer to `printflag`: `+` or `-` for a switch, and else the value's text."""
    if not (match := re.fullmatch(r"-XX:(?:([+-])\w+|\w+=(.*))", printed, re.DOTALL)):
        raise ProtocolError(f"the JVM says: {printed[:200]}")
    return match[1] or match[2]


def version(printed: str) -> Version:
    """From the answer to VM.version."""
    name, number = printed.partition(" version ")[0], printed.rpartition("JDK ")[2]
    release = re.match("[0-9]{1,4}", number)
    return Version(f"{name} {number}", int(release[0]) if release else 0)


def heap_use(printed: str) -> HeapUse:
    """From the answer to GC.heap_info, which each collector words in its own way."""
    heap = printed.partition("Metaspace")[0]
    if match := _Z_LINE.search(heap):
        return HeapUse(committed=_bytes(match[3], match[4]), used=_bytes(match[1], match[2]))
    for pattern in _SPACE_LINES:
        if spaces := pattern.findall(heap):
            committed = sum(_bytes(*space[:2]) for space in spaces)
            return HeapUse(committed, used=sum(_bytes(*space[2:]) for space in spaces))
    if match := _EPSILON_LINE.search(heap):
        committed = _bytes(match[1], match[2])
        return HeapUse(committed, used=committed * int(match[3]) // 100)
    raise ProtocolError(f"its figures are in a form that is not known: {printed[:200]}")


def heap_addresses(printed: str) -> tuple[int, int] | None:
    """Return where the heap starts and ends, from the answer to GC.heap_info. ZGC does not say."""
    spaces = _ADDRESSES.findall(printed.partition("Metaspace")[0])
    addresses = [int(address, 16) for space in spaces for address in space]
    return (min(addresses), max(addresses)) if addresses else None


def metaspace_use(printed: str) -> HeapUse | None:
    """Return Metaspace's figures, if this answer to GC.heap_info or VM.metaspace has them."""
    if match := _METASPACE_LINE.search(printed):
        return HeapUse(committed=_bytes(match[3], match[4]), used=_bytes(match[1], match[2]))
    return None


def c_heap_use(printed: str) -> CHeapUse | None:
    """Return malloc's figures, if this answer to VM.info has them."""
    if match := _C_HEAP_LINE.search(printed):
        return CHeapUse(outstanding=_bytes(match[1], match[2]), retained=_bytes(match[3], match[4]))
    return None


def decode_counters(data: bytes) -> dict[str, int | str]:
    """The numbers and texts in an `hsperfdata` file, by name. Raises `ProtocolError`."""
    counters: dict[str, int | str] = {}
    try:
        is_little = _COUNTERS_START.parse(data).is_little_endian
        header = _COUNTERS_HEADER[is_little].parse(data)
        at = header.first
        for _ in range(header.count):
            counter = _COUNTER[is_little].parse(data[at : at + _COUNTER_SIZE])
            if counter.length < _COUNTER_SIZE or at < 0:
                raise ProtocolError("the JVM's counters are damaged")
            body = data[at : at + counter.length]
            name, value = _text(body[counter.name_at :]), body[counter.value_at :]
            if counter.type == b"J":
                counters[name] = int.from_bytes(value[:8], "little" if is_little else "big")
            else:
                counters[name] = _text(value[: counter.text_length])
            at += counter.length
    except ConstructError:
        raise ProtocolError("the JVM's counters are cut off or damaged") from None
    return counters


def find_counter(data: bytes, name: str) -> int | None:
    """Return one number of an `hsperfdata` file, or None. It is quicker than decoding them all."""
    at = data.find(name.encode() + b"\0") - _COUNTER_SIZE  # a name follows its counter's header
    try:
        is_little = _COUNTERS_START.parse(data).is_little_endian
        counter = _COUNTER[is_little].parse(data[max(at, 0) : at + _COUNTER_SIZE])
    except ConstructError:
        return None
    if at < 0 or counter.name_at != _COUNTER_SIZE or counter.type != b"J":
        return None
    value_at = at + counter.value_at
    return int.from_bytes(data[value_at : value_at + 8], "little" if is_little else "big")


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")


def _bytes(number: str, unit: str) -> int:
    return int(number[:20]) * _UNITS[unit]
