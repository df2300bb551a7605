"""Histograms, stacks and paths, for a terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddms_server.cli.render.output import WIDEST_CELL, line, signed_size, size, table

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Held, Histogram

MOST_STACKS = 5
SHOWN_FRAMES = 6
_LIBRARY = re.compile(r"([^(<]* )?(std::|__gnu_cxx::|alloc::|core::)|operator new")


def histogram(result: Histogram, top: int) -> None:
    summary(result)
    signed = _is_difference(result)
    rows = [(*_figures(r.shallow_bytes, r.instances, signed), r.name) for r in result.classes[:top]]
    table((">SIZE", ">OBJECTS", "CLASS"), rows)


def stacks(
    found: list[Held], total: int, most_frames: int | None = SHOWN_FRAMES, *, signed: bool = False
) -> None:
    signed = signed or any(each.retained_bytes < 0 for each in found)
    for each in found:
        frames = [(step.class_, step.via) for step in reversed(each.path)]
        held, count = each.retained_bytes, each.instances
        for text in stack_lines(held, count, total, frames, most_frames, signed=signed):
            line(text)


def stack_lines(
    held: int,
    count: int,
    total: int,
    frames: list[tuple[str, str]],
    most: int | None = SHOWN_FRAMES,
    *,
    signed: bool = False,
) -> Iterator[str]:
    """A call stack, innermost frame first. Each frame is a function and its place.

    `signed` is for the difference of two profiles, where a share of the net total means nothing.
    """
    names = [function for function, _ in frames]
    frames = frames[: names.index("main") + 1] if "main" in names else frames
    amount, times = _figures(held, count, signed)
    share = f"{held / total:.0%}" if total and not signed and 0 <= held <= total else ""
    figures = f"{amount:>10} {share:>4} {times:>10}x"
    own = next((n for n, name in enumerate(names) if not _LIBRARY.match(name)), 0)
    if most and own > 2:  # else a container's insides would hide who uses it
        frames = [frames[0], (f"... {own - 2} more", ""), *frames[own - 1 :]]
    shown = frames[:most]
    for function, place in shown:
        name = function if len(function) <= WIDEST_CELL else f"{function[:WIDEST_CELL]}..."
        yield f"{figures}  {name}{f' ({place})' * bool(place and not function.startswith(place))}"
        figures = " " * len(figures)
    if len(frames) > len(shown):
        yield f"{figures}  ... {len(frames) - len(shown)} more"


def profile(result: Analysis) -> None:
    summary(result)
    stacks(result.suspects[:MOST_STACKS], result.total_bytes, signed=_is_difference(result))


def path_lines(steps: list[tuple[str, str, int]]) -> list[str]:
    """Each step is how it is held, its class, and how many in a row it stands for."""
    (root_kind, first, _), *rest = steps
    lines = [f"root ({root_kind}): {first}"]
    for via, name, count in rest:
        held_by = via if via.startswith(("[", "local variable")) else f".{via}"
        lines.append(f"  {held_by} -> {name}{f' ({count:,} in a row)' * (count > 1)}")
    return lines


def _is_difference(result: Histogram) -> bool:
    """Whether it is of one profile less another, as `pprof -base` makes it."""
    return any(row.shallow_bytes < 0 or row.instances < 0 for row in result.classes)


def _figures(amount: int, count: int, signed: bool) -> tuple[str, str]:
    return (signed_size(amount), f"{count:+,}") if signed else (size(amount), f"{count:,}")


def summary(result: Histogram, more: str = "") -> None:
    objects = sum(result.counts.values()) - result.counts["classes"]
    noun = "allocation" if result.runtime == "native" else "object"
    if objects != 1:
        noun += "s"
    total, count = _figures(result.total_bytes, objects, _is_difference(result))
    line(f"{total} in {count} {noun}{more}")
    if result.heaps:
        line("By heap: " + ", ".join(f"{name} {size(n)}" for name, n in result.heaps.items()))
    caveats(result.partial, result.notes)
    if result.dumps_in_file > 1:
        line(f"The file holds {result.dumps_in_file} dumps; choose one with --which.")


def caveats(is_partial: bool, notes: list[str]) -> None:
    if is_partial:
        line("A dump is partial: these figures cover only what it holds.")
    for note in notes:
        line(note)
