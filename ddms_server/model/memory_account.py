"""All of a process's memory, divided into parts."""

from dataclasses import dataclass, replace

from ddms_server.model.serial import Serializable

HEAP = "heap"  # the runtime's objects; in a Python, those of up to 512 bytes
MALLOC = "malloc"
CLASSES = "classes"  # a JVM's Metaspace
THREADS = "threads"  # their stacks
DIRECT = "direct"  # the bytes of buffers, which lie outside the heap
CODE = "code"  # compiled code, and the data of libraries
SHARED = "shared"  # the process's share of memory that others may map too
OTHER = "other"
UNSORTED = "unsorted"  # only in a sample: what was gained since the parts were last found

NEGLIGIBLE = 256 << 10  # a change of the total for which a sample's parts are not adjusted


@dataclass(frozen=True)
class MemoryPart:
    """One use of memory: `heap`, `malloc`, `classes`, `threads`, `direct`, `code` or `other`.

    A runtime may add names of its own. `unused_bytes` is the share of `bytes` that the program has
    freed and its allocator keeps, or None if that is not known.
    """

    name: str
    bytes: int
    unused_bytes: int | None = None

    def scaled(self, factor: float) -> "MemoryPart":
        """Return the part with both of its figures multiplied by `factor`."""
        unused = self.unused_bytes and int(self.unused_bytes * factor)
        return MemoryPart(self.name, int(self.bytes * factor), unused_bytes=unused)


@dataclass(frozen=True)
class MemoryAccount(Serializable):
    """A process's private memory, and the parts that add up to it.

    `limit_bytes` is what its cgroup allows, or None if nothing limits it.
    """

    process_bytes: int
    parts: list[MemoryPart]
    limit_bytes: int | None = None

    def at_total(self, process_bytes: int) -> "MemoryAccount":
        """Return an estimate for a later time, of which only the total is known.

        A gain becomes a part of its own, and a loss is shared among the parts.
        """
        change = process_bytes - self.process_bytes
        if abs(change) <= NEGLIGIBLE:
            return self
        if change > 0:
            parts = [*self.parts, MemoryPart(UNSORTED, change)]
        else:
            parts = [part.scaled(process_bytes / self.process_bytes) for part in self.parts]
        return replace(self, process_bytes=sum(part.bytes for part in parts), parts=parts)
