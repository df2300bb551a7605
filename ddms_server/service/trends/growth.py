"""The holders that grow over the steps of a trend.

Each host of the last step is judged by its own series of sizes. In the steps before it first
appears, as a new pod does, the median of the other hosts stands for it.
"""

from collections import Counter
from collections.abc import Mapping
from statistics import median_low
from typing import Any, NamedTuple

from ddms_server.model.targets import MOST_NAMED
from ddms_server.model.text import format_size
from ddms_server.service.trends.holders import ReportedHolders, matched
from ddms_server.service.trends.series import LEAST_FACTOR, Rise, rise_of
from ddms_server.service.trends.steps import Size, TrendStep

MOST_HOLDERS = 500  # that are compared; each costs a pass over every host
ROUNDED_FROM = 5  # a factor this large needs no decimal


def trend(
    steps: list[TrendStep],
    label: str | None,
    holdings: Mapping[str, ReportedHolders],
    notes: list[str],
) -> dict[str, Any]:
    """Return what `ddms trend --json` prints. `holdings` has the dumps with reports, by id."""
    unreported = [dump.id for step in steps for dump in step.dumps if dump.id not in holdings]
    oldest_first = [dump.id for step in steps for dump in step.dumps if dump.id in holdings]
    oldest_first, runtime_notes = _of_one_runtime(oldest_first, holdings)
    notes = notes + runtime_notes
    reports = matched({dump: holdings[dump] for dump in reversed(oldest_first)})
    totals, names = Counter[str](), dict[str, str]()
    for step in steps:
        for dump in step.dumps:
            if held := reports.get(dump.id):
                step.by_host.setdefault(dump.host or "", []).append((dump.id, held))
                totals.update(held.sizes)
                names.update(held.names)  # so the latest is shown
    steps = [step for step in steps if step.by_host]
    if len(totals) > MOST_HOLDERS:
        notes = [*notes, f"Of {len(totals):,} holders, the largest {MOST_HOLDERS} were compared."]
    grown = [
        {"name": names[identity], "identity": identity, **growth}
        for identity, _ in totals.most_common(MOST_HOLDERS)
        if (growth := _growth_of(identity, steps, label))
    ]
    grown.sort(key=lambda holder: -holder["bytes_delta"])
    if not label:  # over time that is warm-up; from build to build it is a regression
        grown, levelled_notes = _without_levelled(grown)
        notes = notes + levelled_notes
    return {
        "by": label,
        "steps": [{"name": step.name, "hosts": len(step.by_host)} for step in steps],
        "holders": grown,
        "unreported": unreported,
        "notes": notes,
    }


def _of_one_runtime(
    oldest_first: list[str], holdings: Mapping[str, ReportedHolders]
) -> tuple[list[str], list[str]]:
    """Return the dumps of the commonest runtime, and a note if there are others."""
    counts = Counter(holdings[dump].runtime for dump in reversed(oldest_first))
    if len(counts) < 2:
        return oldest_first, []
    (chosen, _), *others = counts.most_common()
    left_out = ", ".join(f"{count:,} of {runtime}" for runtime, count in others)
    note = (
        f"Different runtimes cannot be compared, so only the dumps of {chosen} count. "
        f"Left out: {left_out}. Choose others with --process, --host or --label."
    )
    return [dump for dump in oldest_first if holdings[dump].runtime == chosen], [note]


class _Change(NamedTuple):
    """What became of a holder on one host. With no `rise`, the sizes are its first and last.

    If the host had no dump at the start, `before` is the size on its `stand_in`, the median host.
    """

    host: str
    before: Size
    after: Size
    rise: Rise | None
    stand_in: str | None

    @classmethod
    def of(cls, host: str, sizes: list[dict[str, Size]]) -> "_Change":
        """Return a host's change, from each step's sizes by host."""
        own = {step: by_host[host] for step, by_host in enumerate(sizes) if host in by_host}
        stand_ins = {step: _median_host(sizes[step]) for step in range(min(own))}
        series = {step: sizes[step][other] for step, other in stand_ins.items()} | own
        rise = rise_of(series)
        start, end = (rise.start, rise.end) if rise else (0, max(series))
        if end not in own:  # the others grew before it came, and it has stayed as large
            end = min(own)
        stand_in = stand_ins.get(start)
        return cls(host, before=series[start], after=series[end], rise=rise, stand_in=stand_in)

    @property
    def gain(self) -> int:
        return self.after.bytes - self.before.bytes if self.rise else 0

    @property
    def factor(self) -> float:
        return self.after.bytes / self.before.bytes


