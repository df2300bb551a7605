"""run: a Python program under the agent."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

from ddms_server import agent
from ddms_server.cli import options
from ddms_server.cli.commands.send import to_option
from ddms_server.cli.render import output
from ddms_server.model import discovery
from ddms_server.model.errors import DdmsError, cause_of
from ddms_server.model.text import Address


def agent_environment(**settings: object) -> dict[str, str]:
    """The environment in which Python starts the agent, with these arguments to `start`."""
    path = [str(Path(agent.__file__).with_name("boot"))]
    if "PYTHONPATH" in os.environ:
        path.append(os.environ["PYTHONPATH"])
    given = {f"DDMS_AGENT_{name.upper()}": str(value) for name, value in settings.items() if value}
    return {**os.environ, **given, "PYTHONPATH": os.pathsep.join(path)}


@click.command(context_settings={"allow_interspersed_args": False})
@to_option
@click.option("--name", help="The process name to give. [default: that of the script or module]")
@click.option(
    "--python", metavar="PATH", help="[default: the active virtual environment's, or ours]"
)
@click.option(
    "--in-process", is_flag=True, help="Pause the program for a dump, in place of a fork."
)
@click.option(
    "--trace-allocations", is_flag=True, help="Record where objects are made. It slows the program."
)
@click.option("-m", "as_module", is_flag=True, help="Run a module, as `python -m` does.")
@options.data_dir
@click.argument(
    "program",
    metavar="SCRIPT|-m MODULE [ARGS]...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False),
)
def run(
    program: tuple[str, ...],
    as_module: bool,
    to: Address | None,
    name: str | None,
    python: str | None,
    in_process: bool,
    trace_allocations: bool,
    data_dir: Path | None,
) -> None:
    """Run a Python program with the agent in it.

    It behaves as under `python`, and runs whether or not a daemon does. Options of ddms go before
    the script or module.

    \b
      ddms run app.py --port 8000
      ddms run --name tests -m pytest -x
    """
    folder = discovery.data_folder(data_dir)
    if not to and sys.stderr.isatty() and not (folder / discovery.FILE_NAME).exists():
        output.say("ddms: no daemon runs yet; the program will connect after `ddms serve`")
    name = name or (program[0] if as_module else Path(program[0]).name)
    environment = agent_environment(
        to=to,
        name=name,
        data_dir=folder,
        in_process=in_process,
        trace_allocations=trace_allocations,
    )
    command = [_interpreter(python), *["-m"] * as_module, *program]
    try:
        if sys.platform == "win32":  # where exec would return to the shell at once
            sys.exit(subprocess.call(command, env=environment))
        os.execve(command[0], command, environment)
    except OSError as error:
        raise DdmsError(f"cannot run {command[0]}: {cause_of(error)}") from None


def _interpreter(given: str | None) -> str:
    if given and not Path(given).is_dir():
        if found := shutil.which(given):
            return found
        raise DdmsError(
            f"no program {given}; --python takes an interpreter or a virtual environment"
        )
    if environment := given or os.environ.get("VIRTUAL_ENV"):
        folders = os.pathsep.join(str(Path(environment, each)) for each in ("bin", "Scripts"))
        if found := shutil.which("python", path=folders):
            return found
        raise DdmsError(f"the virtual environment {environment} has no python; use --python PATH")
    return sys.executable
