"""trend: which holders grow across hosts."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import click

from ddms_server.cli import options
from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.model.errors import ArchiveFailed, BadDump, NotFound, NotSupported

if TYPE_CHECKING:
    from ddms_server.client.blocking import Client

ANALYSED_AT_ONCE = 4


@click.command()
@click.option("--process", metavar="NAME", required=True, help="The program; * is a wildcard.")
@click.option("--by", metavar="LABEL", help="Compare this label's values. [default: over time]")
@click.option("--host", metavar="NAME", help="Only these hosts; * is a wildcard.")
@options.labels("Only dumps with this label.")
@click.option("--since", type=options.MOMENT, help="Such as 7d (ago) or 2030-01-31T08:00.")
@click.option(
    "--analyze",
    type=click.IntRange(0),
    default=50,
    metavar="N",
    help="First analyse up to N of the dumps that have no report. [default: 50]",
)
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", help="[default: 10]")
@options.archive
@options.where
@options.as_json
def trend(where: Where, analyze: int, top: int, as_json: bool, **wanted: Any) -> None:
    """Show which holders grow across hosts, over time or from build to build.

    It compares the reports of each host's dumps: up to five from its earliest to its latest, or
    its newest for each value of a label.

    \b
      ddms trend --process 'shop*' --by build
      ddms trend --process shop --since 7d --archive s3://dumps/staging
    """
    with where.any_daemon(create=False) as client:
        found = client.trend(**wanted)
        if lacking := found["unreported"][::-1][:analyze]:
            _analyse(client, lacking)
            found = client.trend(**wanted)
    if as_json:
        output.print_json(found)
        return
    _show_holders(found, top)
    for note in found["notes"]:
        output.line(note)
    if count := len(found["unreported"]):
        output.line(f"Dumps with no report are left out: {count:,}. See --analyze.")


def _analyse(client: "Client", dump_ids: list[str]) -> None:
    def analyse(dump_id: str) -> None:
        try:
            client.analyze(dump_id)
        except (ArchiveFailed, BadDump, NotFound, NotSupported) as error:
            output.say(f"ddms: {error}")

    output.say(f"analysing the dumps that have no report yet: {len(dump_ids):,}")
    if error := (client.status().dask or {}).get("error"):
        output.say(f"ddms: waiting for the cluster: {error}")
    pool = ThreadPoolExecutor(ANALYSED_AT_ONCE)
    try:
        list(pool.map(analyse, dump_ids))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _show_holders(found: dict[str, Any], top: int) -> None:
    steps, holders = found["steps"], found["holders"]
    names = [f"{found['by']} {step['name']}" if found["by"] else step["name"] for step in steps]
    if len(steps) < 2:
        needed = f"two values of `{found['by']}`" if found["by"] else "two dumps"
        output.line(f"Nothing to compare: a trend needs reports of {needed}.")
        return
    if not holders:
        output.line(f"No holder has grown much or steadily from {names[0]} to {names[-1]}.")
        return
    for holder in holders[:top]:
        output.line(f"{holder['name']} {holder['text']} ({holder['sizes']})")
    if len(holders) > top:
        output.line(f"... and {len(holders) - top:,} more; see --top")
    output.line("")
    rows = [["hosts", *(step["hosts"] for step in steps)]]
    rows += [[each["name"], *map(output.size, each["medians"])] for each in holders[:top]]
    output.table(["MEDIAN OF THE HOSTS", *(f">{name}" for name in names)], rows)
    output.line("")
    output.line(f"Next: {_next_command(holders[0]['hosts'])}")


def _next_command(hosts: list[dict[str, Any]]) -> str:
    """Return the `diff` that shows a holder's growth: of one host's own dumps, if any has two."""
    grown = [row for row in hosts if row["has_grown"]] or hosts
    for row in grown:
        if row["before_dump"]:
            return f"ddms diff {row['before_dump']} {row['after_dump']}   ({row['host']})"
    new, stand_in = grown[0], grown[0]["stand_in"]
    whose = f"{stand_in['host']}, and then {new['host']}, which is new"
    return f"ddms diff {stand_in['dump']} {new['after_dump']}   ({whose})"