def _median_host(sizes: dict[str, Size]) -> str:
    """Return the host that has the median size."""
    _, host = median_low((size, host) for host, size in sizes.items())
    return host


def _growth_of(identity: str, steps: list[TrendStep], label: str | None) -> dict[str, Any] | None:
    """Return a holder's growth, told by the host with the median factor; None if it has none."""
    sizes = [step.sizes(identity) for step in steps]
    changes = [_Change.of(host, sizes) for host in sizes[-1]]
    grown = sorted((each for each in changes if each.rise), key=lambda each: each.factor)
    if not grown:
        return None
    typical = grown[(len(grown) - 1) // 2]
    assert typical.rise
    times = f"{typical.factor:.0f}" if typical.factor >= ROUNDED_FROM else f"{typical.factor:.1f}"
    if typical.factor < LEAST_FACTOR:
        times = f"{typical.factor:.2f}"
    hosts = f"{len(grown)} of {len(changes)} host{'s' if len(changes) > 1 else ''}"
    least, most = ("at least ", "under ") if typical.before.is_bound else ("", "")
    when = _when(typical.rise, steps, label)
    goes_on = ", and still growing" if typical.rise.course == "growing" else ""
    return {
        "step": steps[typical.rise.end].name,
        "from_step": steps[typical.rise.start].name,
        "course": typical.rise.course,
        "factor": typical.factor,
        "bytes_delta": sum(each.gain for each in grown),
        "grown_hosts": len(grown),
        "text": f"is {least}{times.removesuffix('.0')} times larger {when}, on {hosts}{goes_on}",
        "sizes": f"{most}{format_size(typical.before.bytes)} → {format_size(typical.after.bytes)}",
        "medians": [_known(median_low(each.values())) for each in sizes],
        "hosts": [_row_of(each) for each in sorted(changes, key=lambda c: (-c.gain, c.host))],
    }


def _when(rise: Rise, steps: list[TrendStep], label: str | None) -> str:
    """Return such as "in build 42", or "in build 8 than in build 1"."""
    start, end = steps[rise.start].name, steps[rise.end].name
    if not label:
        return f"in the {end} dumps"
    is_one_jump = rise.end == rise.start + 1
    return f"in {label} {end}" if is_one_jump else f"in {label} {end} than in {label} {start}"


def _without_levelled(grown: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the holders that may still grow, and a note on those that have stopped."""
    stopped = [
        f"{each['name']} ({each['sizes']})" for each in grown if each["course"] == "levelled"
    ]
    if not stopped:
        return grown, []
    more = f", and {len(stopped) - MOST_NAMED} more" if len(stopped) > MOST_NAMED else ""
    note = f"Left out, since they rose and levelled off: {', '.join(stopped[:MOST_NAMED])}{more}."
    return [each for each in grown if each["course"] != "levelled"], [note]


def _row_of(change: _Change) -> dict[str, Any]:
    """Return a host's row. One that had no dump at the start has a `stand_in`, and no before."""
    is_new = change.stand_in is not None
    before_bytes, before_dump = _known(change.before), change.before.dump
    stand_in = {"host": change.stand_in, "bytes": before_bytes, "dump": before_dump}
    return {
        "host": change.host,
        "has_grown": bool(change.gain),
        "before_bytes": None if is_new else before_bytes,
        "after_bytes": _known(change.after),
        "before_dump": None if is_new else before_dump,
        "after_dump": change.after.dump,
        "stand_in": stand_in if is_new else None,
    }


def _known(size: Size) -> int | None:
    return None if size.is_bound else size.bytes
