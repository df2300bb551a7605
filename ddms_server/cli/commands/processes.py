"""The commands that act on a live process."""

from pathlib import Path

import click

from ddms_server.cli import options
from ddms_server.cli.commands import watching
from ddms_server.cli.options import Where
from ddms_server.cli.render import output
from ddms_server.model.errors import DumpFailed
from ddms_server.model.targets import describe

TARGETS = "TARGET is an id, a name or a pid from `ddms ps`; adb:[SERIAL/]NAME; or jdwp:HOST:PORT."


@click.command()
@options.where
@options.as_json
def ps(where: Where, as_json: bool) -> None:
    """List the connected processes.

    \b
      ddms ps --json
    """
    client = where.daemon()
    processes = client.processes()
    if as_json:
        output.print_json(processes)
    elif processes:
        rows = [(p.id, p.pid, p.runtime, p.name, p.address) for p in processes]
        output.table(("ID", ">PID", "RUNTIME", "NAME", "ADDRESS"), rows)
    else:
        output.say(
            f"no processes; agents dial {client.status().listen}, "
            "or use `ddms attach jdwp:HOST:PORT`"
        )


@click.command()
@options.target
@click.option("--keep-trying", is_flag=True, help="Succeed even if nothing listens there yet.")
@click.option("--assume-ddm", is_flag=True, help="It speaks DDM; do not ask. Can crash OpenJDK.")
@options.where
@options.as_json
def attach(where: Where, target: str, keep_trying: bool, assume_ddm: bool, as_json: bool) -> None:
    """Keep a JVM or an Android app listed, through its restarts.

    A JVM stays connected until `ddms detach`. An app's debugger connection is left free.

    \b
      ddms attach jdwp:127.0.0.1:5005
      ddms attach adb:com.example.app
    """
    process = where.daemon().attach(target, assume_ddm=assume_ddm, keep_trying=keep_trying)
    if as_json:
        output.print_json(process)
    elif process:
        output.line(f"attached to {describe([process])}")
    else:
        output.say(f"{target} is not there yet; the daemon keeps trying until `ddms detach`")


@click.command(epilog=TARGETS)
@options.target
@options.where
@options.as_json
def detach(where: Where, target: str, as_json: bool) -> None:
    """Let go of a process, which runs on.

    \b
      ddms detach jdwp:127.0.0.1:5005
    """
    where.daemon().detach(target)
    output.done(target, "detached", as_json)


@click.command(epilog=TARGETS)
@options.target
@click.option("--watch", is_flag=True, help="Go on, a line for each sample, until it ends.")
@click.option("--every", type=options.PACE, help="The pace of --watch. [default: the daemon's]")
@options.where
@options.as_json
def heap(where: Where, target: str, watch: bool, every: float | None, as_json: bool) -> None:
    """Show how large a process's heap is.

    With --watch and --json, each line is one JSON value.

    \b
      ddms heap app.py
      ddms heap adb:com.example.app --watch --every 5s
    """
    with where.daemon_for(target) as client:
        if watch or every:
            watching.follow(client, target, every, as_json)
            return
        figures = client.heap(target)
    if as_json:
        output.print_json(figures)
        return
    allocated = output.size(figures.allocated_bytes)
    if figures.max_bytes and figures.allocated_bytes is not None:
        allocated += f" ({figures.allocated_bytes / figures.max_bytes:.0%} of the limit)"
    output.pairs(
        [
            ("allocated", allocated),
            ("size", output.size(figures.size_bytes)),
            ("limit", output.size(figures.max_bytes)),
            ("objects", None if figures.objects is None else f"{figures.objects:,}"),
        ]
    )


@click.command(epilog=TARGETS)
@options.target
@options.where
@options.as_json
def gc(where: Where, target: str, as_json: bool) -> None:
    """Make a process collect its garbage.

    \b
      ddms gc app.py
      ddms gc adb:com.example.app
    """
    with where.daemon_for(target) as client:
        client.gc(target)
    output.done(target, "collected", as_json)


@click.command(epilog=TARGETS)
@options.target
@click.option(
    "-o",
    "--output",
    "copy",
    metavar="FILE",
    callback=options.output_path,
    help="Also copy it here; - is stdout.",
)
@click.option("--gc/--no-gc", default=True, help="Android, JVM: collect first. [default: --gc]")
@click.option(
    "--in-process", is_flag=True, help="Python: pause it in place of a fork; needs less memory."
)
@options.labels("Record this with the dump.")
@options.where
@options.as_json
def dump(
    where: Where,
    target: str,
    copy: Path | None,
    gc: bool,
    in_process: bool,
    labels: dict[str, str],
    as_json: bool,
) -> None:
    """Take a heap dump into the store.

    Exits 0 only if the dump is complete and on disk.

    \b
      ddms dump adb:com.example.app -o app.hprof
      ddms dump jdwp:127.0.0.1:5005
    """
    with where.daemon_for(target) as client:
        try:
            with output.dump_progress(f"dumping {target}") as progress:
                taken = client.dump(
                    target, gc=gc, in_process=in_process, labels=labels, progress=progress
                )
        except DumpFailed as failure:
            output.stored(failure.dump, as_json)
            raise
        if copy != options.STDOUT:
            output.stored(taken, as_json)
        if copy:
            with output.dump_progress("copying") as progress:
                copy = client.download(taken, copy, progress=progress)
            output.say(f"copied dump {taken.id} to {copy}")
