"""A process's memory as /proc divides it, which a runtime's own figures then divide further."""

from collections import Counter
from typing import Self

import trio

from ddms_server.local.accounting import glibc
from ddms_server.local.accounting.areas import Area, areas_in, with_uses
from ddms_server.local.accounting.glibc import MallocUse
from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import DdmsError, Disconnected
from ddms_server.model.memory_account import MALLOC, OTHER, MemoryAccount, MemoryPart
from ddms_server.system import memory


class Survey:
    """A process's memory while it is being divided into parts. `account` gives the result.

    Bytes only move between parts, so these always add up to the total. Allocators count pages that
    were never touched, so their figures are cut to what is resident. What nobody claims is `other`.
    """

    def __init__(self, areas: list[Area]) -> None:
        self.malloc: MallocUse | None = None
        self._limit_bytes: int | None = None
        self._start_from(areas)

    @classmethod
    async def of(cls, process: LocalProcess) -> Self:
        """Return what /proc shows of the process. Raises `Disconnected` if it has ended."""
        survey = cls([])
        await survey.read_anew(process)
        return survey

    @classmethod
    def of_total(cls, process_bytes: int) -> Self:
        """Return a survey of a process whose mappings cannot be seen."""
        survey = cls([])
        survey._bytes[OTHER] = process_bytes
        return survey

    async def read_anew(self, process: LocalProcess) -> None:
        """Replace all of it with what /proc shows now. That takes about 10 ms for each GB."""
        await trio.to_thread.run_sync(self._read, process)

    def _read(self, process: LocalProcess) -> None:
        try:
            self._start_from(areas_in(process.read("smaps")))
        except DdmsError:  # of a process that is closed to us, only the total is shown
            self._start_from([])
            self._bytes[OTHER] = memory.private_bytes(process.pid) or 0
        self.malloc = glibc.malloc_use(process.folder / "mem", self.areas)
        self._limit_bytes = memory.limit_of(process.pid)
        if process.has_ended:
            raise Disconnected(f"pid {process.pid} has ended")

    def _start_from(self, areas: list[Area]) -> None:
        self.areas = areas
        self._uses = list(with_uses(areas))
        self._bytes = Counter[str]()
        self._unused: dict[str, int] = {}
        for area, name in self._uses:
            self._bytes[name] += area.held_bytes

    @property
    def total_bytes(self) -> int:
        return self._bytes.total()

    @property
    def shared_bytes(self) -> int:
        """The bytes in shared mappings, which the kernel's count of private memory omits."""
        return sum(area.held_bytes for area in self.areas if area.is_shared)

    def span_of(self, name: str) -> int:
        """Return the size of the areas that /proc shows to be a part's, resident or not."""
        return sum(area.end - area.start for area, use in self._uses if use == name)

    def claim_addresses(self, name: str, start: int, end: int) -> None:
        """Give a part the areas that begin in a range of addresses."""
        for area, former in self._uses:
            if start <= area.start < end:
                self._bytes[former] -= area.held_bytes
                self._bytes[name] += area.held_bytes

    def claim(self, name: str, most_bytes: int, source: str = OTHER) -> int:
        """Move up to `most_bytes` of what `source` has in use to a part. Return how many moved."""
        available = self._bytes[source] - self._unused.get(source, 0)
        moved = max(min(most_bytes, available), 0)
        self._bytes[source] -= moved
        self._bytes[name] += moved
        return moved

    def note_in_use(self, name: str, used_bytes: int) -> None:
        """Record that a part uses only `used_bytes` of its present size, and the rest is unused."""
        self._unused[name] = max(self._bytes[name] - max(used_bytes, 0), 0)

    def settle_malloc(self) -> int:
        """Correct the `malloc` part by malloc's own figures, if there are any.

        This records the arenas' unused bytes, and moves malloc's separate mappings out of `other`.
        Return how many bytes of those mappings `other` could not supply, which were never touched.
        """
        if not self.malloc:
            return 0
        if self.areas:  # an arena that cannot grow in place goes on in plain mappings
            self.claim(MALLOC, self.malloc.in_arenas - self.span_of(MALLOC))
        self.note_in_use(MALLOC, self.malloc.in_arenas)
        return self.malloc.mapped - self.claim(MALLOC, self.malloc.mapped)

    def account(self) -> MemoryAccount:
        """Return the parts that have any bytes, largest first."""
        parts = [
            MemoryPart(name, size, unused_bytes=self._unused.get(name))
            for name, size in self._bytes.most_common()
            if size
        ]
        return MemoryAccount(self.total_bytes, parts, limit_bytes=self._limit_bytes)
