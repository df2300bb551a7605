"""Whether a program leaks, from the courses of its holders and of the rest of its memory."""

from ddms_server.heap.results import Diff, Verdict
from ddms_server.model.text import format_size

ONLY_TWO = (
    "two dumps cannot tell a leak from warm-up, or from a cache that fills. "
    "Take a third, after more of the same work"
)
UNEVEN = "the gain was uneven, so it may have ended. Take another dump, after more of the same work"
PARTIAL = "a dump is partial. Take it again"


def verdict_of(diff: Diff) -> tuple[Verdict, str]:
    """Return the verdict, and a sentence that gives it or says what would settle it."""
    dumps = len(diff.runtimes)
    if doubt := _why_incomparable(diff):
        return "unknown", f"Unknown: {doubt}."
    if growing := _gain(diff, "growing"):
        pace = format_size(growing / (dumps - 1))
        return "growing", f"Growing: it gains {pace} from dump to dump, over {dumps} dumps."
    if unsettled := _gain(diff, "unsettled"):
        why = ONLY_TWO if dumps == 2 else UNEVEN
        return "unknown", f"Unknown: it gained {format_size(unsettled)}, but {why}."
    return "steady", f"Steady: nothing goes on growing, over {dumps} dumps."


def _why_incomparable(diff: Diff) -> str | None:
    if not diff.of_one_runtime:
        return "the dumps are of different runtimes. Compare dumps of one program"
    if diff.warnings:
        return diff.warnings[0]
    return PARTIAL if diff.partial else None


def _gain(diff: Diff, course: str) -> int:
    """Return the bytes that were gained, from the first dump to the last, on this course."""
    series = (each.used_bytes or each.bytes for each in diff.holders if each.course == course)
    return sum(max(sizes[-1] - sizes[0], 0) for sizes in series if sizes)
