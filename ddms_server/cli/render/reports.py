"""Histograms, stacks and paths, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ddms_server.callstacks.names import with_place
from ddms_server.cli.render.item_words import title
from ddms_server.cli.render.line_reports import short_address
from ddms_server.cli.render.output import line, signed_size, size, table
from ddms_server.model.class_names import class_title
from ddms_server.model.lines import Place

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Diff, Held, Histogram

MOST_STACKS = 5
SHOWN_FRAMES = 6


def histogram(result: Histogram, top: int) -> None:
    summary(result)
    signed = _is_difference(result)
    rows = [
        (*_figures(row.shallow_bytes, row.instances, signed), title_of(row.name, result))
        for row in result.classes[:top]
    ]
    table((">SIZE", *headings_for(result)), rows)


def headings_for(result: Histogram | Diff) -> tuple[str, str]:
    return (">ALLOCATIONS", "FUNCTION") if result.is_profile else (">OBJECTS", "CLASS")


def title_of(row_name: str, result: Histogram | Diff) -> str:
    return class_title(row_name, result.part_titles)


def stacks(found: list[Held], total: int, *, signed: bool = False, whole: bool = False) -> None:
    """Print a profile's stacks: folded and cut short, or with `whole` every frame."""
    signed = signed or any(each.retained_bytes < 0 for each in found)
    for each in found:
        if whole or not each.stack:
            frames = [(step.class_, step.via, 0) for step in reversed(each.path)]
        else:
            frames = [(row.title, row.place, row.folded) for row in each.stack]
        held, count, most = each.retained_bytes, each.instances, None if whole else SHOWN_FRAMES
        for text in stack_lines(held, count, total, frames, most, signed=signed):
            line(text)


def stack_lines(
    held: int,
    count: int,
    total: int,
    frames: Sequence[tuple[str, str, int]],
    most: int | None = SHOWN_FRAMES,
    *,
    signed: bool = False,
) -> Iterator[str]:
    """Yield the lines of one stack, with its figures on the first.

    Each frame is a function, its place, and how many are folded into it; the innermost first.
    `signed` is for the difference of two profiles, where a share of the net total means nothing.
    """
    amount, times = _figures(held, count, signed)
    share = f"{held / total:.0%}" if total and not signed and 0 <= held <= total else ""
    figures = f"{amount:>10} {share:>4} {times:>10}x"
    texts = [_frame_words(*frame) for frame in frames]
    if len(frames) > 1 and frames[0][2]:  # the user's own frame is the title
        texts[:2] = texts[1], f"  allocates through {texts[0].removeprefix('... ')}"
    for text in texts[:most]:
        yield f"{figures}  {text}"
        figures = " " * len(figures)
    if most and len(texts) > most:
        yield f"{figures}  ... {len(texts) - most} more"


def _frame_words(function: str, place: str, folded: int) -> str:
    if folded:
        return f"... {function} and {folded - 1} more" if folded > 1 else f"... {function}"
    return with_place(function, place)


def profile(result: Analysis) -> None:
    summary(result)
    stacks(result.suspects[:MOST_STACKS], result.total_bytes, signed=_is_difference(result))


def path_lines(path: list[dict[str, Any]]) -> Iterator[str]:
    """Yield a line for each step of a path, which comes as JSON."""
    root, *steps = path
    yield f"root ({root['via']}): {title(root)}{_place_of(root)}"
    for step in steps:
        dot = "." if step["is_field"] else ""
        repeats = f" ({step['count']:,} in a row)" if step["count"] > 1 else ""
        yield f"  {dot}{step['via']} -> {title(step)}{repeats}{_place_of(step)}"


def _place_of(step: dict[str, Any]) -> str:
    return f" at {short_address(Place.from_json(step['place']))}" if step.get("place") else ""


def _is_difference(result: Histogram) -> bool:
    """Return whether it is of one profile less another, as `pprof -base` makes it."""
    return any(row.shallow_bytes < 0 or row.instances < 0 for row in result.classes)


def _figures(amount: int, count: int, signed: bool) -> tuple[str, str]:
    return (signed_size(amount), f"{count:+,}") if signed else (size(amount), f"{count:,}")


def summary(result: Histogram, more: str = "") -> None:
    noun = "allocation" if result.is_profile else "object"
    if result.object_count != 1:
        noun += "s"
    total, count = _figures(result.total_bytes, result.object_count, _is_difference(result))
    line(f"{total} in {count} {noun}{more}")
    if result.heaps:
        line("By heap: " + ", ".join(f"{name} {size(n)}" for name, n in result.heaps.items()))
    if account := result.account:
        parts = ", ".join(f"{part.name} {size(part.bytes)}" for part in account.parts)
        line(f"The process had {size(account.process_bytes)}: {parts}")
    if result.redacted:
        line("The dump is redacted: its texts, numbers and copies are unknown.")
    caveats(result.partial, result.notes)
    if result.dumps_in_file > 1:
        line(f"The file holds {result.dumps_in_file} dumps; choose one with --which.")


def caveats(is_partial: bool, notes: list[str]) -> None:
    if is_partial:
        line("A dump is partial: these figures cover only what it holds.")
    for note in notes:
        line(note)
