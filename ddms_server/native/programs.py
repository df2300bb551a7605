"""A profiled process, and what to call it."""

import os
import re
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ddms_server.model.values import UNNAMED
from ddms_server.native.client import RingClient
from ddms_server.native.notices import Notices, deep_malloc_loss
from ddms_server.native.symbols.exported import exports
from ddms_server.native.symbols.files import MappedFile
from ddms_server.native.toolchain import LIBRARY_PREFIX
from protocol.pprof import Profile

PLUGIN_CHECK_EVERY = 0.25  # seconds; a check reads the memory map, which may take milliseconds


@dataclass(eq=False)
class ProfiledProgram:
    """What a process runs, until it ends or calls exec."""

    pid: int
    name: str
    client: RingClient
    notices: Notices
    ended: threading.Event = field(default_factory=threading.Event)
    _plugin_losses: dict[MappedFile, str | None] = field(default_factory=dict)
    _next_check: float = 0.0

    def profile(self, *, at_peak: bool = False) -> Profile:
        """Return its profile, whose losses include the allocators that the hooks do not see."""
        profile = self.client.profile(at_peak=at_peak)
        profile.losses += self.unseen_allocators()
        return profile

    def unseen_allocators(self) -> list[str]:
        """Return a sentence for each allocator found so far whose blocks the profile lacks."""
        self._check_plugins()
        of_plugins = filter(None, list(self._plugin_losses.values()))
        return sorted({*self.notices.losses_of(self.pid), *of_plugins})

    def check_plugins_if_due(self) -> None:
        """Check its plugins now and then, since a kill would leave no map to look at."""
        if time.monotonic() >= self._next_check:
            self._check_plugins()
            self._next_check = time.monotonic() + PLUGIN_CHECK_EVERY

    def _check_plugins(self) -> None:
        """Note each unhooked malloc, if a deeply bound plugin gave the hooks no chance to."""
        if not (allocator := self.notices.allocator_if_unchecked(self.pid)):
            return
        # The map has the names of files, and not of the links to them, such as `libc.so.6`.
        stem = re.escape(allocator.partition(".so")[0])
        hooked = re.compile(rf"{LIBRARY_PREFIX}|({stem}|libc|ld)[.-]")
        for file in self.client.mapped_files().difference(list(self._plugin_losses)):
            name = file.path.rpartition(b"/")[2].decode(errors="replace")
            is_unseen = not hooked.match(name) and exports(file.fd, b"malloc")
            self._plugin_losses[file] = deep_malloc_loss(name) if is_unseen else None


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
