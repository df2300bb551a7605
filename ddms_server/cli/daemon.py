"""serve, status and stop."""

import os
from collections.abc import Callable
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import Any, TypeVar

import click

from ddms_server.cli import options, output
from ddms_server.cli.options import ADDRESS, SECONDS, SIZE, Parsed, Where
from ddms_server.model import discovery
from ddms_server.model.errors import DaemonUnavailable, InvalidRequest, StorageFailed, cause_of
from ddms_server.model.text import format_size
from ddms_server.service.settings import Settings

SHORTEST_TOKEN = 16

F = TypeVar("F", bound=Callable[..., Any])


def _setting(name: str, kind: Any, text: str, show: Any = str) -> Callable[[F], F]:
    default = getattr(Settings, name.replace("-", "_"))
    return click.option(f"--{name}", type=kind, help=f"{text} [default: {show(default)}]")


@click.command()
@options.data_dir
@click.option("--detach", is_flag=True, help="Run in the background, logging to DIR/daemon.log.")
@click.option("--adb", is_flag=True, help="List the debuggable apps of every Android device.")
@_setting("listen", ADDRESS, "Where agents dial in; port 0 picks a free one.")
@click.option(
    "--allow",
    type=Parsed("network", partial(ip_network, strict=False)),
    multiple=True,
    help="A network whose agents are let in, such as 10.1.0.0/16. Needed beyond loopback.",
)
@_setting("api", ADDRESS, "Where the HTTP API listens.")
@click.option("--api-host", multiple=True, metavar="NAME", help="A host name that the API goes by.")
@click.option("--assume-ddm", is_flag=True, help="All who dial in speak DDM. Can crash OpenJDK.")
@_setting("max-dump", SIZE, "Refuse larger dumps from runtimes.", format_size)
@_setting("max-connections", click.IntRange(1), "Turn away more agents than this.")
@_setting("stall-timeout", SECONDS, "Give up on a dump whose sender falls silent.", int)
@_setting("stop-timeout", SECONDS, "How long dumps in flight may delay a stop.", int)
@click.option("--log-file", type=click.Path(path_type=Path), help="Log here, with rotation.")
@options.as_json
def serve(
    data_dir: Path | None, detach: bool, log_file: Path | None, as_json: bool, **given: Any
) -> None:
    """Run the daemon.

    The API's token is new at each start, unless DDMS_TOKEN gives one.

    \b
      ddms serve --detach --adb
      ddms serve --listen 0.0.0.0:8750 --allow 10.1.0.0/16
    """
    folder = discovery.data_folder(data_dir)
    token = os.environ.get("DDMS_TOKEN", "").strip() or None
    if token and not (len(token) >= SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise InvalidRequest(f"DDMS_TOKEN must be {SHORTEST_TOKEN} or more ASCII characters")
    given = {name: value for name, value in given.items() if value is not None}
    settings = Settings(data_dir=folder, token=token, **given)
    if detach:
        from ddms_server.cli.detach import start_detached

        start_detached(folder, log_file)
        _show_status(Where(folder, None), as_json)
        return

    import trio

    from ddms_server.api.server import serve_api
    from ddms_server.service import daemon, logs

    os.umask(0o077)  # for the log, and each file that its rotation makes
    try:
        logs.log_to(log_file)
    except OSError as error:
        raise StorageFailed(f"cannot write {log_file}: {cause_of(error)}") from None
    trio.run(daemon.run, settings, serve_api)


@click.command()
@options.where
@options.as_json
def status(where: Where, as_json: bool) -> None:
    """Say whether the daemon runs, and where.

    Exits 1 if it does not.
    """
    _show_status(where, as_json)


@click.command()
@options.where
@options.as_json
def stop(where: Where, as_json: bool) -> None:
    """Stop the daemon, once dumps in flight have finished."""
    client = where.daemon()
    try:
        running = client.status()
    except DaemonUnavailable:
        if where.url:
            raise
        running = None
    if running:
        if running.receiving:
            output.say(f"waiting for dumps in flight: {running.receiving}")
        client.stop()
    if as_json:
        output.print_json({"stopped": running is not None})
    else:
        output.say(f"stopped the daemon, pid {running.pid}" if running else "no daemon was running")


def _show_status(where: Where, as_json: bool) -> None:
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
            *(("attached", target) for target in status.attached),
            *(
                ("counted", f"{n} {name.replace('_', ' ')}")
                for name, n in status.counters.items()
                if n
            ),
        ]
    )
