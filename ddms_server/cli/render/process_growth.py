"""What a process gained outside its heap, for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ddms_server.cli.render.output import line, signed_size, size

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff, PartGrowth

LEAST_SHARE = 0.1  # of a part's gain; a smaller one is within the noise


def outside_heap(result: Diff) -> None:
    """Print each part that grew. One that is no cause for worry gets a single line."""
    for part in result.outside_heap:
        gain = f"Outside the heap, {part.name} {signed_size(part.bytes_delta)}"
        if part.course == "levelled":
            line(f"{gain}, and then it levelled off")
            continue
        if result.verdict == "steady":  # as beside a cache that is filling
            line(f"{gain}, which objects in the dump own")
            continue
        line(gain + _shares(part))
        is_uneven = part.course == "unsettled" and len(part.bytes) > 2
        doubt = "; this may have ended" if is_uneven else ""
        line(f"  in each dump: {', '.join(map(size, part.bytes))}{doubt}")
        line(f"  {part.advice}.")
        if part.next_command:
            line(f"  Next: {part.next_command}")


def _shares(part: PartGrowth) -> str:
    """Return words for the shares of a part's gain that are only kept, and that are unexplained."""
    shares = []
    if 0 < part.unexplained_bytes < (1 - LEAST_SHARE) * part.bytes_delta:
        shares.append(f"{size(part.unexplained_bytes)} is unexplained")
    if (unused := part.unused_bytes_delta or 0) >= LEAST_SHARE * part.bytes_delta:
        shares.append(f"the allocator merely keeps {size(min(unused, part.bytes_delta))}")
    return f", of which {' and '.join(shares)}" if shares else ""
