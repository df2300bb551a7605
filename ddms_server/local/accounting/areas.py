"""A process's mappings as `smaps` lists them, and what each is used for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ddms_server.model.memory_account import CODE, HEAP, MALLOC, OTHER, SHARED, THREADS

ARENA_SPAN = 64 << 20  # glibc reserves this much, so aligned, for each heap of a thread's arena
LARGEST_GUARD = 256 << 10  # below a stack: HotSpot's is four pages, and a page may be 64 KiB
# Above a WebAssembly memory, which is often aligned as an arena is. The guard below one is 2 GiB.
LEAST_WASM_GUARD = 3 << 30

_AREA = re.compile(
    r"^(?P<start>[0-9a-f]+)-(?P<end>[0-9a-f]+) (?P<permissions>\S+) \S+ \S+ \S+ *(?P<file>.*)"
    r"(?P<rows>(?:\n[A-Z].*)*)",
    re.MULTILINE,
)
_SHARED_MEMORY = ("/dev/zero", "/memfd:", "/SYSV", "/dev/shm/", "[anon_shmem:")
_ZGC_HEAP = "/memfd:java_heap"
_NOT_RESERVED, _HAS_GUARD_INSIDE = "nr", "gu"  # among the kernel's VmFlags


class Area(NamedTuple):
    """One mapping. `held_bytes` is what it has in RAM or swap that no file on a disk backs."""

    start: int
    end: int
    permissions: str
    file: str
    flags: list[str]
    held_bytes: int

    @property
    def is_shared(self) -> bool:
        return self.permissions.endswith("s")

    @property
    def is_inaccessible(self) -> bool:
        return not self.file and self.permissions.startswith("---")


def areas_in(smaps: str) -> list[Area]:
    """Return the mappings that the text of an `smaps` file lists, in order of address."""
    return [_area_of(match) for match in _AREA.finditer(smaps)]


def with_uses(areas: list[Area]) -> Iterator[tuple[Area, str]]:
    """Yield each area with the name of the part that it belongs to, as far as its shape tells."""
    ending_at = {area.end: area for area in areas}
    starting_at = {area.start: area for area in areas}
    for area in areas:
        yield area, _use_of(area, below=ending_at.get(area.start), above=starting_at.get(area.end))


def _area_of(match: re.Match[str]) -> Area:
    rows = match["rows"]
    if match["permissions"].endswith("s"):
        # By its share, since ZGC maps each page three times and workers map each other's.
        held = _bytes_in(rows, "Pss") if match["file"].startswith(_SHARED_MEMORY) else 0
    else:
        held = _bytes_in(rows, "Anonymous") + _bytes_in(rows, "Private_Hugetlb")
    return Area(
        start=int(match["start"], 16),
        end=int(match["end"], 16),
        permissions=match["permissions"],
        file=match["file"],
        flags=_row(rows, "VmFlags").split(),
        held_bytes=held + _bytes_in(rows, "Swap"),
    )


def _row(rows: str, key: str) -> str:
    return rows.partition(f"\n{key}:")[2].partition("\n")[0]


def _bytes_in(rows: str, key: str) -> int:
    return int(_row(rows, key).removesuffix("kB") or 0) * 1024


def _use_of(area: Area, below: Area | None, above: Area | None) -> str:
    if area.file.startswith(_ZGC_HEAP):
        return HEAP
    if area.is_shared:
        return SHARED
    if area.file == "[heap]" or _is_arena(area, above):
        return MALLOC
    if area.file == "[stack]" or _is_stack(area, below):
        return THREADS
    if "x" in area.permissions or area.file.startswith("/"):  # compiled code, or a library's data
        return CODE
    return OTHER


def _is_arena(area: Area, above: Area | None) -> bool:
    """Return whether it is the used start of an aligned span, as glibc makes for its arenas."""
    if area.file or area.start % ARENA_SPAN or _NOT_RESERVED not in area.flags:
        return False
    rest_of_span = -area.end % ARENA_SPAN
    reserved_above = above.end - above.start if above and above.is_inaccessible else 0
    # More than the rest of its span, if that has merged with the next reservation.
    return rest_of_span <= reserved_above < LEAST_WASM_GUARD


def _is_stack(area: Area, below: Area | None) -> bool:
    """Return whether it has a guard below it. Space that a runtime merely reserves is no guard."""
    if area.file or _NOT_RESERVED in area.flags:
        return False
    if _HAS_GUARD_INSIDE in area.flags:
        return True
    if not below or not below.is_inaccessible or _NOT_RESERVED in below.flags:
        return False
    return below.end - below.start <= LARGEST_GUARD
