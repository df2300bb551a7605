"""CPython by its pid. Its figures come from /proc, and for all else our agent is loaded into it."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import trio
import xxhash

from ddms_server.link.connection import Connection
from ddms_server.local import loaders, remote_debugging
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import Program
from ddms_server.local.scratch import Scratch, open_written_file
from ddms_server.local.visits import expecting_visit
from ddms_server.model.errors import Disconnected, NotSupported, RuntimeFailed, TimedOut
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.values import HeapFigures
from ddms_server.race import race
from ddms_server.runtimes import python_parts
from ddms_server.runtimes.ddm import DdmSession
from ddms_server.runtimes.local.by_pid import LocalRuntime
from ddms_server.runtimes.runtime import Host, RequestedDump
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer

LOAD_TIMEOUT = 30.0
POLL = 0.1
OLDEST = (3, 8)

_AGENT = Path(__file__).parents[2] / "agent"
_FINDER = _AGENT / "boot" / "find_visits.py"
_RELEASE, _FAILURE = "release", "failure"  # the finder knows these names too


class LocalPython(LocalRuntime):
    def __init__(self, host: Host, process: LocalProcess, program: Program) -> None:
        super().__init__(host, process, name=program.name, kind=program.kind)
        self._version = program.version or "3.0"
        self._agent: tuple[trio.SocketStream, Connection, DdmSession] | None = None
        self._loading = trio.Lock()
        self._is_loaded = trio.Event()

    def identify(self, **known: Any) -> None:
        """In a container the agent has another idea of the pid."""
        super().identify(vm=known.get("vm"))

    async def open(self) -> None:
        self.identify(vm=f"CPython {self._version}")

    async def prepare(self) -> None:
        await self._session()

    async def hold(self) -> str:
        return await race(self._wait_for_end, self._serve_agents)

    async def release(self) -> None:
        if self._agent:
            self._agent[0].socket.close()  # which ends the agent's thread
        await super().release()

    async def heap(self) -> HeapFigures:
        if self._agent:
            return await self._agent[2].heap()
        return self.measured(self.figures_from_proc())

    async def ping(self) -> bool:
        if agent := self._agent:
            await agent[2].ping()
        return agent is not None

    async def refine(self, survey: Survey) -> None:
        if self._agent:
            await python_parts.refine(survey, self._agent[1])
        else:
            python_parts.refine_by_guess(survey)

    async def collect(self) -> None:
        await (await self._session()).collect()

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        await (await self._session()).dump(request, task_status)

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        return await (await self._session()).watch_holders(probes, watch)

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
        """Load the agent from a copy in the program's /tmp, and return its connection."""
        can_trace = self._can_trace()
        ask = self._ask_by_tracing if can_trace else self._ask_by_own_means
        # Its own means name our script, which must still be there if we die before it is read.
        watchdog = self.host.watchdog if can_trace else None
        async with expecting_visit(self.process, watchdog) as visit:
            scratch = visit.scratch
            _copy_agent(scratch)
            with trio.move_on_after(LOAD_TIMEOUT):
                return await race(
                    visit.accept, partial(ask, scratch), partial(self._raise_failure, scratch)
                )
        raise TimedOut(
            f"pid {self.process.pid} had no turn for the agent within {LOAD_TIMEOUT:g} s, since it "
            "is in a long call; the request is withdrawn. Try again when it has work to do. "
            "A uWSGI needs --enable-threads"
        )

    def _can_trace(self) -> bool:
        """Return False if it must be asked by its own means. Raises if it has none either."""
        process, version = self.process, self._version
        process.refuse_if_stopped()
        if tuple(map(int, version.split("."))) < OLDEST:
            raise NotSupported(
                f"pid {process.pid} is Python {version}, and the agent needs 3.8 or later"
            )
        if obstacle := loaders.obstacle_to_memory(process):
            raise loaders.refusal(process, obstacle)
        has_own_means = version in remote_debugging.VERSIONS
        if has_own_means and remote_debugging.is_turned_off(process, version):
            why = "it has remote debugging turned off, as by PYTHON_DISABLE_REMOTE_DEBUG"
            raise loaders.refusal(process, why)
        if (obstacle := loaders.obstacle_to_tracing(process)) and not has_own_means:
            raise loaders.refusal(process, obstacle)
        return not obstacle

    async def _ask_by_own_means(self, scratch: Scratch) -> NoReturn:
        await remote_debugging.keep_asking(self.process, self._version, scratch.path / _FINDER.name)

    async def _ask_by_tracing(self, _: Scratch) -> NoReturn:
        await loaders.run("python_loader", self.process)
        await trio.sleep_forever()

    async def _raise_failure(self, scratch: Scratch) -> NoReturn:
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
    """Copy the agent's modules and the finder, and last the `release` that marks them as ready.

    That is a checksum of their text, so that a program with an earlier agent loads this one.
    """
    checksum = xxhash.xxh32()

    def copy(paths: Iterable[Path], into: Scratch) -> None:
        for path in sorted(paths):
            into.write(path.name, source := path.read_bytes())
            checksum.update(source)

    copy([*_AGENT.glob("*.py"), _FINDER], into=scratch)
    for package in sorted(path.parent for path in _AGENT.glob("*/__init__.py")):
        with scratch.new_folder(package.name) as folder:
            copy(package.glob("*.py"), into=folder)
    draft = f"{_RELEASE}.part"  # another request's finder may look at any moment
    scratch.write(draft, checksum.hexdigest().encode())
    os.rename(draft, _RELEASE, src_dir_fd=scratch.fd, dst_dir_fd=scratch.fd)
