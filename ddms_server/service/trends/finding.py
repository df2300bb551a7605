"""From a filter to a trend: choosing the dumps, and reading their reports."""

from typing import Any

import trio

from ddms_server.model.class_names import near_names
from ddms_server.model.errors import InvalidRequest, NotFound
from ddms_server.model.filters import DumpFilter
from ddms_server.model.targets import LONGEST_NAME, MOST_NAMED
from ddms_server.model.values import Dump
from ddms_server.race import all_of
from ddms_server.service.dumps.reports import can_be_bettered
from ddms_server.service.dumps.stored import StoredDumps
from ddms_server.service.trends.growth import trend
from ddms_server.service.trends.holders import ReportedHolders
from ddms_server.service.trends.steps import MOST_REPORTS, TrendStep, steps_of

MOST_DUMPS = 100_000
READERS = 8


async def find_trend(stored: StoredDumps, wanted: DumpFilter, label: str | None) -> dict[str, Any]:
    """It analyses nothing. With a `label`, the steps are its values."""
    found = await stored.lookup.dumps(wanted, MOST_DUMPS + 1, lambda dump: dump)
    gap = stored.archive and stored.archive.refresher.gap
    steps, notes = steps_of(list(filter(_can_have_report, found)), label)
    if len(found) > MOST_DUMPS or sum(len(step.dumps) for step in steps) > MOST_REPORTS:
        raise InvalidRequest("too many dumps match; narrow it with --since, --host or --label")
    if not steps:
        lack = f"has the label `{label}`" if found and label else "matches"
        hint = f"but the archive may have more: {gap}" if gap else "`ddms dumps` lists them"
        if found and label:
            hint += near_names(label, {name for dump in found for name in dump.labels})
        where = f" on {wanted.host!r}" if wanted.host else ""
        raise NotFound(f"no complete dump of {wanted.process!r}{where} {lack}; {hint}")
    if len(names := sorted({dump.process for step in steps for dump in step.dumps})) > 1:
        some = ", ".join(name[:LONGEST_NAME] for name in names[:MOST_NAMED])
        notes.append(
            f"{len(names):,} process names match, such as {some}. They are compared as one "
            "program; if they are not, give one name."
        )
    if gap:
        notes.append(f"Some of the archive's dumps may be left out: {gap}.")
    holdings = await _holdings_in(stored, steps)
    return await trio.to_thread.run_sync(trend, steps, label, holdings, notes)


def _can_have_report(dump: Dump) -> bool:
    return dump.state == "complete" and dump.format != "unknown" and not dump.flaw


async def _holdings_in(stored: StoredDumps, steps: list[TrendStep]) -> dict[str, ReportedHolders]:
    """Return the holders in each dump's report, by the dump's id.

    Beside new reports, an old one is left to be made anew, since it could be matched only by names.
    """
    left = (dump for step in steps for dump in step.dumps)
    current, old = dict[str, ReportedHolders](), dict[str, ReportedHolders]()

    async def read_some() -> None:
        for dump in left:
            if (report := await stored.reports.kept(dump)) and (held := ReportedHolders.of(report)):
                (old if can_be_bettered(report, dump) else current)[dump.id] = held

    await all_of(*[read_some] * READERS)
    return current or old
