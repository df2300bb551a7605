"""One run of the profiler, from the hooks' build to the profile."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from ddms_server.native import NativeError, libdw, reporter, toolchain
from ddms_server.native.client import Sampling
from ddms_server.native.collector import Collector
from ddms_server.supervising import Command
from protocol.pprof import Profile

IDLE_POLL = 0.1


def profile(
    words: Sequence[str],
    sampling: Sampling,
    *,
    socket_path: Path | None,
    children: bool,
    name: str | None,
    locate: reporter.Locate,
    cache: Path,
    keep_stdout: bool,
) -> tuple[Profile | None, int]:
    """The profile, if any client came, and the command's status. A socket means no hooks."""
    libdw.load()
    environment, status = dict(os.environ), 0
    with ExitStack() as held:
        if words:
            program = _find_program(words[0])
        if not socket_path:
            toolchain.refuse_if_closed_to_hooks(program)
            hooks = held.enter_context(toolchain.hooks_library(cache))
        command = Command()
        reporters = reporter.Reporters(name, locate)
        collector = Collector(sampling, socket_path, reporters.start)
        held.enter_context(closing(collector)).start()
        if not socket_path:
            environment["LD_PRELOAD"] = f"{hooks} {environment.get('LD_PRELOAD', '')}".strip()
            environment["DDMS_NATIVE_SOCKET"] = collector.hidden_name
            environment.pop("DDMS_NATIVE_PARENT", None)
            environment |= {} if children else {"DDMS_NATIVE_PARENT": str(os.getpid())}
        if words:
            pid, status = command.run(words, environment, keep_stdout=keep_stdout)
            reporters.tell_status(pid, status)
        else:
            while not (command.is_interrupted_within(IDLE_POLL) or collector.is_idle.is_set()):
                pass
    return collector.profile(), status


def _find_program(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    advice = (
        f"; write ./{name} for the one here" if "/" not in name and Path(name).is_file() else ""
    )
    raise NativeError(f"{name} is not a program that can be run{advice}")
