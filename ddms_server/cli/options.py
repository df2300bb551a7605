"""Options that several commands share, and the daemon that they point to."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ddms_server.cli import completion
from ddms_server.files import discovery, writing
from ddms_server.model.errors import DaemonUnavailable, InvalidRequest, NotFound, StorageFailed
from ddms_server.model.filters import parse_labels
from ddms_server.model.fleet import S3Url
from ddms_server.model.targets import is_pid, parse_target
from ddms_server.model.text import Address, parse_duration, parse_moment, parse_pace, parse_size

if TYPE_CHECKING:
    from ddms_server.client.for_commands import CommandClient

F = TypeVar("F", bound=Callable[..., Any])


class Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except (InvalidRequest, ValueError) as error:
            self.fail(str(error), param, ctx)


def _positive(parse: Callable[[str], float]) -> Callable[[str], float]:
    def parse_positive(text: str) -> float:
        if value := parse(text):
            return value
        raise ValueError("it must be more than 0")

    return parse_positive


STDOUT = writing.STDOUT

ADDRESS = Parsed("host:port", Address.parse)
SIZE = Parsed("size", _positive(parse_size))
BUDGET = Parsed("size", parse_size)
SECONDS = Parsed("seconds", _positive(parse_duration))
PACE = Parsed("seconds", parse_pace)
MOMENT = Parsed("time", parse_moment)

data_dir = click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The daemon's folder. [default: DDMS_DATA_DIR, or the user's data folder]",
)
as_json = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, help="Print the result as JSON."
)
with_values = click.option(
    "--with-values", is_flag=True, help="Let --html quote the heap's texts, which may be secrets."
)
_url = click.option("--url", metavar="URL", help="A remote daemon, with DDMS_TOKEN. [or: DDMS_URL]")
archive = click.option(
    "--archive",
    type=Parsed("url", S3Url.parse),
    envvar="DDMS_ARCHIVE",
    metavar="s3://BUCKET/PREFIX",
    help="A bucket that keeps every host's dumps. [or: DDMS_ARCHIVE]",
)

target = click.argument("target", shell_complete=completion.targets)
dump_or_file = functools.partial(
    click.argument, metavar="DUMP", shell_complete=completion.dumps_or_files
)


def labels(text: str) -> Callable[[F], F]:
    """Add --label, and pass it on as a dict named `labels`."""
    return click.option(
        "--label",
        "labels",
        metavar="KEY=VALUE",
        multiple=True,
        callback=lambda context, parameter, given: parse_labels(given),
        help=f"{text} May be repeated.",
    )


def switches(kind: type) -> Callable[[F], F]:
    """Add a flag for each field of a dataclass that has `help` in its metadata."""

    def add_flags(command: F) -> F:
        for field in reversed(fields(kind)):  # click lists the last that is added first
            if text := field.metadata.get("help"):
                name = field.name.replace("_", "-")
                flags = f"--{name}/--no-{name}" if field.default else f"--{name}"
                text += f" [default: --{name}]" if field.default else ""
                option = click.option(flags, is_flag=True, default=field.default, help=text)
                command = option(command)
        return command

    return add_flags


@dataclass(frozen=True)
class Where:
    data_dir: Path | None
    url: str | None
    archive: S3Url | None = None

    def daemon(self) -> "CommandClient":
        from ddms_server.client.for_commands import CommandClient

        return CommandClient(self.data_dir, url=self.url)

    @contextmanager
    def any_daemon(self, *, create: bool = True) -> Iterator["CommandClient"]:
        """The running daemon, or else a private one that lasts for this command."""
        if client := self.running_daemon():
            self._check_archive_of(client)
            yield client
        else:
            from ddms_server.cli.private import private_daemon

            folder = discovery.data_folder(self.data_dir)
            if not create and not self.archive and not folder.exists():
                raise NotFound(f"there are no dumps in {folder}; is that the right --data-dir?")
            with private_daemon(folder, archive=self.archive) as client:
                yield client

    @contextmanager
    def daemon_for(self, target: str) -> Iterator["CommandClient"]:
        """A target that a daemon goes to needs no running daemon."""
        if parse_target(target) or is_pid(target):
            with self.any_daemon() as client:
                yield client
        else:
            yield self.daemon()

    def running_daemon(self) -> "CommandClient | None":
        client = self.daemon()
        try:
            client.status()
        except DaemonUnavailable:
            if self.url:
                raise
            return None
        return client

    def _check_archive_of(self, client: "CommandClient") -> None:
        if not self.archive:
            return
        its_own = (client.status().archive or {}).get("url")
        if its_own != str(self.archive):
            raise InvalidRequest(
                f"the running daemon has {its_own or 'no archive'}, and not {self.archive}; "
                "restart it with that --archive, or choose another --data-dir"
            )


def where(command: Callable[..., None]) -> Callable[..., None]:
    """Add --data-dir and --url, and pass them on as the command's first argument.

    So too --archive, if the command has it.
    """

    @data_dir
    @_url
    @functools.wraps(command)
    def with_where(
        data_dir: Path | None, url: str | None, archive: S3Url | None = None, **others: Any
    ) -> None:
        url = url or (None if data_dir else os.environ.get("DDMS_URL"))
        command(Where(data_dir, url, archive), **others)

    return with_where


def output(name: str, text: str, **more: Any) -> Callable[[F], F]:
    """Add -o FILE, and pass it on as a `Path` with this name."""
    return click.option(
        "-o", "--output", name, metavar="FILE", callback=output_path, help=text, **more
    )


def output_path(context: click.Context, _: click.Parameter, text: str | None) -> Path | None:
    """Refuse an -o that cannot work before the work is done, not after."""
    if text is None:
        return None
    path = STDOUT if text == "-" else Path(os.path.expanduser(text))  # noqa: PTH111  (never raises)
    if path == STDOUT:
        if context.params.get("as_json"):
            raise click.BadParameter("with --json, stdout is taken")
        return path
    folder = path if path.is_dir() or text.endswith(("/", os.sep)) else path.parent
    if not folder.is_dir():
        raise StorageFailed(f"cannot write {text}: there is no folder {folder}")
    return path
