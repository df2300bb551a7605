"""The checks of a size: --max-bytes, --max-peak and --max-growth."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ddms_server.cli.gates.outcomes import Outcome, broken, could_not_tell, held
from ddms_server.cli.render.output import signed_size, size
from ddms_server.model.advice import on_linux

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Diff


def check_bytes(result: Analysis, max_bytes: int) -> Outcome:
    amount = result.reachable_bytes + result.native_bytes
    budget = f"--max-bytes {size(max_bytes)}"
    if result.is_profile:  # in a difference, what one function freed excuses no other
        amount = sum(max(row.shallow_bytes, 0) for row in result.classes)
    if amount > max_bytes:
        holders = (s.name or s.class_ for s in result.suspects if s.retained_bytes >= 0)
        most = f", most by {largest}" if (largest := next(holders, None)) else ""
        return broken(f"{size(amount)} is held{most}, over {budget}")
    if amount + result.suspicious_bytes > max_bytes:
        return broken(
            f"{size(amount)} is held, and the process has "
            f"{size(result.suspicious_bytes)} more that the dump does not explain; "
            f"together they are over {budget}" + on_linux(". `ddms native` shows who allocated it")
        )
    return held()


def check_peak(result: Analysis, max_peak: int) -> Outcome:
    if result.peak_bytes is None:
        return could_not_tell(
            "--max-peak needs a dump of Python"
            + on_linux(" or a profile of `ddms native`")
            + "; use --max-bytes"
        )
    if result.peak_bytes > max_peak:
        peak, budget = size(result.peak_bytes), size(max_peak)
        return broken(f"the process had {peak} at its peak, over --max-peak {budget}")
    return held()


def check_growth(result: Diff, max_growth: int) -> Outcome:
    budget, unexplained = f"--max-growth {size(max_growth)}", result.unexplained_growth_bytes
    in_heap = result.bytes_delta if result.held_bytes_delta is None else result.held_bytes_delta
    growth = in_heap + result.native_bytes_delta
    if growth > max_growth:
        return broken(f"the heap grew {size(growth)}{_largest_gain(result, growth)}, over {budget}")
    if unexplained and growth + unexplained > max_growth:
        return broken(
            f"the heap changed by {signed_size(growth)}, and the process gained "
            f"{size(unexplained)} that the dumps do not explain; "
            f"together they are over {budget}{_largest_part(result)}"
        )
    return held()


def _largest_part(result: Diff) -> str:
    """Return words for the part that has most of the unexplained growth, and for what to do."""
    if not result.outside_heap:
        return ""
    part = max(result.outside_heap, key=lambda each: each.unexplained_bytes)
    advice = f"; try `{part.next_command}`" if part.next_command else ""
    return f". Most is in its {part.name} memory{advice}"


def _largest_gain(result: Diff, growth: int) -> str:
    """Return words for the holder, or else the class, that gained most, and for how much."""
    holders = [*result.holders, *result.levelled_off]
    gains = [(each.bytes_delta, each.name) for each in holders]
    gains = gains or [(each.bytes_delta, each.name) for each in result.classes]
    if not gains:
        return ""
    gain, name = max(gains)
    return f", most in {name}" if 2 * gain > growth else f", {size(gain)} of it in {name}"
