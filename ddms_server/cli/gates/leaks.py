"""The check of --fail-on-leak."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ddms_server.cli.gates.accepted_leaks import AcceptedLeaks
from ddms_server.cli.gates.outcomes import Outcome, broken, could_not_tell, held
from ddms_server.cli.render.output import size
from ddms_server.model.advice import as_typed

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Held

# A healthy program seldom has so much of its heap in one variable, unless that heap is tiny.
DOMINANT_SHARE, LEAST_DOMINANT_BYTES = 0.8, 10 << 20

_INSTEAD = "in its place use --max-bytes, --max-instances, or `ddms diff --max-growth`"


def check_leaks(result: Analysis, is_accepted: AcceptedLeaks, *, needs_rule: bool) -> Outcome:
    """Judge a dump. Unless it `needs_rule`, it may pass though no rule applies to it."""
    if leaks := [leak for leak in result.leaks if not leak.known and not is_accepted(leak)]:
        return broken(*map(_offence, leaks))
    if result.is_profile:
        return _check_profile(result)
    if needs_rule and not has_rule(result):
        return could_not_tell(
            "--fail-on-leak has no rule that applies to this dump: it knows Android's components, "
            f"class loaders and detached DOM trees; {_INSTEAD}"
        )
    if result.needs_mapping:
        return could_not_tell(
            "class names look minified, which hides a leaked Fragment or ViewModel from "
            "--fail-on-leak; give the build's mapping.txt with --mapping"
        )
    if (holder := _dominant_holder(result)) and not is_accepted.as_holder(holder):
        return could_not_tell(
            f"{holder.name} holds {size(_bytes_of(holder))}, nearly all of the heap, and no rule "
            "of --fail-on-leak covers it; if that is no leak, give "
            f"--ignore {as_typed([holder.name])}"
        )
    return held()


def has_rule(result: Analysis) -> bool:
    """Return whether any rule for certain leaks applies to the dump."""
    return bool(result.leak_rules or result.leaks)


def _offence(leak: Held) -> str:
    times = f" {leak.instances:,} times" if leak.instances > 1 else ""
    return (
        f"{leak.class_} has leaked{times}, held by {leak.name or leak.id}; "
        f"to accept that, give --ignore {leak.signature}"
    )


def _check_profile(result: Analysis) -> Outcome:
    if not result.suspects:  # everything was freed
        return held()
    largest = result.suspects[0]
    return could_not_tell(
        f"{size(largest.retained_bytes)} is held by {largest.name or largest.class_}, and "
        f"--fail-on-leak cannot see in a profile whether that has leaked; {_INSTEAD}"
    )


def _dominant_holder(result: Analysis) -> Held | None:
    """Return the finding that holds nearly all of the heap, apart from any certain leaks."""
    total = result.reachable_bytes + result.native_bytes
    leaked = sum(map(_bytes_of, result.leaks))
    least = max(DOMINANT_SHARE * total, LEAST_DOMINANT_BYTES) + leaked
    return next((each for each in result.suspects if _bytes_of(each) >= least), None)


def _bytes_of(finding: Held) -> int:
    return finding.retained_bytes + finding.native_bytes
