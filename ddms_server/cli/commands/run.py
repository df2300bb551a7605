"""run: any command, with the Python, JVM and Node programs that it starts."""

import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from ddms_server.cli import options
from ddms_server.cli.commands.send import to_option
from ddms_server.cli.launching import command_line, environment
from ddms_server.cli.render import output
from ddms_server.files import discovery
from ddms_server.model.errors import StorageFailed
from ddms_server.model.text import Address


@click.command(context_settings={"allow_interspersed_args": False})
@to_option
@click.option("--name", help="The process name to give. [default: that of the script or program]")
@click.option(
    "--dump-at-exit",
    is_flag=True,
    help="Store a dump of each program as it exits, for a CI gate. Locals are gone by then: see "
    "`ddms analyze --max-peak`.",
)
@click.option(
    "--python",
    metavar="PATH",
    help="For a script. [default: the active virtual environment's, or ours]",
)
@click.option("--in-process", is_flag=True, help="Python: pause it for a dump, in place of a fork.")
@click.option(
    "--trace-allocations", is_flag=True, help="Python: record where objects are made. It is slower."
)
@click.option("-m", "as_module", is_flag=True, help="Run a module, as `python -m` does.")
@options.data_dir
@click.argument(
    "words",
    metavar="COMMAND|SCRIPT|-m MODULE [ARGS]...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False),
)
def run(
    words: tuple[str, ...],
    as_module: bool,
    to: Address | None,
    name: str | None,
    dump_at_exit: bool,
    python: str | None,
    data_dir: Path | None,
    **for_python: bool,
) -> None:
    """Run a command, and list the Python, JVM and Node programs in it.

    Its streams, signals and exit status pass through, and it runs whether or not a daemon does. A
    JVM's OutOfMemoryError leaves a dump in the store. Options of ddms go before the command.

    \b
      ddms run app.py --port 8000
      ddms run gunicorn --workers 4 shop:app
      ddms run java -Xmx1g -jar shop.jar
      ddms run --name tests --dump-at-exit pytest -x
    """
    from ddms_server.cli.launching import run_folder

    launch, data_dir = command_line.plan(words, as_module, python), discovery.data_folder(data_dir)
    if not (to or dump_at_exit or discovery.is_announced(data_dir)) and os.isatty(2):
        output.say_if_possible(
            "ddms: no daemon runs yet; the program will be listed after `ddms serve`"
        )
    is_supervised = dump_at_exit or not launch.is_python or sys.platform == "win32"
    folder = None
    try:
        if is_supervised or (sys.platform == "linux" and not to):
            folder = run_folder.begin(
                data_dir,
                name or launch.name,
                is_named=bool(name),
                is_supervised=is_supervised,
                lists_programs=not to,
            )
    except StorageFailed as error:
        if dump_at_exit:
            raise
        if not launch.is_python:
            output.say_if_possible(f"ddms: no JVM or Node will be listed or dumped: {error}")
    root: dict[str, object] = {"root": os.getpid()}
    if is_supervised:
        root = environment.child_as_root(starts_agent=launch.starts_agent)
    variables = environment.agent_environment(
        to=to,
        data_dir=data_dir,
        name=name or (launch.is_python and launch.name),
        is_named=bool(name),
        plain_workers=launch.is_script,
        run=folder and folder.path,
        key=folder and (record := folder.record()) and record.key,
        dump_at_exit=dump_at_exit,
        **root,
        **for_python,
    )
    if is_supervised:
        from ddms_server.cli.launching import supervised

        if not folder:
            supervised.run_bare(launch, variables)
        supervised.run(launch, variables, data_dir, folder, dump_at_exit)
    _become(launch, variables)


def _become(launch: command_line.Launch, variables: dict[str, str]) -> NoReturn:
    from ddms_server.system.supervising import inherited
    from ddms_server.system.supervising.ending import cannot_run

    variables = inherited.environment_for(launch.executable, variables, os.getpid())
    try:
        os.execve(launch.executable, launch.words, variables)
    except OSError as error:
        raise cannot_run(launch.executable, error) from None
