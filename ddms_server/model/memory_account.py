"""All of a process's memory, divided into parts."""

from dataclasses import dataclass

from ddms_server.model.serial import Serializable

HEAP = "heap"  # the runtime's objects; in a Python, those of up to 512 bytes
MALLOC = "malloc"
CLASSES = "classes"  # a JVM's Metaspace
THREADS = "threads"  # their stacks
DIRECT = "direct"  # the bytes of buffers, which lie outside the heap
CODE = "code"  # compiled code, and the data of libraries
SHARED = "shared"  # the process's share of memory that others may map too
OTHER = "other"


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
