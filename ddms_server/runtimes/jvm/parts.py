"""What a JVM's heap figures add to a survey of its memory, when it is reached over JDWP.

Its other figures need classes that it may not have loaded, so Metaspace stays under `other`.
"""

from collections.abc import Iterator

from ddms_server.local.accounting.areas import Area
from ddms_server.local.accounting.survey import Survey
from ddms_server.model.memory_account import HEAP
from ddms_server.model.values import HeapFigures


def refine(survey: Survey, figures: HeapFigures) -> None:
    """Move the Java heap into the survey's `heap`, and record its and malloc's unused bytes."""
    is_found = survey.span_of(HEAP)  # as ZGC's is, by its name
    if not is_found and (start := _heap_start(survey.areas, figures.max_bytes or 0)):
        survey.claim_addresses(HEAP, start, start + (figures.max_bytes or 0))
    survey.note_in_use(HEAP, figures.allocated_bytes or 0)
    survey.settle_malloc()


def _heap_start(areas: list[Area], most_bytes: int) -> int | None:
    """Return the Java heap's address: the start of the first unbroken range of `most_bytes`.

    HotSpot reserves the heap's maximum size at once. A heap of up to 32 GB lies below all of its
    other memory.
    """
    return next((start for start, end in _ranges(areas) if 0 < most_bytes <= end - start), None)


def _ranges(areas: list[Area]) -> Iterator[tuple[int, int]]:
    """Yield, for each area, where the gapless range that leads to it begins, and where it ends."""
    start = end = 0
    for area in areas:
        if area.start != end:
            start = area.start
        end = area.end
        yield start, end
