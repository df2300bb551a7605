"""The process that clears up in other programs and on devices after a daemon has died.

The watchdog starts it. Each argument is a descriptor: of a pipe with one of the daemon's wills in
JSON, or of a folder that a will needs.
"""

import json
import os
import stat
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import trio

from ddms_server.local.process import own_path
from ddms_server.model.errors import DdmsError
from ddms_server.runtimes.android import scratch
from ddms_server.runtimes.jvm.recorder import stop_left_recording
from ddms_server.service.rules.oom_note import OomNote, held_note
from ddms_server.service.rules.oom_settling import settle
from ddms_server.store.intake import Intake
from ddms_server.store.store import Store


async def main(fds: list[int]) -> None:
    folders = {fd: own_path(fd) for fd in fds if stat.S_ISDIR(os.fstat(fd).st_mode)}
    async with trio.open_nursery() as nursery:
        for fd in set(fds) - folders.keys():
            with os.fdopen(fd, "rb") as pipe:
                nursery.start_soon(_carry_out, json.load(pipe), list(folders.values()))


async def _carry_out(will: dict[str, Any], folders: list[Path]) -> None:
    """Do what one will says. What fails is left for the next daemon."""
    with suppress(DdmsError, OSError):
        match will:
            case {"oom_note": path}:
                await _settle_note(Path(path), folders)
            case {"device": serial, "file": path}:
                await scratch.delete_left_file(serial, path)
            case {"recording": name, "jvm": pid, "started": started}:
                await stop_left_recording(name, pid=int(pid), started=started)


async def _settle_note(path: Path, folders: list[Path]) -> None:
    def open_intake(note: OomNote) -> Intake:
        # The dump may meet those of other hosts, if the next daemon has an archive.
        store = opened.enter_context(closing(Store(path.parents[1], long_ids=True)))
        host = note.origin.host or ""
        return Intake(store, lambda dump: None, limit=note.max_dump, host=host, labels={})

    with ExitStack() as opened:
        async with held_note(path) as held:
            await settle(held, open_intake, folders)


if __name__ == "__main__":
    trio.run(main, list(map(int, sys.argv[1:])))
