"""Seeing heaps over time: in the terminal, and as a trace."""

import json
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ddms_server.cli import options
from ddms_server.cli.options import MOMENT, Where
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.files.writing import whole_file
from ddms_server.model.errors import NotFound, StorageFailed, TimedOut

if TYPE_CHECKING:
    from ddms_server.client.blocking import Client

WAIT_FOR_START = 3.0

_ROW = "{:<10}{:>11}{:>12}{:>11}{:>11}{:>13}{:>11}"


def follow(client: "Client", target: str, every: float | None, as_json: bool) -> None:
    try:
        _print_samples(client, target, every, as_json)
    except NotFound as error:  # it may have been started just now
        try:
            client.wait_for(target, WAIT_FOR_START)
        except TimedOut:
            raise error from None
        _print_samples(client, target, every, as_json)


def _print_samples(client: "Client", target: str, every: float | None, as_json: bool) -> None:
    first = None
    with suppress(KeyboardInterrupt), closing(client.watch(target, every)) as samples:
        for sample in samples:
            if as_json:
                click.echo(json.dumps(sample.to_json()))
                continue
            if first is None:
                first = sample.allocated_bytes or 0
                headings = ("TIME", "ALLOCATED", "CHANGE", "SIZE", "LIMIT", "OBJECTS", "PROCESS")
                click.secho(_ROW.format(*headings), bold=True)
            output.line(
                _ROW.format(
                    f"{sample.time.astimezone():%H:%M:%S}",
                    output.size(sample.allocated_bytes),
                    output.signed_size((sample.allocated_bytes or 0) - first),
                    output.size(sample.size_bytes),
                    output.size(sample.max_bytes),
                    "-" if sample.objects is None else f"{sample.objects:,}",
                    output.size(sample.process_bytes),
                )
            )
        output.say(f"{target} has gone")


@click.command()
@options.output("to", "- is stdout.")
@click.option("--since", type=MOMENT, help="Such as 10m (ago) or 2030-01-31T08:00.")
@click.option("--until", type=MOMENT, help="The same.")
@click.option("--process", metavar="TARGET", help="Only this id, pid or name; * is a wildcard.")
@click.option("--clear", is_flag=True, help="Empty the timeline, after writing FILE if given.")
@options.where
@options.as_json
def timeline(
    where: Where,
    to: Path | None,
    since: datetime | None,
    until: datetime | None,
    process: str | None,
    clear: bool,
    as_json: bool,
) -> None:
    """Write what happened as a trace, for Perfetto or chrome://tracing.

    It has heap samples, collections, connections, dumps and rule firings. With no daemon
    running, it is what the last one left.

    \b
      ddms timeline -o trace.json
      ddms timeline --since 2h --process app.py -o trace.json
    """
    if not (to or clear):
        raise click.UsageError("give -o FILE, or --clear")
    if clear and (since or until or process):
        raise click.UsageError("--clear empties all of it, so it takes no filter")
    if since and until and since > until:
        raise click.UsageError("--since is after --until; 2h is earlier than 1h")
    if to and to.is_dir():
        to /= "trace.json"
    client = where.running_daemon()
    stored = discovery.data_folder(where.data_dir) / discovery.TIMELINE_FILE
    if to and client:
        client.timeline(to, since=since, until=until, process=process)
    elif to:
        _write_stored(stored, to, since, until, process)
    if clear and client:
        client.clear_timeline()
    elif clear:
        for file in (stored, stored.with_name(discovery.HISTORY_FILE)):
            file.unlink(missing_ok=True)
    if as_json:
        output.print_json({"path": to and str(to.absolute()), "cleared": clear})
    else:
        done = [f"wrote {to}"] if to else []
        if clear:
            done.append("cleared the timeline")
        output.say(", and ".join(done))


def _write_stored(
    stored: Path, to: Path, since: datetime | None, until: datetime | None, process: str | None
) -> None:
    from ddms_server.timeline.layout import Filter
    from ddms_server.timeline.region import EventRegion, UnknownFormat
    from ddms_server.timeline.trace import trace_pieces

    if not stored.exists():
        raise NotFound(f"there is no timeline in {stored.parent}; `ddms serve` records one")
    try:
        with EventRegion.open(stored, writable=False) as region, whole_file(to) as file:
            file.writelines(trace_pieces(region, Filter.of(since, until, process)))
    except UnknownFormat as error:
        raise StorageFailed(f"cannot read {stored}: {error}") from None
