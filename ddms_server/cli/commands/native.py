"""native: a program under the allocation profiler; and reset, for its counters."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import click

from ddms_server.cli import options
from ddms_server.cli.commands.send import to_option
from ddms_server.cli.options import SIZE, Where
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.files.writing import refuse_to_replace, whole_file
from ddms_server.model.errors import DaemonUnavailable, DdmsError, NotSupported
from ddms_server.model.text import Address

INTERVAL = 4096
LARGEST_INTERVAL = 1 << 40


@click.command(context_settings={"allow_interspersed_args": False})
@options.output("file", "Write a pprof heap profile at exit.")
@click.option(
    "--interval",
    type=SIZE,
    metavar="BYTES",
    help="Bytes between samples; 1 is exact. [default: 4096]",
)
@click.option(
    "--when-full",
    type=click.Choice(["block", "adapt"]),
    help="If samples come too fast: wait, or also sample less. [default: adapt; block with "
    "--interval or --socket]",
)
@click.option("--peak", is_flag=True, help="Give the stacks of the moment when most was held.")
@click.option("--children", is_flag=True, help="Also profile its forks, and what it starts.")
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
    peak: bool,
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
      ddms native --peak -- sqlite3 :memory: ".read import.sql"
      ddms native --interval 1 -o heap.pb.gz -- ./tests
    """
    if not (command or socket):
        raise click.UsageError("give a command, as in `ddms native -- ./program`")
    if (interval or 0) > LARGEST_INTERVAL:
        raise click.UsageError("--interval is at most 1TiB")
    if sys.platform != "linux":
        raise NotSupported(
            "`ddms native` works on Linux only; run it in a container or a virtual machine, "
            "and `ddms analyze` can read its profile here"
        )
    import platformdirs

    from ddms_server.cli.render import native_reports
    from ddms_server.native import NativeError, profiler, reporter
    from ddms_server.native.client import Sampling
    from ddms_server.system.supervising.ending import end_like

    def locate() -> discovery.AgentsPort | None:
        with suppress(DaemonUnavailable):
            return discovery.agents_port(to, folder)
        return None

    if file and command:
        refuse_to_replace(Path(shutil.which(command[0]) or command[0]), file, "the program itself")
    folder = discovery.data_folder(data_dir)
    # Perfetto's client doubles its interval at every sample while the ring is half full.
    adapts = when_full == "adapt" if when_full else not (interval or socket)
    try:
        run = profiler.run(
            command,
            Sampling(interval or INTERVAL, adapts),
            socket_path=socket,
            children=children,
            name=name,
            locate=locate,
            cache=platformdirs.user_cache_path("ddms-server"),
            keep_stdout=not as_json and file != options.STDOUT,
        )
    except NativeError as error:
        raise DdmsError(error) from None
    if not run.programs:
        if socket:
            output.say("ddms: no profile: no client came")
        else:
            native_reports.say_why_there_is_none(run)
        end_like(run.status or 1)
    profile = run.profile(at_peak=peak)
    if file:
        with whole_file(file := file / "heap.pb.gz" if file.is_dir() else file) as opened:
            opened.write(reporter.packed(profile))
    if as_json:
        output.print_json(native_reports.summary(run, profile, file))
    else:
        native_reports.show(run, profile, file)
    native_reports.say_what_is_left_out(run)
    end_like(run.status)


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
