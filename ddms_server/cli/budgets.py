"""The checks that make a command exit 3, for CI."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from ddms_server.cli import output
from ddms_server.cli.options import CHECK_FAILED, Parsed
from ddms_server.model.targets import classes_meant

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Diff

Counts = Sequence[tuple[str, int]]


def _parse_count(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not name.strip() or not count.strip().isdecimal():
        raise ValueError(f"{text!r} is not a class and a count, such as com.example.Session=100")
    return name.strip(), int(count)


COUNT = Parsed("class=n", _parse_count)


def check_analysis(result: Analysis, no_leaks: bool, max_bytes: int | None, counts: Counts) -> None:
    offences = [f"{leak.class_} {leak.id} has leaked" for leak in result.leaks if no_leaks]
    if max_bytes is not None:
        offences += _over_bytes(result, max_bytes)
    found = {row.name: row.instances for row in result.classes}
    offences += _over(counts, found, "instances", "the dump has no object of a class")
    if no_leaks or max_bytes is not None or counts:
        _judge(offences, result.partial)


def check_diff(result: Diff, max_growth: int | None, counts: Counts) -> None:
    offences = [] if max_growth is None else list(_over_growth(result, max_growth))
    if len({"jvm" if each == "android" else each for each in result.runtimes}) > 1:
        unlike = "the dumps are of different runtimes: {} and {}".format(*result.runtimes)
        output.say(f"ddms: note that {unlike}")
        offences.append("unlike dumps cannot show that a budget holds")
    gains = {row.name: row.instances_delta for row in result.classes}
    offences += _over(counts, gains, "more instances", "nothing changed in a class")
    if max_growth is not None or counts:
        _judge(offences, result.partial)


def _over_bytes(result: Analysis, max_bytes: int) -> Iterator[str]:
    held, budget = result.reachable_bytes, f"--max-bytes {output.size(max_bytes)}"
    if result.runtime == "native":  # in a difference, what one function freed excuses no other
        held = sum(max(row.shallow_bytes, 0) for row in result.classes)
    if held > max_bytes:
        holders = (each.class_ for each in result.suspects if each.retained_bytes > 0)
        most = f", most by {largest}" if (largest := next(holders, None)) else ""
        yield f"{output.size(held)} is held{most}, over {budget}"
    elif held + result.suspicious_bytes > max_bytes:
        yield (
            f"{output.size(held)} is held, and the process has "
            f"{output.size(result.suspicious_bytes)} more that the dump does not explain; "
            f"together they are over {budget}. `ddms native` shows who allocated it"
        )


def _over_growth(result: Diff, max_growth: int) -> Iterator[str]:
    budget, unexplained = f"--max-growth {output.size(max_growth)}", result.unexplained_growth_bytes
    if result.bytes_delta > max_growth:
        growth, most = output.size(result.bytes_delta), result.classes[0].name
        yield f"the heap grew {growth}, most in {most}, over {budget}"
    elif unexplained and result.bytes_delta + unexplained > max_growth:
        yield (
            f"the heap changed by {output.signed_size(result.bytes_delta)}, and the process gained "
            f"{output.size(unexplained)} that the dumps do not explain; "
            f"together they are over {budget}. `ddms native` shows who allocated it"
        )


def _over(budgets: Counts, found: dict[str, int], noun: str, if_absent: str) -> Iterator[str]:
    for wanted, most in budgets:
        if not (meant := classes_meant(wanted, found)):  # perhaps it is misspelt
            output.say(f"ddms: note that {if_absent} {wanted}")
        for name in meant:
            if found[name] > most:
                yield f"{name} has {found[name]:,} {noun}, over the budget of {most:,}"


def _judge(offences: list[str], is_partial: bool) -> None:
    if is_partial:
        offences.append("a partial dump cannot show that a budget holds")
    for offence in offences:
        output.say(f"ddms: {offence}")
    if offences:
        raise click.exceptions.Exit(CHECK_FAILED)
