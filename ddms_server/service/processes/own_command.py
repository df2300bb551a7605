"""Running one of our own commands as a child, for its JSON and for the steps that it tells of."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import trio

from ddms_server.model.errors import DdmsError, cause_of
from ddms_server.system import analyser

DDMS = (sys.executable, "-P", "-m", "ddms_server")


class CommandEnd(NamedTuple):
    """A command's exit status, and the JSON that it has `printed`; None if it printed none."""

    status: int
    printed: Any


async def run_own_command(
    arguments: Sequence[str],
    *,
    variables: dict[str, str],
    on_step: Callable[[str], object],
    stop: trio.Event,
) -> CommandEnd:
    """Run `ddms` to its end. Raises `DdmsError` if it cannot be started.

    Once `stop` is set, the command is asked to tidy up and end. Cancelling this task kills it.
    """
    try:
        process = await trio.lowlevel.open_process(
            [*DDMS, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=variables,
            start_new_session=os.name == "posix",  # a Ctrl-C that is meant for us must miss it
        )
    except OSError as error:
        raise DdmsError(f"`ddms {arguments[0]}` could not be started: {cause_of(error)}") from None
    assert process.stdout and process.stderr

    async def pass_on_stop() -> None:
        await stop.wait()
        process.terminate()

    try:
        async with process.stdout, process.stderr, trio.open_nursery() as helpers:
            helpers.start_soon(pass_on_stop)
            async with trio.open_nursery() as readers:
                readers.start_soon(_pass_on_steps, process.stderr, on_step)
                printed = b"".join([piece async for piece in process.stdout])
            status = await process.wait()
            helpers.cancel_scope.cancel()
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
    try:
        return CommandEnd(status, json.loads(printed))
    except ValueError:
        return CommandEnd(status, None)


def failure_of(what: str, steps: list[str], status: int) -> str:
    """Return why a command gave no answer, which is the last thing that it said."""
    return steps[-1] if steps and status > 0 else f"{what} {analyser.ending(status)}"


async def _pass_on_steps(stderr: trio.abc.ReceiveStream, on_step: Callable[[str], object]) -> None:
    unfinished = b""
    async for piece in stderr:
        *lines, unfinished = (unfinished + piece).split(b"\n")
        for line in lines:
            if step := line.decode(errors="replace").strip().removeprefix("ddms: "):
                on_step(step)
