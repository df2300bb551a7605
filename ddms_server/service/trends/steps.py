"""Sorting dumps into the steps of a trend: one for each value of a label, or a few in time.

In a step, a host is represented by its newest dump of each process, and a holder's size there is
the largest in those dumps' reports.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ddms_server.model.courses import sampling_noise
from ddms_server.model.values import Dump
from ddms_server.service.trends.holders import ReportedHolders
from ddms_server.service.trends.label_order import in_natural_order

MOST_STEPS = 8  # each is a column of a table
MOST_REPORTS = 10_000  # they are all in memory at once
BETWEEN = ("second", "third", "fourth")  # five steps in time show a course, and cost few reports

T = TypeVar("T")


class Size(NamedTuple):
    """If it `is_bound`, the holder was too small to be in the report, and has at most `bytes`.

    In a sampled profile, chance may have put it off by `error`.
    """

    bytes: int
    is_bound: bool
    dump: str
    error: int


@dataclass
class TrendStep:
    name: str
    dumps: list[Dump]
    by_host: dict[str, list[tuple[str, ReportedHolders]]] = field(default_factory=dict)

    def sizes(self, holder: str) -> dict[str, Size]:
        """Return the size on each host of the holder with this identity."""

        def size(dump: str, held: ReportedHolders) -> Size:
            known = held.sizes.get(holder, held.floor)
            error = sampling_noise(known, interval=held.sampling_interval)
            return Size(known, is_bound=holder not in held.sizes, dump=dump, error=error)

        return {
            host: max((size(*each) for each in reports), key=lambda s: (not s.is_bound, s.bytes))
            for host, reports in self.by_host.items()
        }


def steps_of(dumps: list[Dump], label: str | None) -> tuple[list[TrendStep], list[str]]:
    """Return the steps, and notes on what is left out. `dumps` are in the order of the store."""
    dumps = sorted(dumps, key=_when_taken) if any(each.taken for each in dumps) else dumps
    if label is None:
        return _steps_in_time(dumps), []
    groups = defaultdict[str, dict[object, Dump]](dict)
    for dump in dumps:
        if label in dump.labels:
            groups[dump.labels[label]][_source_of(dump)] = dump
    values, notes = in_natural_order(list(groups)), []
    if unlabelled := sum(label not in dump.labels for dump in dumps):
        notes.append(f"Dumps with no label `{label}` are left out: {unlabelled:,}.")
    if len(values) > MOST_STEPS:
        notes.append(f"Of {len(values):,} values of `{label}`, these are the last {MOST_STEPS}.")
    return [TrendStep(value, [*groups[value].values()]) for value in values[-MOST_STEPS:]], notes


def _when_taken(dump: Dump) -> float:
    return (dump.taken or dump.time).timestamp()


def _source_of(dump: Dump) -> object:
    """Return a key that the dumps of one program on one host share."""
    return dump.host, dump.process, dump.runtime, dump.format


def _steps_in_time(dumps: list[Dump]) -> list[TrendStep]:
    """Return steps over which each program's dumps are spread evenly, from its first to its last.

    A program that a host has dumped only once counts for the step of its place among all dumps.
    """
    series = defaultdict[object, list[int]](list)
    for index, dump in enumerate(dumps):
        series[_source_of(dump)].append(index)
    longest = max(map(len, series.values()), default=0)
    affordable = MOST_REPORTS // max(len(series), 1)
    count = max(2, min(longest, affordable, len(BETWEEN) + 2))
    steps = [TrendStep(name, []) for name in ("earliest", *BETWEEN[: count - 2], "latest")]
    for indexes in series.values():
        if len(indexes) == 1:
            steps[indexes[0] * count // len(dumps)].dumps.append(dumps[indexes[0]])
            continue
        used = min(len(indexes), count)
        for step, index in zip(_spread(steps, used), _spread(indexes, used), strict=True):
            step.dumps.append(dumps[index])
    return [step for step in steps if step.dumps]


def _spread(items: list[T], count: int) -> list[T]:
    """Return two items or more, evenly spaced from the first to the last."""
    return [items[n * (len(items) - 1) // (count - 1)] for n in range(count)]
