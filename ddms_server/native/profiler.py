"""One run of the profiler, from the hooks' build to the profile."""

import os
import resource
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from ddms_server.native import NativeError, libdw, reporter, toolchain
from ddms_server.native.client import Sampling
from ddms_server.native.collector import Collector
from ddms_server.native.programs import ProfiledProgram
from ddms_server.system.supervising.command import SupervisedCommand
from protocol.pprof import Profile

IDLE_POLL = 0.1
LAST_FORKS = 0.1  # for a server that goes into the background to make itself known


@dataclass
class ProfiledRun:
    """What is left when the command has ended. `status` is as `SupervisedCommand.wait` gives it.

    `unentered` has, by pid, the programs that were to be profiled and did not load the hooks.
    """

    programs: list[ProfiledProgram]
    problems: list[str]
    status: int
    left_out_children: bool
    unentered: dict[int, str]

    def profile(self, *, at_peak: bool) -> Profile:
        """Of all the programs together. Its peak is that of the one that held most."""
        largest = max(self.programs, key=lambda each: each.client.peak())
        chosen = [largest] if at_peak else self.programs
        profiles = [each.client.profile(at_peak=at_peak) for each in chosen]
        return Profile(
            samples=[sample for profile in profiles for sample in profile.samples],
            interval=max(profile.interval for profile in profiles),
            time_ns=min(profile.time_ns for profile in profiles),
            duration_ns=max(profile.duration_ns for profile in profiles),
            losses=sorted({*self.problems, *(loss for each in profiles for loss in each.losses)}),
            peak=largest.client.peak(),
            is_at_peak=at_peak,
        )


def run(
    words: Sequence[str],
    sampling: Sampling,
    *,
    socket_path: Path | None,
    children: bool,
    name: str | None,
    locate: reporter.Locate,
    cache: Path,
    keep_stdout: bool,
) -> ProfiledRun:
    """A socket means no hooks. With no `words`, it lasts until the socket's clients have left."""
    libdw.load()
    environment, pid, status = dict(os.environ), 0, 0
    with ExitStack() as held:
        if words:
            program = _find_program(words[0])
        if not socket_path:
            toolchain.refuse_if_closed_to_hooks(program)
            hooks = held.enter_context(toolchain.hooks_library(cache))
        command = SupervisedCommand()
        reporters = reporter.Reporters(name, locate)
        collector = Collector(sampling, socket_path, reporters.start)
        held.enter_context(closing(collector)).start()
        if not socket_path:
            environment["LD_PRELOAD"] = f"{hooks} {environment.get('LD_PRELOAD', '')}".strip()
            environment["DDMS_NATIVE_SOCKET"] = collector.hidden_name
            environment.pop("DDMS_NATIVE_PARENT", None)
            environment |= {} if children else {"DDMS_NATIVE_PARENT": str(os.getpid())}
        if words:
            pid = command.start(str(program), words, environment, keep_stdout=keep_stdout)
        _allow_many_files()  # only now, or the command would inherit the limit
        if words:
            status = command.wait()
            reporters.tell_status(pid, status)
        else:
            while not (command.is_interrupted_within(IDLE_POLL) or collector.is_idle.is_set()):
                pass
        if children:
            time.sleep(LAST_FORKS)
    command.allow_interrupt()  # naming the stacks may wait for a debuginfod server
    programs, notices = collector.programs, collector.notices
    losses = [loss for each in programs for loss in each.unseen_allocators()]
    return ProfiledRun(
        programs,
        collector.problems + losses,
        status,
        left_out_children=notices.has_children and not children,
        unentered={own: name for own, name in notices.unentered.items() if children or own == pid},
    )


def _allow_many_files() -> None:
    """Raise our limit of descriptors, since each library of each program is held open."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _find_program(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    advice = (
        f"; write ./{name} for the one here" if "/" not in name and Path(name).is_file() else ""
    )
    raise NativeError(f"{name} is not a program that can be run{advice}")
