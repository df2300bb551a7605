"""CPython by its pid. Its figures come from /proc, and for all else our agent is loaded into it."""

import os
import socket
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import trio
import xxhash

from ddms_server.link.connection import Connection
from ddms_server.local import python_scripts, sockets
from ddms_server.local.process import LocalProcess, own_path
from ddms_server.local.recognising import Program
from ddms_server.local.scratch import Scratch, open_written_file, scratch_folder
from ddms_server.model.errors import Disconnected, NotSupported, RuntimeFailed, TimedOut
from ddms_server.model.values import HeapFigures, now
from ddms_server.race import race
from ddms_server.runtimes.base import DumpRequest, Host
from ddms_server.runtimes.ddm import DdmSession
from ddms_server.runtimes.local.base import LocalRuntime
from ddms_server.store.intake import Transfer
from ddms_server.system import memory

LOAD_TIMEOUT = 30.0
POLL = 0.1
OLDEST = (3, 8)

_AGENT = Path(__file__).parents[2] / "agent"
_LOADER = _AGENT / "boot" / "load_visitor.py"
_SOCKET, _FAILURE = "socket", "failure"  # the loader knows these names too


class LocalPython(LocalRuntime):
    def __init__(self, host: Host, process: LocalProcess, program: Program) -> None:
        super().__init__(host, process, program)
        self._version = program.version or "3.0"
        self._may_use_gdb = False
        self._agent: tuple[trio.SocketStream, Connection, DdmSession] | None = None
        self._loading = trio.Lock()
        self._is_loaded = trio.Event()

    def identify(self, **known: Any) -> None:
        """In a container the agent has another idea of the pid."""
        super().identify(vm=known.get("vm"))

    async def open(self) -> None:
        self.identify(vm=f"CPython {self._version}")

    async def prepare(self, *, risk_deadlock: bool) -> None:
        self._may_use_gdb = risk_deadlock
        try:
            await self._session()
        finally:
            self._may_use_gdb = False

    async def hold(self) -> str:
        return await race(self._wait_for_end, self._serve_agents)

    async def release(self) -> None:
        if self._agent:
            self._agent[0].socket.close()  # which ends the agent's thread
        await super().release()

    async def heap(self) -> HeapFigures:
        if self._agent:
            return await self._agent[2].heap()
        resident, private, limit = memory.figures_of(self.process.pid)
        if self.process.has_ended:
            raise Disconnected(f"pid {self.process.pid} has ended")
        figures = HeapFigures(
            time=now(), max_bytes=limit, size_bytes=resident, allocated_bytes=private, objects=None
        )
        return self.measured(figures)

    async def collect(self) -> None:
        await (await self._session()).collect()

    async def dump(self, request: DumpRequest, task_status: trio.TaskStatus[Transfer]) -> None:
        await (await self._session()).dump(request, task_status)

    async def _wait_for_end(self) -> str:
        reason = await super().hold()
        if self._agent:  # a forked child may still be writing a dump
            await self._agent[1].wait_until_idle()
        return reason

    async def _serve_agents(self) -> str:
        while True:
            await self._is_loaded.wait()
            if self._agent:
                stream, connection, session = self._agent
                with stream.socket:
                    await connection.run(session)
            self._agent, self._is_loaded = None, trio.Event()

    async def _session(self) -> DdmSession:
        async with self._loading:
            if not self._agent:
                stream = await self._load_agent()
                connection = self.host.connection(stream, self.address)
                try:
                    await connection.handshake()
                except BaseException:
                    stream.socket.close()
                    raise
                connection.speaks_ddm = True
                self._agent = stream, connection, DdmSession(self, connection, agent="python")
                self._is_loaded.set()
            return self._agent[2]

    async def _load_agent(self) -> trio.SocketStream:
        """The agent's files and its socket are in the program's /tmp, which a container shares."""
        self._refuse_if_out_of_reach()
        # No watchdog: if we die, the loader must still be there when the program looks for it.
        with (
            scratch_folder(self.process, None) as scratch,
            self.process.explained("load the agent into"),
            trio.socket.socket(socket.AF_UNIX) as listener,
        ):
            _copy_agent(scratch)
            await listener.bind(str(own_path(scratch.fd) / _SOCKET))
            listener.listen()
            scratch.hand_over(_SOCKET)
            async with self._asked_to_run(scratch):
                with trio.move_on_after(LOAD_TIMEOUT):
                    return await race(
                        lambda: self._accept(listener), lambda: self._raise_failure(scratch)
                    )
        raise TimedOut(
            f"the main thread of pid {self.process.pid} ran no Python code for {LOAD_TIMEOUT:g} s, "
            "and only it can load the agent; the request is withdrawn. Give the program some work "
            "while you try again, or start it with `ddms run`"
        )

    def _refuse_if_out_of_reach(self) -> None:
        self.process.refuse_if_stopped()
        about = f"pid {self.process.pid} is Python {self._version}"
        if tuple(map(int, self._version.split("."))) < OLDEST:
            raise NotSupported(f"{about}, and the agent needs 3.8 or later")
        if self._version not in python_scripts.WITH_OWN_MEANS and not self._may_use_gdb:
            raise NotSupported(
                f"{about}, into which only gdb can load the agent, with a small risk that the "
                "program hangs; accept that with --risk-deadlock, or start it with `ddms run` "
                "and have a daemon running"
            )

    def _asked_to_run(self, scratch: Scratch) -> AbstractAsyncContextManager[None]:
        script = scratch.path / _LOADER.name
        if self._version in python_scripts.WITH_OWN_MEANS:
            return python_scripts.asked_by_own_means(self.process, self._version, script)
        return python_scripts.asked_through_gdb(self.process, script, LOAD_TIMEOUT)

    async def _accept(self, listener: trio.socket.SocketType) -> trio.SocketStream:
        while True:
            stream = trio.SocketStream((await listener.accept())[0])
            if sockets.peer_pid(stream) == self.process.pid:
                return stream
            stream.socket.close()

    async def _raise_failure(self, scratch: Scratch) -> trio.SocketStream:
        user = self.process.owner()[0]
        while not self.process.has_ended:
            await trio.sleep(POLL)
            if (fd := open_written_file(_FAILURE, scratch.fd, user)) is not None:
                said = os.read(fd, 500).decode(errors="replace")
                os.close(fd)
                if said:
                    raise RuntimeFailed(f"the agent could not be loaded: {said}")
        raise Disconnected(f"pid {self.process.pid} has ended")


def _copy_agent(scratch: Scratch) -> None:
    """Its name in the program depends on its text, so that a later release loads its own."""
    checksum = xxhash.xxh32()
    for path in sorted(_AGENT.glob("*.py")):
        scratch.write(path.name, source := path.read_bytes())
        checksum.update(source)
    call = f"\nload({str(scratch.path)!r}, '_ddms_visitor_{checksum.hexdigest()}')\n"
    scratch.write(_LOADER.name, _LOADER.read_bytes() + call.encode())
