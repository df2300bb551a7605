"""DDM chunks as typed values.

A tag means one thing from the debugger and another from the VM, so each direction has its own
table. The VM's HPDS chunk, the dump itself, is in neither: the decoder streams it.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, ClassVar, TypeVar

from construct import (
    Const,
    Construct,
    ConstructError,
    Flag,
    Int8ub,
    Int32ub,
    Int64sb,
    Int64ub,
    Mapping,
    Struct,
)

from protocol.errors import ProtocolError
from protocol.fields import FOUR_LETTERS, TEXT, counted, record, tail, text_of, units_of

CHUNK_HEADER = Struct("tag" / FOUR_LETTERS, "length" / Int32ub)
QUICK_CHUNK_HEADER = struct.Struct(">4sI")
CHUNK_HEADER_SIZE = 8
DUMP_TAG = "HPDS"

MAX_FEATURES = 256
MAX_HEAPS = 16
MAX_WATCHED = 1 << 14  # items in any list of a watch


class Chunk:
    tag: ClassVar[str]
    layout: "ClassVar[Construct[Any, Any]]"

    @classmethod
    def decode(cls, data: bytes) -> "Chunk":
        chunk: Chunk = cls.layout.parse(data)
        return chunk

    def encode(self) -> bytes:
        """Return the chunk with its header. Raises `ProtocolError` if a value does not fit."""
        try:
            data = self.layout.build(self)
        except ConstructError:
            raise ProtocolError(f"a value does not fit the layout of {self.tag}") from None
        return CHUNK_HEADER.build({"tag": self.tag, "length": len(data)}) + data


C = TypeVar("C", bound=Chunk)


class Direction(dict[str, type[Chunk]]):
    """The chunk types that one side sends, by tag."""

    def chunk(self, tag: str, *fields: "Construct[Any, Any]") -> Callable[[type[C]], type[C]]:
        def declare(cls: type[C]) -> type[C]:
            cls.tag, cls.layout = tag, record(cls, Struct(*fields))
            self[tag] = cls
            return cls

        return declare

    def decode(self, tag: str, data: bytes) -> Chunk:
        """Surplus bytes are ignored, since chunks grow at the end from release to release."""
        try:
            return self[tag].decode(data)
        except ConstructError:
            raise ProtocolError(f"its {len(data)} bytes do not fit the layout") from None


FROM_DEBUGGER = Direction()
FROM_VM = Direction()


@FROM_DEBUGGER.chunk("HELO", "version" / Int32ub)
@dataclass(frozen=True)
class HelloRequest(Chunk):
    version: int = 1


@FROM_VM.chunk(
    "HELO",
    "version" / Int32ub,
    "pid" / Int32ub,
    "vm_name_units" / units_of("vm_name"),
    "app_name_units" / units_of("app_name"),
    "vm_name" / text_of("vm_name_units"),
    "app_name" / text_of("app_name_units"),
    "user_id" / tail(Int32ub),
    "abi" / tail(TEXT),
    "vm_flags" / tail(TEXT),
    "native_debuggable" / tail(Int8ub),
    "package" / tail(TEXT),
    "stage" / tail(FOUR_LETTERS),
)
@dataclass(frozen=True)
class Hello(Chunk):
    version: int
    pid: int
    vm_name: str
    app_name: str
    user_id: int | None = None
    abi: str | None = None
    vm_flags: str | None = None
    native_debuggable: int | None = None
    package: str | None = None
    stage: str | None = None


@FROM_DEBUGGER.chunk("FEAT")
@dataclass(frozen=True)
class FeaturesRequest(Chunk):
    pass


@FROM_VM.chunk("FEAT", "names" / counted(TEXT, MAX_FEATURES))
@dataclass(frozen=True)
class Features(Chunk):
    names: tuple[str, ...]


@FROM_VM.chunk("APNM", "name" / TEXT, "user_id" / tail(Int32ub), "package" / tail(TEXT))
@dataclass(frozen=True)
class AppName(Chunk):
    name: str
    user_id: int | None = None
    package: str | None = None


@FROM_VM.chunk("WAIT", "reason" / Int8ub)
@dataclass(frozen=True)
class Waiting(Chunk):
    reason: int


@FROM_VM.chunk("STAG", "stage" / FOUR_LETTERS)
@dataclass(frozen=True)
class Stage(Chunk):
    stage: str


@FROM_VM.chunk("FAIL", "code" / Int32ub, "message" / TEXT)
@dataclass(frozen=True)
class Failure(Chunk):
    code: int
    message: str


class When(IntEnum):
    NEVER = 0
    NOW = 1
    NEXT_GC = 2
    EVERY_GC = 3


@FROM_DEBUGGER.chunk("HPIF", "when" / Mapping(Int8ub, {when: when.value for when in When}))
@dataclass(frozen=True)
class HeapInfoRequest(Chunk):
    when: When

    @cache  # noqa: B019  (there are four)
    def encode(self) -> bytes:
        return super().encode()


@dataclass(frozen=True)
class HeapRecord:
    id: int
    device_ms: int
    reason: int
    max_bytes: int
    size_bytes: int
    allocated_bytes: int
    objects: int


_HEAP = Struct(
    "id" / Int32ub,
    "device_ms" / Int64ub,
    "reason" / Int8ub,
    "max_bytes" / Int32ub,
    "size_bytes" / Int32ub,
    "allocated_bytes" / Int32ub,
    "objects" / Int32ub,
)


@dataclass(frozen=True)
class WideFigures:
    """A private tail of HPIF, for heaps past 32 bits. A negative figure is unknown."""

    max_bytes: int
    size_bytes: int
    allocated_bytes: int
    objects: int


_WIDE = Struct(Const(b"WIDE"), *(name / Int64sb for name in WideFigures.__annotations__))
_ONE_HEAP, _WIDE_TAIL = struct.Struct(">IIQB4I"), struct.Struct(">4x4q")
_MACHINE_TAIL = struct.Struct(">q")


@FROM_VM.chunk(
    "HPIF",
    "heaps" / counted(record(HeapRecord, _HEAP), MAX_HEAPS),
    "wide" / tail(record(WideFigures, _WIDE)),
    "machine_bytes" / tail(Int64sb),
)
@dataclass(frozen=True)
class HeapInfo(Chunk):
    heaps: tuple[HeapRecord, ...]
    wide: WideFigures | None = None
    machine_bytes: int | None = None
    """A second private tail, from an agent whose figures are those of its whole process."""

    @classmethod
    def decode(cls, data: bytes) -> Chunk:
        """Samples are the one frequent chunk, so the usual shapes skip construct."""
        if len(data) >= _ONE_HEAP.size and (fields := _ONE_HEAP.unpack_from(data))[0] == 1:
            heaps, rest = (HeapRecord(*fields[1:]),), data[_ONE_HEAP.size :]
            if not rest:
                return cls(heaps)
            if len(rest) >= _WIDE_TAIL.size and rest.startswith(b"WIDE"):
                wide, last = WideFigures(*_WIDE_TAIL.unpack_from(rest)), rest[_WIDE_TAIL.size :]
                if not last:
                    return cls(heaps, wide)
                if len(last) == _MACHINE_TAIL.size:
                    return cls(heaps, wide, *_MACHINE_TAIL.unpack(last))
        return super().decode(data)


@FROM_DEBUGGER.chunk("HPGC")
@dataclass(frozen=True)
class CollectRequest(Chunk):
    pass


@FROM_DEBUGGER.chunk(DUMP_TAG, "in_process" / tail(Int8ub))
@dataclass(frozen=True)
class DumpRequest(Chunk):
    in_process: int | None = None
    """A private tail: 1 asks our Python agent not to fork."""


@FROM_DEBUGGER.chunk("MPRQ")
@dataclass(frozen=True)
class ProfilingRequest(Chunk):
    pass


@FROM_VM.chunk("MPRQ", "mode" / Int8ub)
@dataclass(frozen=True)
class Profiling(Chunk):
    mode: int


@FROM_VM.chunk("DSAG", "version" / Int32ub, "runtime" / TEXT)
@dataclass(frozen=True)
class OwnAgent(Chunk):
    """Private: the sender announces exact lengths, and wants a `DumpOutcome` for each dump."""

    version: int
    runtime: str


@FROM_VM.chunk("DSNB")
@dataclass(frozen=True)
class WantsNumber(Chunk):
    """Private, before the hello: if another process has the sender's name, add a number to it."""


