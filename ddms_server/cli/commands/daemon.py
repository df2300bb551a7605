"""status and stop."""

from collections.abc import Iterator

import click

from ddms_server.cli import options
from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.model.values import Status


@click.command()
@options.where
@options.as_json
def status(where: Where, as_json: bool) -> None:
    """Say whether the daemon runs, and where.

    Exits 1 if it does not.

    \b
      ddms status || ddms serve --detach
    """
    show_status(where, as_json)


@click.command()
@options.where
@options.as_json
def stop(where: Where, as_json: bool) -> None:
    """Stop the daemon, once dumps in flight have finished.

    \b
      ddms stop --data-dir build/ddms
    """
    client = where.running_daemon()
    running = client.status() if client else None
    if client and running:
        if running.receiving:
            output.say(f"waiting for dumps in flight: {running.receiving}")
        if running.archive and running.archive["waiting"]:
            waiting = running.archive["waiting"]
            output.say(f"dumps not archived yet: {waiting}; any that are left go at the next start")
        client.stop()
    if as_json:
        output.print_json({"stopped": running is not None})
    else:
        output.say(f"stopped the daemon, pid {running.pid}" if running else "no daemon was running")


def show_status(where: Where, as_json: bool) -> None:
    status = where.daemon().status()
    if as_json:
        output.print_json(status)
        return
    output.line(f"ddms-server {status.version} is running")
    output.pairs(
        [
            ("pid", status.pid),
            ("since", output.local_time(status.time)),
            ("agents", status.listen),
            ("API", status.api),
            ("data", status.data_dir),
            ("processes", status.processes),
            ("receiving", status.receiving),
            *_fleet_rows(status),
            *(("attached", each) for each in status.attached if each not in status.awaited),
            *(("waits for", each) for each in status.awaited),
            *(
                ("counted", f"{n} {name.replace('_', ' ')}")
                for name, n in status.counters.items()
                if n
            ),
        ]
    )


def _fleet_rows(status: Status) -> Iterator[tuple[str, object]]:
    if archive := status.archive:
        yield "archive", archive["url"]
        yield "waiting", f"{archive['waiting']:,} ({output.size(archive['waiting_bytes'])})"
        if problem := archive["error"] or archive["gap"]:
            yield "problem", problem
    if cluster := status.dask:
        yield "dask", cluster["address"]
        if cluster["error"]:
            yield "problem", cluster["error"]
