"""Having a running CPython run a script, which it does when its main thread next runs bytecode."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import trio

from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import DdmsError, NotSupported, RuntimeFailed

GDB_TIMEOUT = 20.0

_PTRACE_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_LARGEST_DATA = 64 << 20

# The table that CPython keeps for debuggers (PEP 768), as far as we need it. Each version adds to
# the part in the middle that we skip.
_COOKIE = b"xdebugpy"
_TABLES = {
    "3.14": struct.Struct("=8xQ24xQ8x2Q8xQ624x6Q"),
    "3.15": struct.Struct("=8xQ24xQ8x2Q8xQ752x6Q"),
}
WITH_OWN_MEANS = frozenset(_TABLES)
_SCRIPT_PATH_SIZE = 512  # the table's last entry, which shows that we have read it rightly
_POINTER, _INT = struct.Struct("=Q"), struct.Struct("=i")
_PLEASE_STOP = 1 << 5
_MOST_INTERPRETERS = 1000

# It stays pending if we give up, so it must then do nothing, whoever has taken the path since.
_PENDING_CALL = """
try:
    import os, time
    with open({path!r}) as file:
        if time.time() < {deadline} and os.fstat(file.fileno()).st_uid == os.geteuid():
            exec(file.read(), {{}})
except Exception:
    pass
"""


class _Offsets(NamedTuple):
    version: int
    first_interpreter: int
    interpreter_id: int
    next_interpreter: int
    main_thread: int
    eval_breaker: int
    debugger_support: int
    is_enabled: int
    is_pending: int
    script_path: int
    script_path_size: int

    def are_those_of(self, version: str) -> bool:
        """If not, writing where they point could crash the program."""
        major, minor, _, level = self.version.to_bytes(8, "big")[4:]
        is_final = level == 0xF0  # the layout changes between alphas
        ends_as_expected = self.script_path_size == _SCRIPT_PATH_SIZE
        return f"{major}.{minor}" == version and is_final and ends_as_expected


@asynccontextmanager
async def asked_by_own_means(
    process: LocalProcess, version: str, script: PurePosixPath
) -> AsyncIterator[None]:
    """What `sys.remote_exec` does. A request still open after the block is withdrawn."""
    with _memory_of(process) as memory:
        runtime, offsets = _find_offsets(process, version, memory)
        interpreter = memory.pointer(runtime + offsets.first_interpreter)
        for _ in range(_MOST_INTERPRETERS):  # the main one has the id 0
            if not interpreter or not memory.pointer(interpreter + offsets.interpreter_id):
                break
            interpreter = memory.pointer(interpreter + offsets.next_interpreter)
        thread = interpreter and memory.pointer(interpreter + offsets.main_thread)
        if not thread:
            raise RuntimeFailed(f"pid {process.pid} is still starting, or is exiting; try again")
        if _INT.unpack(memory.read(interpreter + offsets.is_enabled, _INT.size)) != (1,):
            raise NotSupported(
                f"pid {process.pid} has remote debugging turned off, as by "
                "PYTHON_DISABLE_REMOTE_DEBUG; start it with `ddms run`"
            )
        support, breaker = thread + offsets.debugger_support, thread + offsets.eval_breaker
        memory.write(support + offsets.script_path, bytes(script) + b"\0")
        memory.write(support + offsets.is_pending, _INT.pack(1))
        try:
            memory.write(breaker, _POINTER.pack(memory.pointer(breaker) | _PLEASE_STOP))
            yield
        finally:
            with suppress(OSError, struct.error):  # it has ended
                if memory.pointer(interpreter + offsets.main_thread) == thread:
                    memory.write(support + offsets.is_pending, _INT.pack(0))


@asynccontextmanager
async def asked_through_gdb(
    process: LocalProcess, script: PurePosixPath, within: float
) -> AsyncIterator[None]:
    """The script runs only if the main thread comes to it `within` so many seconds.

    gdb allocates in the stopped process, which hangs if it was stopped inside `malloc`.
    """
    if not (gdb := shutil.which("gdb")):
        raise NotSupported("loading the agent into this version of Python needs gdb; install it")
    with _memory_of(process):  # which needs the same permission, and explains its lack
        pass
    code = _PENDING_CALL.format(path=str(script), deadline=time.time() + GDB_TIMEOUT + within)
    line = f"__import__('builtins').exec(b''.fromhex('{code.encode().hex()}'), {{}})"
    settings = ("auto-load off", "debuginfod enabled off", "unwindonsignal on", "language c")
    command = [gdb, "--nx", "--batch", "--readnever"]
    command += [f"--init-eval-command=set {each}" for each in settings]
    command += [f"--pid={process.pid}", "--eval-command"]
    command += [f'print (int) Py_AddPendingCall((void *) PyRun_SimpleString, "{line}")']
    said = "it did not end in time"
    with trio.move_on_after(GDB_TIMEOUT, shield=True):
        done = await trio.run_process(
            command,
            capture_stdout=True,
            stderr=subprocess.STDOUT,
            check=False,
            start_new_session=True,
            deliver_cancel=_interrupt,
        )
        said = done.stdout.decode(errors="replace")
    if "$1 = 0" not in said:
        last_words = " ".join(said.splitlines()[-3:])[-500:]
        raise RuntimeFailed(f"gdb could not load the agent: {last_words}")
    yield


async def _interrupt(gdb: trio.Process) -> None:
    """It then undoes its call and detaches. A kill would leave the program in the middle of it."""
    gdb.send_signal(signal.SIGINT)
    await trio.sleep(GDB_TIMEOUT)
    gdb.terminate()


class _Memory:
    def __init__(self, fd: int) -> None:
        self._fd = fd

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._fd, size, min(address, sys.maxsize))

    def pointer(self, address: int) -> int:
        return int(_POINTER.unpack(self.read(address, _POINTER.size))[0])

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._fd, data, address)


@contextmanager
def _memory_of(process: LocalProcess) -> Iterator[_Memory]:
    with process.explained("load the agent into"):
        try:
            fd = os.open(process.folder / "mem", os.O_RDWR)
        except PermissionError:
            if _PTRACE_SCOPE.exists() and (scope := _PTRACE_SCOPE.read_text().strip()) != "0":
                raise DdmsError(
                    f"kernel.yama.ptrace_scope is {scope}, which keeps us out of pid "
                    f"{process.pid}; run ddms as root, set it to 0, or start the program with "
                    "`ddms run`"
                ) from None
            raise
        try:
            yield _Memory(fd)
        finally:
            os.close(fd)


def _find_offsets(process: LocalProcess, version: str, memory: _Memory) -> tuple[int, _Offsets]:
    """The table begins the interpreter's state, in the data of its executable or its library."""
    executable, table = process.executable(), _TABLES[version]
    for start, end, is_writable, file in process.mappings():
        if is_writable and (file == executable or file.name.startswith("libpython")):
            data = memory.read(start, min(end - start, _LARGEST_DATA))
            at = data.find(_COOKIE)
            if 0 <= at <= len(data) - table.size:
                offsets = _Offsets._make(table.unpack_from(data, at))
                if offsets.are_those_of(version):
                    return start + at, offsets
    raise NotSupported(f"pid {process.pid} is not a final 64-bit CPython {version}; use `ddms run`")
