"""Answers about a dump, for a terminal: the finding first, and about a screenful in all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ddms_server.cli.output import WIDEST_CELL, line, signed_size, size, table

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Diff, Held, Histogram

SHOWN_STEPS = (8, 4, 4)  # of the first, second and third finding
MOST_FINDINGS = len(SHOWN_STEPS)
MOST_CLASSES = 5
SHOWN_FRAMES = 6
_LIBRARY = re.compile(r"([^(<]* )?(std::|__gnu_cxx::|alloc::|core::)|operator new")
_PARTIAL = "A dump is partial: these figures cover only what it holds."


def histogram(result: Histogram, top: int) -> None:
    _summary(result)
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


def analysis(result: Analysis) -> None:
    if result.runtime == "native":
        _summary(result)
        stacks(result.suspects[:MOST_CLASSES], result.total_bytes, signed=_is_difference(result))
        return
    findings = result.leaks or result.suspects
    if result.leaks:
        line(f"Leaked objects: {len(result.leaks)}")
    elif not findings:
        line("Nothing has leaked that can be named, and no one holder stands out.")
    for finding, steps in zip(findings, SHOWN_STEPS, strict=False):
        held(finding, result.reachable_bytes, steps)
    if len(findings) > MOST_FINDINGS:
        line(f"{len(findings) - MOST_FINDINGS} more are in --json.")
    garbage = result.total_bytes - result.reachable_bytes
    _summary(result, f"; {size(garbage)} of it is garbage" if garbage > 0 else "")
    if result.native_bytes or result.bitmaps:
        bitmaps = ", ".join(f"{b.width}x{b.height}" for b in result.bitmaps[:MOST_FINDINGS])
        largest = f". Largest bitmaps: {bitmaps}" if bitmaps else ""
        line(f"Native memory: {size(result.native_bytes)}{largest}")
    for each in result.duplicates[:1]:
        what = f"one {each.class_}" if each.text is None else repr(each.text[:40])
        line(f"Worst duplicate: {each.copies:,} copies of {what} waste {size(each.wasted_bytes)}")
    line("")
    rows = [
        (size(r.retained_bytes), size(r.shallow_bytes), f"{r.instances:,}", r.name)
        for r in result.classes[:MOST_CLASSES]
    ]
    table((">RETAINED", ">SIZE", ">OBJECTS", "CLASS"), rows)


def held(finding: Held, total: int = 0, most_steps: int | None = None) -> None:
    who = f"{finding.class_} {finding.id} holds"
    if finding.instances > 1:
        who = f"{finding.instances:,} of {finding.class_} hold"
    share = f" ({finding.retained_bytes / total:.0%})" if total and not finding.reason else ""
    native = f" and {size(finding.native_bytes)} native" if finding.native_bytes else ""
    reason = f", and is {finding.reason}" if finding.reason else ""
    line(f"{who} {size(finding.retained_bytes)}{share}{native}{reason}")
    if finding.holds:
        line("  in " + ", ".join(f"{row.instances:,} {row.name}" for row in finding.holds))
    steps = path_lines([(step.via, step.class_, step.count) for step in finding.path])
    if most_steps and len(steps) > most_steps:
        half = most_steps // 2
        steps[half : 1 - half] = [f"  ... see `ddms why DUMP {finding.id}`"]
    for text in steps:
        line(f"  {text}")
    line("")


def path_lines(steps: list[tuple[str, str, int]]) -> list[str]:
    """Each step is how it is held, its class, and how many in a row it stands for."""
    (root_kind, first, _), *rest = steps
    lines = [f"root ({root_kind}): {first}"]
    for via, name, count in rest:
        held_by = via if via.startswith("[") else f".{via}"
        lines.append(f"  {held_by} -> {name}{f' ({count:,} in a row)' * (count > 1)}")
    return lines


def diff(result: Diff, top: int) -> None:
    line(f"The heap changed by {signed_size(result.bytes_delta)}, to {size(result.total_bytes)}")
    if result.partial:
        line(_PARTIAL)
    for note in result.notes:
        line(note)
    rows = [
        (signed_size(r.bytes_delta), f"{r.instances_delta:+,}", f"{r.new_instances or 0:,}", r.name)
        for r in result.classes[:top]
    ]
    if rows and result.classes[0].new_instances is None:
        table((">SIZE", ">OBJECTS", "CLASS"), [(*row[:2], row[3]) for row in rows])
    elif rows:
        table((">SIZE", ">OBJECTS", ">NEW", "CLASS"), rows)


def _is_difference(result: Histogram) -> bool:
    """Whether it is of one profile less another, as `pprof -base` makes it."""
    return any(row.shallow_bytes < 0 or row.instances < 0 for row in result.classes)


def _figures(amount: int, count: int, signed: bool) -> tuple[str, str]:
    return (signed_size(amount), f"{count:+,}") if signed else (size(amount), f"{count:,}")


def _summary(result: Histogram, more: str = "") -> None:
    objects = sum(result.counts.values()) - result.counts["classes"]
    noun = "allocation" if result.runtime == "native" else "object"
    if objects != 1:
        noun += "s"
    total, count = _figures(result.total_bytes, objects, _is_difference(result))
    line(f"{total} in {count} {noun}{more}")
    if result.heaps:
        line("By heap: " + ", ".join(f"{name} {size(n)}" for name, n in result.heaps.items()))
    if result.partial:
        line(_PARTIAL)
    for note in result.notes:
        line(note)
    if result.dumps_in_file > 1:
        line(f"The file holds {result.dumps_in_file} dumps; choose one with --which.")
