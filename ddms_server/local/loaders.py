"""Starting one of the processes of `tracing`, which load an agent into a running program."""

import os
import subprocess
import sys
from pathlib import Path

import trio

from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import NotSupported

_PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")


def obstacle_to_tracing(process: LocalProcess) -> str | None:
    """Return why we cannot make a call in it, or None if nothing is known against that."""
    status = process.status()
    if (machine := os.uname().machine) != "x86_64":
        return f"ddms can call into a program only on x86-64, and this is {machine}"
    if status["TracerPid"] != "0" and not _is_a_loader(int(status["TracerPid"])):
        return f"pid {status['TracerPid']} is tracing it, as a debugger does"
    if "shstk" in status.get("x86_Thread_features", ""):
        return "it has a shadow stack, which forbids a call from outside"
    return obstacle_to_memory(process)


def obstacle_to_memory(process: LocalProcess) -> str | None:
    """Return the reason if Yama closes the process's memory to us. Any other cause raises."""
    with process.explained("load the agent into"):
        try:
            os.close(os.open(process.folder / "mem", os.O_RDWR))
        except PermissionError:
            if _PTRACE_SCOPE.exists() and (scope := _PTRACE_SCOPE.read_text().strip()) != "0":
                return f"kernel.yama.ptrace_scope is {scope}, so only root may trace it"
            raise
    return None


def refusal(process: LocalProcess, why: str) -> NotSupported:
    return NotSupported(
        f"the agent cannot be loaded into pid {process.pid}: {why}; start it with `ddms run`"
    )


async def run(loader: str, process: LocalProcess) -> None:
    """Have a loader work on the process, and return when it is done. Raises if it fails.

    It is never killed. It learns that we have stopped waiting when its stdin closes.
    """
    started = await trio.lowlevel.open_process(
        [sys.executable, "-P", "-m", f"ddms_server.local.tracing.{loader}", str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert started.stdin and started.stdout
    async with started.stdin, started.stdout:
        with trio.CancelScope(shield=True):
            await started.wait()  # it leaves the work to a child
        if said := await started.stdout.receive_some():
            raise refusal(process, said.decode(errors="replace").splitlines()[0])


def _is_a_loader(pid: int) -> bool:
    try:
        return b"ddms_server.local.tracing." in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:  # it has just let go
        return True
