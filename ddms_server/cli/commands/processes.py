"""The commands that act on a live process."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ddms_server.cli import local_programs, options
from ddms_server.cli.commands import watching
from ddms_server.cli.options import Where
from ddms_server.cli.render import live_figures, output
from ddms_server.model.advice import WITHOUT_A_PID, on_linux
from ddms_server.model.errors import DdmsError, DumpFailed, NotFound
from ddms_server.model.targets import describe, matching
from ddms_server.model.values import Dump, DumpOptions

if TYPE_CHECKING:
    from ddms_server.client.blocking import Client

TARGETS = (
    "TARGET is an id, a name or a pid from `ddms ps`; "
    + on_linux("pid:N, or just N, for a JVM, Node or Python on this machine; ")
    + "adb:[SERIAL/]NAME; jdwp:HOST:PORT; or inspect:HOST:PORT."
)


@click.command()
@click.option(
    "--local",
    is_flag=True,
    hidden=sys.platform != "linux",
    help="List this machine's JVM, Node and Python processes.",
)
@options.where
@options.as_json
def ps(where: Where, local: bool, as_json: bool) -> None:
    """List the connected processes, or those that could be reached.

    \b
      ddms ps --json
      ddms ps --local
    """
    if local:
        local_programs.show(where, as_json)
        return
    client = where.daemon()
    processes = client.processes()
    if as_json:
        output.print_json(processes)
    elif processes:
        rows = [(p.id, p.pid, p.runtime, p.name, p.address) for p in processes]
        output.table(("ID", ">PID", "RUNTIME", "NAME", "ADDRESS"), rows)
    else:
        way_out = on_linux(
            ", and `ddms ps --local` shows what could be reached by pid",
            elsewhere=f"; {WITHOUT_A_PID}",
        )
        output.say(f"no processes; agents dial {client.status().listen}{way_out}")


@click.command()
@options.target
@click.option("--keep-trying", is_flag=True, help="Succeed even if nothing listens there yet.")
@click.option("--assume-ddm", is_flag=True, help="It speaks DDM; do not ask. Can crash OpenJDK.")
@options.where
@options.as_json
def attach(where: Where, target: str, as_json: bool, **how: bool) -> None:
    """Keep a program listed, sampled and under the daemon's rules.

    It lasts until `ddms detach`: through restarts, or for a pid until it exits. An Android app's
    debugger connection is left free.

    \b
      ddms attach pid:4211
      ddms attach jdwp:127.0.0.1:5005
      ddms attach adb:com.example.app
      ddms attach inspect:127.0.0.1:9229
    """
    process = where.daemon().attach(target, **how)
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
    """Show how large a process's heap is, and all of its memory in parts.

    On Linux, pid:N may be any program. With --watch and --json, each line is one JSON value.

    \b
      ddms heap app.py
      ddms heap pid:4211 --json
      ddms heap adb:com.example.app --watch --every 5s
    """
    with where.daemon_for(target) as client:
        if watch or every:
            watching.follow(client, target, every, as_json)
            return
        figures = client.heap(target)
    if as_json:
        output.print_json(figures)
    else:
        live_figures.show(figures)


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
@options.output("copy", "Also copy it here; - is stdout.")
@options.switches(DumpOptions)
@click.option("--compress", is_flag=True, help="Store it as gzip.")
@click.option(
    "--all", "every_match", is_flag=True, help="Dump every listed process of this name or pattern."
)
@options.labels("Record this with the dump.")
@options.archive
@options.where
@options.as_json
def dump(
    where: Where,
    target: str,
    copy: Path | None,
    every_match: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Take a heap dump into the store.

    Exits 0 only if the dump is complete and on disk. With --all, a name includes its workers.

    \b
      ddms dump 4211
      ddms dump adb:com.example.app -o app.hprof
      ddms dump jdwp:127.0.0.1:5005
      ddms dump --all gunicorn
    """
    if every_match:
        if copy and not copy.is_dir():
            raise click.UsageError("with --all, -o takes a folder")
        _dump_all(where.daemon(), target, copy, as_json, how)
        return
    with where.daemon_for(target) as client:
        try:
            with output.dump_progress(f"dumping {target}") as progress:
                taken = client.dump(target, progress=progress, **how)
        except DumpFailed as failure:
            output.stored(failure.dump, as_json)
            raise
        if copy != options.STDOUT:
            output.stored(taken, as_json)
        if copy:
            _copy(client, taken, copy)


def _dump_all(
    client: "Client", pattern: str, copy: Path | None, as_json: bool, how: dict[str, Any]
) -> None:
    """One at a time, so that workers are not all paused at once. A failure stops no other."""
    listed = client.processes()
    if not (processes := matching(listed, pattern)):
        raise NotFound(f"no process matches {pattern!r}; connected: {describe(listed) or 'none'}")
    dumps, failed = [], 0
    for process in processes:
        try:
            with output.dump_progress(f"dumping {process.name}") as progress:
                dumps.append(client.dump(process, progress=progress, **how))
            if not as_json:
                output.stored(dumps[-1], as_json)
            if copy:
                _copy(client, dumps[-1], copy)
        except DdmsError as error:
            failed += 1
            output.say(f"ddms: {describe([process])}: {error}")
            if isinstance(error, DumpFailed):
                dumps.append(error.dump)
    if as_json:
        output.print_json(dumps)
    if failed:
        raise DdmsError(f"{failed} of {len(processes)} dumps failed")


def _copy(client: "Client", dump: Dump, to: Path) -> None:
    with output.dump_progress("copying") as progress:
        to = client.download(dump, to, progress=progress)
    output.say(f"copied dump {dump.id} to {to}")
