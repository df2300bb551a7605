"""The tools that pause a program run our own command for that, and so end as it does on Ctrl-C."""

from collections.abc import Callable, Sequence
from typing import Any

import trio

from ddms_server.cli.asking import Asker
from ddms_server.cli.discretion import discreet_error
from ddms_server.cli.mcp.progress import note_stage
from ddms_server.model.errors import DdmsError
from ddms_server.service.processes.own_command import CommandEnd, failure_of, run_own_command
from ddms_server.system import analyser


async def printed_by(command: str, target: str, options: dict[str, object]) -> Any:
    """Return the JSON that a command prints about a target. Options that are None are left out.

    If this is cancelled, it waits until the command has let the program go. Raises `DdmsError`.
    """
    given = [
        f"--{name}={value}"
        for name, values in options.items()
        for value in (values if isinstance(values, tuple) else [values])
        if value is not None
    ]
    steps: list[str] = []

    def on_step(step: str) -> None:
        steps.append(step)
        if not step.startswith("Next:"):  # advice for a terminal, and no stage
            note_stage(discreet_error(step))

    note_stage(f"reaching {target}")
    end = await _run_unkilled([command, "--json", *given, "--", target], on_step)
    if end.printed is None:
        raise DdmsError(failure_of(f"`ddms {command}`", steps, end.status))
    return end.printed


def options_for_place(asker: Asker) -> dict[str, object]:
    """Return the options by which a command finds our daemon and our store."""
    where = asker.where
    return {"data-dir": where.data_dir, "url": where.url}


def options_for_reading(asker: Asker) -> dict[str, object]:
    """Return the options by which a command reads dumps as we do."""
    return {"mapping": asker.mapping, "metadata": asker.metadata, "code": asker.code}


async def _run_unkilled(arguments: Sequence[str], on_step: Callable[[str], None]) -> CommandEnd:
    stop = trio.Event()

    async def stop_when_cancelled() -> None:
        try:
            await trio.sleep_forever()
        finally:
            stop.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(stop_when_cancelled)
        with trio.CancelScope(shield=True):
            end = await run_own_command(
                arguments, variables=analyser.environment(), on_step=on_step, stop=stop
            )
        nursery.cancel_scope.cancel()
    return end