@FROM_VM.chunk("DSBY", "uncaught" / TEXT)
@dataclass(frozen=True)
class Goodbye(Chunk):
    """Private: the sender is shutting down. `uncaught` is any exception or signal to blame."""

    uncaught: str


@FROM_DEBUGGER.chunk("DSOC", "state" / TEXT, "id" / TEXT, "error" / TEXT)
@dataclass(frozen=True)
class DumpOutcome(Chunk):
    """Private: how the last dump was stored. It is a command, since replies abort old ART."""

    state: str
    id: str
    error: str


@FROM_DEBUGGER.chunk("DSRS")
@dataclass(frozen=True)
class ResetRequest(Chunk):
    """Private: the allocation profiler is to count from nothing."""


@FROM_DEBUGGER.chunk("DSAL", "with_malloc" / Int8ub)
@dataclass(frozen=True)
class AllocatorsRequest(Chunk):
    """Private: the Python agent is to reply with `Allocators`."""

    with_malloc: int


@FROM_VM.chunk(
    "DSAL",
    "process_bytes" / Int64sb,
    "arenas" / Int64sb,
    "blocks_in_use" / Int64sb,
    "empty_pools" / Int64sb,
    "malloc_arenas" / Int64sb,
    "malloc_in_use" / Int64sb,
    "malloc_mapped" / Int64sb,
)
@dataclass(frozen=True)
class Allocators(Chunk):
    """Private: the bytes of CPython's allocator, and of malloc. A negative figure is unknown."""

    process_bytes: int
    arenas: int
    blocks_in_use: int
    empty_pools: int
    malloc_arenas: int
    malloc_in_use: int
    malloc_mapped: int


