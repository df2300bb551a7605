"""A profiled process, and what to call it."""

import os
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ddms_server.model.values import UNNAMED
from ddms_server.native.client import RingClient
from ddms_server.native.notices import Notices
from protocol.pprof import Profile


@dataclass(eq=False)
class ProfiledProgram:
    """What a process runs, until it ends or calls exec."""

    pid: int
    name: str
    client: RingClient
    notices: Notices
    ended: threading.Event = field(default_factory=threading.Event)

    def profile(self, *, at_peak: bool = False) -> Profile:
        """Return its profile, whose losses include the allocators that the hooks do not see."""
        profile = self.client.profile(at_peak=at_peak)
        profile.losses += self.notices.losses_of(self.pid)
        return profile


def name_of(pid: int) -> str:
    """That of its executable, or of the link by which that was started.

    Servers write their state over their arguments, so those count only if they lead to the file.
    """
    process = Path(f"/proc/{pid}")
    try:
        executable = (process / "exe").readlink()
        first_word = os.fsdecode((process / "cmdline").read_bytes().partition(b"\0")[0])
        short_name = os.fsdecode((process / "comm").read_bytes().strip())
    except OSError:
        return UNNAMED
    started_as = process / "cwd" / first_word if "/" in first_word else shutil.which(first_word)
    name = executable.name.removesuffix(" (deleted)")
    for link in filter(None, (executable.parent / short_name, started_as)):
        with suppress(OSError):
            if executable.samefile(link):
                name = Path(link).name
    return os.fsencode(name).decode(errors="replace")
