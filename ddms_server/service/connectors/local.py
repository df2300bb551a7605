"""Programs on this machine, by their pid."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import recognise
from ddms_server.model.errors import DdmsError, NotSupported
from ddms_server.model.targets import PidTarget
from ddms_server.runtimes.held import HeldRuntime
from ddms_server.runtimes.local.by_pid import LocalRuntime
from ddms_server.runtimes.local.jvm import LocalJvm
from ddms_server.runtimes.local.node import LocalNode
from ddms_server.runtimes.local.other import OtherProgram
from ddms_server.runtimes.local.python import LocalPython
from ddms_server.runtimes.runtime import Runtime
from ddms_server.service.connectors.connector import AttachOptions
from ddms_server.service.connectors.holding import HoldingConnector

_RUNTIMES: dict[str, type[LocalJvm | LocalNode | LocalPython]] = {
    "jvm": LocalJvm,
    "node": LocalNode,
    "python": LocalPython,
}


class LocalConnector(HoldingConnector[PidTarget]):
    """A program whose agent is connected already is reached through that agent."""

    def _new_runtime(self, target: PidTarget, *, known_only: bool = False) -> LocalRuntime:
        process = LocalProcess(target.pid)
        try:
            return self._runtime_of(process, known_only)
        except BaseException:
            process.close()
            raise

    def _runtime_of(self, process: LocalProcess, known_only: bool) -> LocalRuntime:
        try:
            program = recognise(process)
        except NotSupported as refusal:
            if known_only:
                raise
            return OtherProgram(self._host, process, str(refusal))
        return _RUNTIMES[program.kind](self._host, process, program)

    @asynccontextmanager
    async def reach(self, target: PidTarget) -> AsyncIterator[Runtime]:
        if agent := self._agent_of(target):
            yield agent
        else:
            async with super().reach(target) as runtime:
                yield runtime

    async def attach(self, target: PidTarget, options: AttachOptions) -> Runtime | None:
        return self._agent_of(target) or await super().attach(target, options)

    @asynccontextmanager
    async def following(
        self, pid: int, naming: Callable[[str], str], is_root: bool
    ) -> AsyncIterator[HeldRuntime]:
        """Keep a program of `ddms run` listed during the block."""
        runtime = self._new_runtime(target := PidTarget(pid), known_only=True)
        runtime.naming, runtime.wants_number = naming, not is_root
        async with self._using(target, runtime) as hold:
            yield hold.runtime

    def _agent_of(self, target: PidTarget) -> Runtime | None:
        """Return the program's agent if it has dialled in. One that we loaded needs our hold."""
        for entry in self._registry.entries():
            has_dialled_in = entry.runtime.has_own_agent and entry.process.address != str(target)
            if entry.process.pid == target.pid and has_dialled_in:
                with suppress(DdmsError), entry.runtime.local_process():
                    return entry.runtime
        return None
