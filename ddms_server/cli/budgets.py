"""The checks that make a command exit 3, for CI."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from ddms_server.cli.options import CHECK_FAILED, Parsed
from ddms_server.cli.render import output
from ddms_server.model.class_names import classes_meant, near_names

if TYPE_CHECKING:
    from ddms_server.heap.results import Analysis, Diff, Held


def _parse_count(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not name.strip() or not count.strip().isdecimal():
        raise ValueError(f"{text!r} is not a class and a count, such as com.example.Session=100")
    return name.strip(), int(count)


COUNT = Parsed("class=n", _parse_count)


def leaked(result: Analysis, is_accepted: Callable[[Held], bool]) -> list[str]:
    """The offences, as all the checks here give them."""
    if result.runtime == "native" and result.suspects:
        largest = result.suspects[0]
        return [
            f"{output.size(largest.retained_bytes)} is held by {largest.name or largest.class_}, "
            "and a profile cannot show whether that has leaked; in place of --fail-on-leak, give "
            "a budget with --max-bytes, or use `ddms diff --max-growth`"
        ]
    if not result.leak_rules and not result.leaks:
        output.say(
            "ddms: note that --fail-on-leak has no rule that applies to this dump: it knows "
            "Android's components, class loaders and detached DOM trees. To catch other leaks, "
            "use --max-bytes, --max-instances, or `ddms diff --max-growth`"
        )
    return [
        f"{leak.class_} has leaked{f' {leak.instances:,} times' if leak.instances > 1 else ''}, "
        f"held by {leak.name or leak.id}; to accept that, give --ignore {leak.signature}"
        for leak in result.leaks
        if not leak.known and not is_accepted(leak)
    ]


def over_bytes(result: Analysis, max_bytes: int) -> list[str]:
    held = result.reachable_bytes + result.native_bytes
    budget = f"--max-bytes {output.size(max_bytes)}"
    if result.runtime == "native":  # in a difference, what one function freed excuses no other
        held = sum(max(row.shallow_bytes, 0) for row in result.classes)
    if held > max_bytes:
        holders = (s.name or s.class_ for s in result.suspects if s.retained_bytes >= 0)
        most = f", most by {largest}" if (largest := next(holders, None)) else ""
        return [f"{output.size(held)} is held{most}, over {budget}"]
    if held + result.suspicious_bytes > max_bytes:
        return [
            f"{output.size(held)} is held, and the process has "
            f"{output.size(result.suspicious_bytes)} more that the dump does not explain; "
            f"together they are over {budget}. `ddms native` shows who allocated it"
        ]
    return []


def over_peak(result: Analysis, max_peak: int) -> list[str]:
    if result.peak_bytes is None:
        return ["--max-peak needs a dump of Python or a profile of `ddms native`; use --max-bytes"]
    if result.peak_bytes > max_peak:
        peak, budget = output.size(result.peak_bytes), output.size(max_peak)
        return [f"the process had {peak} at its peak, over --max-peak {budget}"]
    return []


def over_growth(result: Diff, max_growth: int) -> list[str]:
    budget, unexplained = f"--max-growth {output.size(max_growth)}", result.unexplained_growth_bytes
    growth = result.bytes_delta + result.native_bytes_delta
    if growth > max_growth:
        names = [each.name for each in result.holders] + [each.name for each in result.classes]
        most = f", most in {names[0]}" if names else ""
        return [f"the heap grew {output.size(growth)}{most}, over {budget}"]
    if unexplained and growth + unexplained > max_growth:
        return [
            f"the heap changed by {output.signed_size(growth)}, and the process gained "
            f"{output.size(unexplained)} that the dumps do not explain; "
            f"together they are over {budget}. `ddms native` shows who allocated it"
        ]
    return []


def unlike(result: Diff) -> list[str]:
    if result.of_one_runtime:
        return []
    runtimes = " and ".join(dict.fromkeys(result.runtimes))
    output.say(f"ddms: note that the dumps are of different runtimes: {runtimes}")
    return ["unlike dumps cannot show that a budget holds"]


def over_count(counts: dict[str, int], wanted: str, most: int, noun: str) -> list[str]:
    """All the classes that a wildcard stands for share its budget."""
    meant = {name: counts[name] for name in classes_meant(wanted, counts)}
    if not meant:  # perhaps it is misspelt
        output.say(f"ddms: note that no class {wanted} has {noun}{near_names(wanted, counts)}")
    if "*" in wanted:
        meant = {wanted: sum(max(count, 0) for count in meant.values())}
    return [
        f"{name} has {count:,} {noun}, over the budget of {most:,}"
        for name, count in meant.items()
        if count > most
    ]


def judge(offences: list[str], is_partial: bool) -> None:
    """Say each offence, and exit if there is any."""
    if is_partial:
        offences.append("a partial dump cannot show that a budget holds")
    for offence in offences:
        output.say(f"ddms: {offence}")
    if offences:
        raise click.exceptions.Exit(CHECK_FAILED)
