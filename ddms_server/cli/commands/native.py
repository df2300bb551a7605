"""native: a program under the allocation profiler; and reset, for its counters."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ddms_server.cli import options
from ddms_server.cli.commands.send import to_option
from ddms_server.cli.options import SIZE, Where
from ddms_server.cli.render import output, reports
from ddms_server.model import discovery
from ddms_server.model.errors import DaemonUnavailable, DdmsError, NotSupported
from ddms_server.model.files import refuse_to_replace, whole_file
from ddms_server.model.text import Address

if TYPE_CHECKING:
    from protocol.pprof import Profile

INTERVAL = 4096
LARGEST_INTERVAL = 1 << 40
SHOWN_STACKS = 5
LISTED_STACKS = 100


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    "file",
    metavar="FILE",
    callback=options.output_path,
    help="Write a pprof heap profile at exit.",
)
@click.option(
    "--interval",
    type=SIZE,
    metavar="BYTES",
    help="Bytes between samples; 1 is exact. [default: 4096]",
)
@click.option(
    "--when-full",
    type=click.Choice(["block", "adapt"]),
    help="If samples come too fast: wait, or also sample less. [default: block with --interval]",
)
@click.option("--children", is_flag=True, help="Also profile the programs that it starts.")
@click.option(
    "--socket", type=click.Path(path_type=Path), help="Serve Perfetto's client here; load no hooks."
)
@click.option("--name", help="The process name to give the daemon. [default: the program's]")
@to_option
@options.data_dir
@options.as_json
@click.argument(
    "command", metavar="-- COMMAND [ARGS]...", nargs=-1, type=click.Path(readable=False)
)
def native(
    command: tuple[str, ...],
    file: Path | None,
    interval: int | None,
    when_full: str | None,
    children: bool,
    socket: Path | None,
    name: str | None,
    to: Address | None,
    data_dir: Path | None,
    as_json: bool,
) -> None:
    """Run a Linux program, and say which call stacks hold its malloc memory.

    Its streams, signals and exit status pass through; with --json, its stdout goes to stderr. If
    a daemon runs, the program is one of its processes.

    \b
      ddms native -- ./server --port 8000
      ddms native --interval 1 -o heap.pb.gz -- ./tests
    """
    if not (command or socket):
        raise click.UsageError("give a command, as in `ddms native -- ./program`")
    if (interval or 0) > LARGEST_INTERVAL:
        raise click.UsageError("--interval is at most 1TiB")
    if sys.platform != "linux":
        raise NotSupported("`ddms native` works on Linux only")
    import platformdirs

    from ddms_server.native import NativeError, profiler, reporter
    from ddms_server.native.client import Sampling
    from ddms_server.supervising import end_like

    def locate() -> Address | None:
        with suppress(DaemonUnavailable):
            return to or Address.parse(discovery.read_contact(folder).listen)
        return None

    if file and command:
        refuse_to_replace(Path(shutil.which(command[0]) or command[0]), file, "the program itself")
    folder = discovery.data_folder(data_dir)
    try:
        profile, status = profiler.profile(
            command,
            Sampling(interval or INTERVAL, when_full == "adapt" or not (when_full or interval)),
            socket_path=socket,
            children=children,
            name=name,
            locate=locate,
            cache=platformdirs.user_cache_path("ddms-server"),
            keep_stdout=not as_json and file != options.STDOUT,
        )
    except NativeError as error:
        raise DdmsError(error) from None
    if profile is None:
        why = "is it static, or privileged, or was its environment cleared?"
        output.say(
            f"ddms: no profile: {'no client came' if socket else f'the hooks did not start; {why}'}"
        )
        end_like(status or 1)
    if file:
        with whole_file(file := file / "heap.pb.gz" if file.is_dir() else file) as opened:
            opened.write(reporter.packed(profile))
    summary = _summary(profile) | {"exit_status": status, "path": file and str(file.absolute())}
    output.print_json(summary) if as_json else _show(summary)
    if command and not children and not summary["stacks"]:
        output.say("ddms: if it starts other programs, --children profiles those too")
    end_like(status)


def _summary(profile: "Profile") -> dict[str, Any]:
    held = profile.held()
    return {
        "live_bytes": sum(sample.live_bytes for sample in held),
        "live_allocations": sum(sample.live_allocations for sample in held),
        "interval": profile.interval,
        "losses": profile.losses,
        "stacks": [
            {
                "live_bytes": sample.live_bytes,
                "live_allocations": sample.live_allocations,
                "frames": [{"function": f.function, "place": f.place} for f in sample.frames],
            }
            for sample in held[:LISTED_STACKS]
        ],
    }


def _show(summary: dict[str, Any]) -> None:
    interval, total, count = (summary[k] for k in ("interval", "live_bytes", "live_allocations"))
    how = "exact" if interval == 1 else f"estimated from a sample each {output.size(interval)}"
    output.say(f"ddms: {output.size(total)} in {count:,} allocations is still held ({how})")
    for stack in summary["stacks"][:SHOWN_STACKS]:
        frames = [(frame["function"], frame["place"]) for frame in stack["frames"]]
        for text in reports.stack_lines(
            stack["live_bytes"], stack["live_allocations"], total, frames
        ):
            output.say(text)
    for loss in summary["losses"]:
        output.say(f"ddms: the profile is incomplete: {loss}")
    if summary["path"]:
        output.say(f"ddms: wrote {summary['path']}")


@click.command()
@options.target
@options.where
@options.as_json
def reset(where: Where, target: str, as_json: bool) -> None:
    """Count a native program's allocations from nothing.

    Do it once the program has warmed up, and later dumps show only what it has kept since.

    \b
      ddms reset server
    """
    where.daemon().reset(target)
    output.done(target, "reset", as_json)
