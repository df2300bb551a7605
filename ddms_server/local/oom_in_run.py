"""Having a JVM under `ddms run` write to the run's folder at an OutOfMemoryError.

The run does it as soon as it sees the JVM, and a daemon does it too if it comes first. The flags
are for the JVM's life, so that its dump depends on neither.
"""

import os
import re
from pathlib import Path, PurePosixPath

import trio

from ddms_server.files import drop_box
from ddms_server.files.runs import RunFolder
from ddms_server.local.hotspot import START_TIMEOUT, HotSpot
from ddms_server.local.oom_dump import PATH_FLAG, SWITCH_FLAG
from ddms_server.local.process import LocalProcess

POLL = 0.005  # a small heap fills within tens of milliseconds

_LATE_THREAD = "Service Thread"  # which starts after the attach mechanism is ready
_HAS_FLAG = re.compile(rf"-XX:([+-]{SWITCH_FLAG}|{PATH_FLAG}=\S)")


async def direct_to_run(vm: HotSpot, folder: RunFolder) -> Path | None:
    """Have the JVM dump to the run's folder at an OutOfMemoryError, and return that folder.

    Returns None if the user has chosen otherwise, or if the JVM cannot write there.

    Raises `DdmsError`.
    """
    if not (place := _place_for(vm.process, folder)):
        return None
    await _until_started(vm)
    if _HAS_FLAG.search(await vm.diagnostic("VM.flags")):
        return place if await vm.flag(PATH_FLAG) == str(place) else None
    await vm.set_flag(PATH_FLAG, str(place))
    await vm.set_flag(SWITCH_FLAG, "+")
    return place


def _place_for(process: LocalProcess, folder: RunFolder) -> Path | None:
    """Return a folder of the run's in which the JVM can write, or None if it is in a container."""
    if process.own_pid != process.pid:
        return None
    user, place = process.owner()[0], folder.path
    try:
        if user != os.geteuid():
            if not (box := folder.open_drop_box()):
                return None
            place = drop_box.folder_for(box, user)
        os.close(process.open_folder(PurePosixPath(place)))
    except OSError:  # it has other mounts
        return None
    return place


async def _until_started(vm: HotSpot) -> None:
    """Wait out the JVM's start, late in which it deletes any attach socket that it has opened."""
    with trio.move_on_after(START_TIMEOUT):
        while not vm.counters().get("sun.rt.createVmEndTime"):
            if _LATE_THREAD in vm.process.thread_names():
                return
            await trio.sleep(POLL)
