"""Whether a program leaks, from the courses of its holders and of the rest of its memory."""

from ddms_server.heap.results import Diff, Verdict
from ddms_server.model.courses import Course
from ddms_server.model.text import format_size

ONLY_TWO = (
    "two dumps cannot tell a leak from warm-up, or from a cache that fills. "
    "Take a third, after more of the same work"
)
UNEVEN = "the gain was uneven, so it may have ended. Take another dump, after more of the same work"
UNLISTED = "more holders gained than can be listed and accepted. Mend some, or test less at once"
PARTIAL = "a dump is partial. Take it again"
EMPTY = "a dump has no objects. Take it again"


def verdict_of(diff: Diff) -> tuple[Verdict, str]:
    """Return the verdict, and a sentence that gives it or says what would settle it."""
    dumps = len(diff.runtimes)
    if doubt := _why_incomparable(diff):
        return "unknown", f"Unknown: {doubt}."
    if growing := gain_of(diff, "growing"):
        pace = format_size(growing / (dumps - 1))
        return "growing", f"Growing: it gains {pace} from dump to dump, over {dumps} dumps."
    if unsettled := gain_of(diff, "unsettled"):
        why = ONLY_TWO if dumps == 2 else UNEVEN
        return "unknown", f"Unknown: it gained {format_size(unsettled)}, but {why}."
    if diff.unlisted_holders:
        return "unknown", f"Unknown: {UNLISTED}."
    if diff.unseen_parts or (diff.process_bytes_delta is None and not diff.is_profile):
        return "steady", f"Steady: nothing in the heap goes on growing, over {dumps} dumps."
    return "steady", f"Steady: nothing goes on growing, over {dumps} dumps."


def gain_of(diff: Diff, course: Course) -> int:
    """Return the total gain of the holders and process parts that have this course.

    A part adds only the bytes that no holder owns, so that nothing counts twice.
    """
    series = (each.used_bytes or each.bytes for each in diff.holders if each.course == course)
    parts = (each for each in diff.outside_heap if each.course == course)
    of_holders = sum(max(sizes[-1] - sizes[0], 0) for sizes in series)
    return of_holders + sum(max(each.unexplained_bytes, each.garbage_bytes) for each in parts)


def _why_incomparable(diff: Diff) -> str | None:
    if not diff.of_one_runtime:
        return "the dumps are of different runtimes. Compare dumps of one program"
    if diff.warnings:
        return diff.warnings[0]
    if diff.partial:
        return PARTIAL
    has_matched_objects = diff.held_bytes_delta is not None
    return None if has_matched_objects or diff.is_profile else EMPTY
