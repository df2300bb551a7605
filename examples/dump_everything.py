"""Dump every connected process at the same moment."""

import trio

from ddms_server import AsyncClient, DdmsError, Process


async def dump(ddms: AsyncClient, process: Process) -> None:
    try:
        print(process.id, (await ddms.dump(process)).path)
    except DdmsError as error:
        print(process.id, error)


async def main() -> None:
    async with AsyncClient() as ddms, trio.open_nursery() as nursery:
        for process in await ddms.processes():
            nursery.start_soon(dump, ddms, process)


trio.run(main)