def _records(make: type, *fields: "Construct[Any, Any]") -> "Construct[Any, Any]":
    return counted(record(make, Struct(*fields)), MAX_WATCHED)


_PLACE = "file" / TEXT, "line" / Int32ub, "function" / TEXT


@dataclass(frozen=True)
class CodeLine:
    """A line that, by its code, `adds` or `removes`."""

    kind: str
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class WatchedHolder:
    """The ids, in a dump, of a holder's `containers` and of the objects on the `way` to them."""

    containers: tuple[int, ...]
    way: tuple[int, ...]
    lines: tuple[CodeLine, ...]


@FROM_DEBUGGER.chunk(
    "DSWB",
    "milliseconds" / Int32ub,
    "holders"
    / _records(
        WatchedHolder,
        "containers" / counted(Int64ub, MAX_WATCHED),
        "way" / counted(Int64ub, MAX_WATCHED),
        "lines" / _records(CodeLine, "kind" / TEXT, *_PLACE),
    ),
)
@dataclass(frozen=True)
class BeginWatch(Chunk):
    """Private: the Python agent is to watch holders, for so long at most."""

    milliseconds: int
    holders: tuple[WatchedHolder, ...]


@FROM_VM.chunk("DSWB")
@dataclass(frozen=True)
class WatchBegun(Chunk):
    pass


@FROM_DEBUGGER.chunk("DSWE")
@dataclass(frozen=True)
class EndWatch(Chunk):
    """Private: the Python agent is to end its watch, and reply with `WatchEnded`."""


@dataclass(frozen=True)
class SeenFrame:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class SeenLine:
    """The first of the `stack` is a line that `adds` or `removes`, and did so many `times`."""

    kind: str
    times: int
    stack: tuple[SeenFrame, ...]


@dataclass(frozen=True)
class SeenHolder:
    lines: tuple[SeenLine, ...]
    is_whole: bool
    milliseconds: int
    notes: tuple[str, ...]


@FROM_VM.chunk(
    "DSWE",
    "holders"
    / _records(
        SeenHolder,
        "lines"
        / _records(
            SeenLine, "kind" / TEXT, "times" / Int32ub, "stack" / _records(SeenFrame, *_PLACE)
        ),
        "is_whole" / Flag,
        "milliseconds" / Int32ub,
        "notes" / counted(TEXT, MAX_WATCHED),
    ),
)
@dataclass(frozen=True)
class WatchEnded(Chunk):
    holders: tuple[SeenHolder, ...]
