"""serve: the daemon's options, and its start."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import click

from ddms_server.cli import options
from ddms_server.cli.commands.daemon import show_status
from ddms_server.cli.options import ADDRESS, PACE, SECONDS, SIZE, F, Parsed, Where
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.model.advice import on_linux
from ddms_server.model.errors import InvalidRequest, StorageFailed, cause_of
from ddms_server.model.extras import require_extra
from ddms_server.model.filters import parse_host_name
from ddms_server.model.fleet import parse_dask_address
from ddms_server.model.targets import require_target
from ddms_server.model.text import Threshold, format_size, parse_timeline_size
from ddms_server.service.settings import SHORTEST_TOKEN, Rule, Settings
from ddms_server.system.users import parse_user


def _setting(name: str, kind: Any, text: str, show: Any = str) -> Callable[[F], F]:
    default = getattr(Settings, name.replace("-", "_"))
    return click.option(f"--{name}", type=kind, help=f"{text} [default: {show(default)}]")


@click.command()
@options.data_dir
@click.option("--detach", is_flag=True, help="Run in the background, logging to DIR/daemon.log.")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A TOML settings file; options win over it.",
)
@click.option("--check", is_flag=True, help="Only check the settings, and exit.")
@click.option(
    "--dump-above",
    type=Parsed("percent|size", Threshold.parse),
    help="Dump a process whose heap passes this share of its limit, or this size.",
)
@click.option(
    "--sample-every",
    type=PACE,
    help="The pace of heap samples; 0 for none. [default: 2, and 15 through adb]",
)
@_setting("max-frozen", click.IntRange(1), "How many programs rules may dump at once.")
@_setting(
    "analysis-memory", SIZE, "For the questions that run at once.", lambda _: "half of what is free"
)
@_setting("timeline-size", Parsed("size", parse_timeline_size), "The timeline's file.", format_size)
@_setting("timeline-mode", click.Choice(["ring", "startup"]), "Keep the last or the first events.")
@click.option(
    "--host-name",
    type=Parsed("name", parse_host_name),
    help="The host to record with each dump. [default: this machine's name]",
)
@options.labels("Record this with every dump.")
@click.option("--redact", is_flag=True, help="Store every dump without its data.")
@options.archive
@click.option(
    "--dask",
    type=Parsed("address", parse_dask_address),
    help="A Dask scheduler, whose workers analyse the archive's dumps.",
)
@click.option("--adb", is_flag=True, help="List the debuggable apps of every Android device.")
@_setting("listen", ADDRESS, "Where agents dial in; port 0 picks a free one.")
@click.option(
    "--allow",
    type=Parsed("network", partial(ip_network, strict=False)),
    multiple=True,
    help="A network whose agents are let in, such as 10.1.0.0/16. Needed beyond loopback.",
)
@click.option(
    "--allow-user",
    type=Parsed("user", parse_user),
    multiple=True,
    help="Another user of this machine whose programs are let in: a name, a uid, or '*' for all.",
)
@_setting("api", ADDRESS, "Where the HTTP API listens.")
@click.option("--api-host", multiple=True, metavar="NAME", help="A host name that the API goes by.")
@click.option(
    "--attach",
    multiple=True,
    type=Parsed("target", require_target),
    help="A target to attach to, whenever it appears: "
    + on_linux("jdwp:, adb:, inspect: or pid:.", elsewhere="jdwp:, adb: or inspect:."),
)
@click.option(
    "--watch",
    multiple=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Take in each dump that others write to this folder, once it is whole.",
)
@click.option("--watch-remove", is_flag=True, help="Delete each such file once it is stored.")
@click.option("--assume-ddm", is_flag=True, help="All who dial in speak DDM. Can crash OpenJDK.")
@_setting("max-dump", SIZE, "Refuse larger dumps from runtimes.", format_size)
@_setting("max-connections", click.IntRange(1), "Turn away more agents than this.")
@_setting("stall-timeout", SECONDS, "Give up on a dump whose sender falls silent.", int)
@_setting("stop-timeout", SECONDS, "How long dumps in flight may delay a stop.", int)
@click.option("--log-file", type=click.Path(path_type=Path), help="Log here, with rotation.")
@_setting("log-format", click.Choice(["text", "json"]), "One line for each entry.")
@options.as_json
def serve(data_dir: Path | None, detach: bool, check: bool, as_json: bool, **given: Any) -> None:
    """Run the daemon.

    The API's token is kept in DIR/token, unless DDMS_TOKEN gives one. A second, which can only read
    lists and figures, is in DIR/read-token, or DDMS_READ_TOKEN.

    \b
      ddms serve --detach --adb
      ddms serve --detach --dump-above 75%
      ddms serve --config ddms.toml
      ddms serve --archive s3://dumps/staging --dask tcp://dask:8786
      ddms serve --listen 0.0.0.0:8750 --allow 10.1.0.0/16
    """
    settings = _settings(discovery.data_folder(data_dir), **given)
    if check:
        output.print_json({"ok": True}) if as_json else output.say("the settings are fine")
    elif detach:
        from ddms_server.cli.detach import start_detached

        start_detached(settings.data_dir, settings.log_file)
        show_status(Where(settings.data_dir, None), as_json)
    else:
        _run(settings)


def _settings(
    data_dir: Path, config: Path | None, labels: dict[str, str], **given: Any
) -> Settings:
    from ddms_server.service.config import read_config

    token, read_token = _token_in("DDMS_TOKEN"), _token_in("DDMS_READ_TOKEN")
    if token and token == read_token:
        raise InvalidRequest("DDMS_READ_TOKEN is the same as DDMS_TOKEN; give it another value")
    chosen = read_config(config) if config else {}
    chosen |= {k: v for k, v in given.items() if v is not None and v is not False and v != ()}
    chosen["labels"] = chosen.get("labels", {}) | labels
    if above := chosen.pop("dump_above", None):
        chosen["rules"] = (*chosen.get("rules", ()), Rule(name="--dump-above", above=above))
    chosen["watch"] = tuple(Path(os.path.realpath(each)) for each in chosen.get("watch", ()))
    settings = Settings(data_dir=data_dir, token=token, read_token=read_token, **chosen)
    _check_fleet(settings)
    _check_watched(settings)
    _check_redaction(settings)
    if settings.sample_every == 0 and any(not rule.every for rule in settings.rules):
        raise InvalidRequest("a rule on the heap's size needs samples; set --sample-every above 0")
    with suppress(ValueError):  # a host's name is checked when the daemon has looked it up
        settings.refuse_if_open_to_all(settings.listen.host)
    for rule in settings.rules:
        if rule.command and "{" not in rule.command[0] and not shutil.which(rule.command[0]):
            output.say(f"ddms: note that {rule.name} runs {rule.command[0]}, which is not found")
    return settings


def _token_in(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip() or None
    if token and not (len(token) >= SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise InvalidRequest(f"{variable} must be {SHORTEST_TOKEN} or more ASCII characters")
    return token


def _check_redaction(settings: Settings) -> None:
    from ddms_server.store.disk import NO_NAMELESS_FILES

    redacts = settings.redact or any(rule.redact for rule in settings.rules)
    if redacts and sys.platform == "win32":
        raise InvalidRequest(NO_NAMELESS_FILES)


def _check_fleet(settings: Settings) -> None:
    if settings.dask:
        require_extra("fleet", module="distributed", needed_by="--dask")
    if settings.archive:
        require_extra("fleet", module="botocore", needed_by="--archive")
    elif settings.dask:
        raise InvalidRequest(
            "Dask's workers read dumps from a bucket; add --archive s3://BUCKET/PREFIX"
        )


def _check_watched(settings: Settings) -> None:
    if settings.watch_remove and not settings.watch:
        raise InvalidRequest("--watch-remove applies to the folders of --watch; name one")
    for folder in settings.watch:
        if folder.is_relative_to(os.path.realpath(settings.data_dir)):
            raise InvalidRequest(f"--watch {folder} is in the daemon's own folder; choose another")
        if not folder.exists():
            output.say(f"ddms: note that {folder} does not exist yet; it is watched once it does")


def _run(settings: Settings) -> None:
    import trio

    from ddms_server.api.server import serve_api
    from ddms_server.service import daemon
    from ddms_server.service.telemetry import logs

    os.umask(0o077)  # for the log, and each file that its rotation makes
    try:
        logs.log_to(settings.log_file, as_json=settings.log_format == "json")
    except OSError as error:
        raise StorageFailed(f"cannot write {settings.log_file}: {cause_of(error)}") from None
    trio.run(daemon.run, settings, serve_api)
