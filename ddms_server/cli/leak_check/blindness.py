"""Keeping a check from passing on a steady heap, while memory that it cannot see has grown."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.model.memory_account import MALLOC
from ddms_server.model.text import format_size

if TYPE_CHECKING:
    from ddms_server.heap.results import Diff

LEAST_GAIN = 1 << 20  # bytes; a process's total sways by less even while it does nothing


def doubted_if_blind(diff: Diff, accepted: AcceptedLeaks) -> Diff:
    """Return the comparison, made `unknown` if it is steady only since a gain was unseen."""
    gain = diff.process_bytes_delta or 0
    is_blind = diff.unseen_parts and gain >= LEAST_GAIN and not accepted.accepts_part(MALLOC)
    if diff.verdict != "steady" or not is_blind:
        return diff
    doubt = (
        f"its heap is steady, but the process gained {format_size(gain)} that could not be looked "
        "into. Run ddms on its machine, with the permission to trace it; or check only the heap, "
        f"with --ignore {MALLOC}"
    )
    return replace(diff, verdict="unknown", verdict_text=f"Unknown: {doubt}.", warnings=[doubt])
