"""The part of `oom_watch` that needs trio, and so is loaded only for a command with a JVM."""

from contextlib import suppress

import trio

from ddms_server.files.runs import RunFolder
from ddms_server.local.hotspot import HotSpot
from ddms_server.local.oom_in_run import direct_to_run
from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import DdmsError


def attach(pid: int, folder: RunFolder) -> None:
    """Set a JVM's flags for an OutOfMemoryError. One that refuses, or has ended, is left alone."""
    with suppress(DdmsError, OSError), LocalProcess(pid) as process:
        trio.run(_attach_while_it_lives, process, folder)


async def _attach_while_it_lives(process: LocalProcess, folder: RunFolder) -> None:
    async def give_up_at_its_end() -> None:
        await process.wait_for_end()
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(give_up_at_its_end)
        with suppress(DdmsError, OSError):
            await direct_to_run(HotSpot(process), folder)
        nursery.cancel_scope.cancel()
