"""What the decoder makes of a VM's bytes, besides the typed chunks themselves."""

from dataclasses import dataclass

from protocol.chunks import Chunk
from protocol.hprof import Framing
from protocol.jdwp import Operation


@dataclass(frozen=True)
class Handshake:
    pass


@dataclass(frozen=True)
class Command:
    """A command from the VM that is not DDM, such as a JDWP event."""

    operation: Operation
    body: bytes


@dataclass(frozen=True)
class Reply:
    """The end of a reply. A DDM reply has no `body`; its `chunk` also came before, as an event."""

    id: int
    error: int
    body: bytes = b""
    chunk: Chunk | None = None


@dataclass(frozen=True)
class Skipped:
    """A chunk, or with no `tag` a whole packet, that was passed over without being kept."""

    tag: str | None
    length: int
    why: str


@dataclass(frozen=True)
class DumpStarted:
    length: int
    framing: Framing
    """Kept up to date with the `DumpData` so far."""


@dataclass(frozen=True)
class DumpData:
    data: memoryview
    """A view of the bytes that were fed, valid until they are reused."""


@dataclass(frozen=True)
class DumpEnded:
    pass


Event = Handshake | Command | Reply | Chunk | Skipped | DumpStarted | DumpData | DumpEnded
