"""Findings, leaks and growth, for a terminal: the finding first, and about a screenful in all."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ddms_server.cli.render import process_growth, reports
from ddms_server.cli.render.line_reports import line_rows, place_rows
from ddms_server.cli.render.output import line, signed_size, size, table
from ddms_server.cli.render.reports import title_of
from ddms_server.model.text import cut_to

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Diff, Held, HolderGrowth, PartGrowth
    from ddms_server.model.bound import Bound
    from ddms_server.model.mechanism import Mechanism

MOST_FINDINGS, MOST_LEAKS, MOST_CLASSES, MOST_BITMAPS = 3, 10, 5, 3
CLASSES_READ = 100  # of an analysis: enough for `MOST_CLASSES` beside the rows that are no classes
LONGEST_COPY = 40
LEAST_WASTE = 0.002  # of the heap


def analysis(result: Analysis, is_accepted: Callable[[Held], bool] = lambda leak: False) -> None:
    if result.is_profile:
        reports.profile(result)
        return
    leaks = [leak for leak in result.leaks if not leak.known and not is_accepted(leak)]
    _at_most(MOST_LEAKS, leaks, _leak, "leaks")
    total = result.reachable_bytes + result.native_bytes
    _at_most(MOST_FINDINGS, result.suspects, lambda each: finding(each, total), "findings")
    excused = [leak for leak in result.leaks if leak not in leaks]
    _at_most(MOST_LEAKS, excused, lambda each: _leak(each, is_excused=True), "such leaks")
    if not result.leaks and not result.suspects:
        line("No one holder stands out.")
    _totals(result)
    _waste(result)
    line("")
    rows = [
        (
            size(row.retained_bytes),
            size(row.shallow_bytes),
            f"{row.instances:,}",
            title_of(row.name, result),
        )
        for row in result.classes
        if row.name not in result.part_titles
    ]
    table((">RETAINED", ">SIZE", ">OBJECTS", "CLASS"), rows[:MOST_CLASSES])


def finding(found: Held, total: int) -> None:
    share = f" ({(found.retained_bytes + found.native_bytes) / total:.0%})" if total else ""
    verb = "hold" if found.holder and found.holder.co_holders else "holds"
    line(f"{found.name} {verb} {_amount(found, share)}{_after(': ', found.how)}")
    details = [
        found.summary,
        found.samples and f"such as {', '.join(found.samples)}",
        *line_rows(found.lines),
        f"{found.short_path}  [{found.id}]",
        *_mechanism_lines(found.mechanism),
    ]
    for text in filter(None, details):
        line(f"  {text}")
    line("")


def holders_of(what: str, found: list[Held], top: int) -> None:
    """Print the answer of `why`: the largest groups, or in a profile the largest stacks."""
    if not found:
        line(f"nothing holds {what} strongly: it is garbage")
    elif any(each.stack for each in found):
        reports.stacks(found[:top], 0, whole=True)
        if len(found) > top:
            line(f"... and {len(found) - top:,} more stacks; see them with --top N")
    else:
        _groups(found, top)


def _groups(found: list[Held], top: int) -> None:
    """Print the `top` largest groups that `why` has found, each with its path."""
    for each in found[:top]:
        title = each.title or each.class_
        who = f"{each.instances:,} of {title}" if each.instances > 1 else title
        line(f"{each.name} holds {who}, with {_amount(each)}{_after(': ', each.how)}")
        for text in reports.path_lines(each.to_json()["path"]):
            line(f"  {text}")
        it = f"{'the largest is' if each.instances > 1 else 'it is'} {each.id}"
        is_in_path = each.path and each.path[-1].place
        places = [] if is_in_path else place_rows(each.place, of_class=each.class_place)
        line(f"  {', '.join([it, *places])}")
        line("")
    if rest := found[top:]:
        count = sum(each.instances for each in rest)
        amount = size(sum(each.retained_bytes + each.native_bytes for each in rest))
        line(f"... and {count:,} more, with {amount}, on other paths; see them with --top N")


def growth(holder: HolderGrowth) -> None:
    noun = "allocations" if holder.stack else "entries"
    entries = f", {holder.entries_delta:+,} {noun}" if holder.entries_delta else ""
    if holder.new_threads:
        entries = f", +{holder.new_threads}"
    line(f"{holder.name} {signed_size(holder.bytes_delta)}{entries}")
    for row in line_rows(holder.lines):
        line(f"  {row}")
    line(f"  {holder.short_path}  [{holder.id}]")
    in_use = f"; in use, {sizes(holder.used_bytes)}" if holder.used_bytes else ""
    is_uneven = holder.course == "unsettled" and len(holder.bytes) > 2
    doubt = "; this may have ended" if is_uneven else ""
    line(f"  in each dump: {sizes(holder.bytes)}{in_use}{doubt}")
    if holder.bound:
        line(f"  Its bound is too high to help: {_fill(holder.bound)}.")
    for text in _mechanism_lines(holder.mechanism):
        line(f"  {text}")


def _fill(bound: Bound) -> str:
    entries = f"{bound.entries:,} of {bound.most_entries:,} entries"
    return f"it has {entries}, and stops at about {size(bound.most_bytes)}"


def _levelled_off(holders: list[HolderGrowth], top: int) -> None:
    """Print each holder that is filling or is soft, and one line for all that have stopped."""
    filling = [(each.name, each.bound) for each in holders if each.bound]
    for name, bound in filling[:top]:
        line(f"{name} is filling: {_fill(bound)}.")
    for soft in [each for each in holders if each.is_soft][:top]:
        gain = signed_size(soft.bytes_delta)
        line(f"{soft.name} {gain} is held softly: the collector clears it when the heap is full.")
    stopped = (each for each in holders if not (each.bound or each.is_soft))
    if levelled := sum(max(each.bytes_delta, 0) for each in stopped):
        line(f"{size(levelled)} was gained at first, and has levelled off; --json lists it.")


def _mechanism_lines(mechanism: Mechanism | None) -> list[str]:
    return [mechanism.sentence, f"Usual cure: {mechanism.cure}"] if mechanism else []


def sizes(series: list[int]) -> str:
    return ", ".join(map(size, series))


def verdict(result: Diff, top: int) -> None:
    """Print whether it is growing, and what is."""
    line(result.verdict_text)
    for each in result.holders[:top]:
        growth(each)
    if len(result.holders) > top:
        line(f"... and {len(result.holders) - top:,} more holders; see them with --top N")
    process_growth.outside_heap(result)
    _levelled_off(result.levelled_off, top)
    accepted: list[HolderGrowth | PartGrowth] = [*result.accepted, *result.accepted_outside_heap]
    for known in accepted:
        line(f"Accepted: {known.name} {signed_size(known.bytes_delta)}")


def diff(result: Diff, top: int) -> None:
    verdict(result, top)
    line("")
    outside = f"; and by {signed_size(result.native_bytes_delta)} outside it"
    line(
        f"The heap changed by {signed_size(result.bytes_delta)}, to {size(result.total_bytes)}"
        + (outside if result.native_bytes_delta else "")
    )
    if result.process_bytes_delta is not None:
        line(f"The whole process changed by {signed_size(result.process_bytes_delta)}")
    reports.caveats(result.partial, result.notes)
    classes = result.classes[:top]
    rows = [
        [signed_size(row.bytes_delta), f"{row.instances_delta:+,}", title_of(row.name, result)]
        for row in classes
    ]
    headings = [">SIZE", *reports.headings_for(result)]
    if classes and classes[0].new_instances is not None:
        headings.insert(2, ">NEW")
        for cells, row in zip(rows, classes, strict=True):
            cells.insert(2, f"{row.new_instances or 0:,}")
    if rows:
        table(headings, rows)


def _leak(leak: Held, *, is_excused: bool = False) -> None:
    who = f"{leak.instances:,} of {leak.class_}" if leak.instances > 1 else leak.class_
    excuse = "; accepted" if is_excused else ""
    if leak.known:
        excuse = f"; a known leak of Android, {leak.known}"
    line(f"{leak.name} leaks {who}, with {_amount(leak)}: {leak.reason}{excuse}")
    if leak.how:
        line(f"  {leak.how}")
    for row in line_rows(leak.lines):
        line(f"  {row}")
    line(f"  {leak.short_path}  [{leak.id}]")
    line(f"  signature {leak.signature}")
    line("")


def _at_most(most: int, found: list[Held], show: Callable[[Held], None], noun: str) -> None:
    for each in found[:most]:
        show(each)
    if len(found) > most:
        line(f"... --json has {len(found):,} {noun} in all")
        line("")


def _totals(result: Analysis) -> None:
    parts = (
        (result.soft_bytes, "is held only softly"),
        (result.finalizer_bytes, "waits to be finalized"),
        (result.total_bytes - result.reachable_bytes, "is garbage"),
    )
    told = "".join(f"; {size(amount)} of it {state}" for amount, state in parts if amount > 0)
    reports.summary(result, told)
    if result.native_bytes or result.bitmaps:
        bitmaps = ", ".join(
            f"{each.width or '?'}x{each.height or '?'}" for each in result.bitmaps[:MOST_BITMAPS]
        )
        line(f"Native memory: {size(result.native_bytes)}{_after('. Largest bitmaps: ', bitmaps)}")


def _waste(result: Analysis) -> None:
    found = [
        (
            each.wasted_bytes,
            f"{each.instances:,} {each.state} {title_of(each.class_, result)}",
            each.holder,
        )
        for each in result.sparse_collections[:2]
    ]
    for each in (result.duplicates or [])[:2]:
        one = f"one {title_of(each.class_, result)}"
        what = one if each.text is None else repr(cut_to(LONGEST_COPY, each.text))
        found.append((each.wasted_bytes, f"{each.copies:,} copies of {what}", each.holder))
    for amount, what, holder in sorted(found, reverse=True):
        if amount >= LEAST_WASTE * result.total_bytes:
            line(f"Waste: {size(amount)} in {what}, held by {holder}")


def _amount(held: Held, share: str = "") -> str:
    outside = f", {size(held.native_bytes)} of it outside the heap" if held.native_bytes else ""
    return f"{size(held.retained_bytes + held.native_bytes)}{share}{outside}"


def _after(separator: str, text: str | None) -> str:
    return f"{separator}{text}" if text else ""
