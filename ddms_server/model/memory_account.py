"""All of a process's memory, divided into parts."""

from dataclasses import dataclass

from ddms_server.model.serial import Serializable


@dataclass(frozen=True)
class MemoryPart:
    """One use of memory: `heap`, `malloc`, `classes`, `threads`, `direct`, `code` or `other`.

    A runtime may add names of its own. `unused_bytes` is the share of `bytes` that the program has
    freed and its allocator keeps, or None if that is not known.
    """

    name: str
    bytes: int
    unused_bytes: int | None = None


@dataclass(frozen=True)
class MemoryAccount(Serializable):
    """A process's private memory, and the parts that add up to it.

    `limit_bytes` is what its cgroup allows, or None if nothing limits it.
    """

    process_bytes: int
    parts: list[MemoryPart]
    limit_bytes: int | None = None
