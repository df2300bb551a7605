"""What every language's reader keeps to: how many lines are shown, and how much of each."""

from typing import TypeVar

from ddms_server.model.lines import FIRST_FEW

MOST_LINES = 12  # a list of more would be the search that it is meant to spare
LONGEST_TEXT = 200  # characters of a line; generated code may be all on one

T = TypeVar("T")


def with_own_line_early(ranked: list[T], *, own: T | None) -> list[T]:
    """Return the ranked lines, with the program's `own` best one moved up into the first few.

    Nothing in the code tells whether a library is at fault or is misused, so both are shown.
    """
    if own is None or own in ranked[:FIRST_FEW]:
        return ranked
    others = [each for each in ranked if each != own]
    return [*others[: FIRST_FEW - 1], own, *others[FIRST_FEW - 1 :]]


def shown_text(source_line: str) -> str:
    """Return a line of source without its indentation, and cut to the length that is shown."""
    text = source_line.strip()
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 3]}..."
