"""What all runtimes that are reached by pid have in common."""

from collections.abc import Callable
from typing import Any

from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import Disconnected
from ddms_server.model.targets import PidTarget
from ddms_server.model.values import HeapFigures, RuntimeKind, now
from ddms_server.runtimes.held import HeldRuntime
from ddms_server.runtimes.runtime import Host, Identity
from ddms_server.system import memory

ENDED = "it exited"


class LocalRuntime(HeldRuntime):
    """It owns `process`, and closes it on release. `naming` gives the name to list it under."""

    has_account = True

    def __init__(self, host: Host, process: LocalProcess, name: str, kind: RuntimeKind) -> None:
        super().__init__(host, str(PidTarget(process.pid)))
        self.process = process
        self.naming: Callable[[str], str] = str
        self.identity = Identity(name=name, pid=process.pid, runtime=kind)
        self._own_name = name

    def identify(self, **known: Any) -> None:
        self._own_name = known.pop("name", None) or self._own_name
        super().identify(name=self.naming(self._own_name), **known)

    def local_process(self) -> LocalProcess:
        another = LocalProcess(self.process.pid)
        if self.process.has_ended:  # so the pid may be another's
            another.close()
            raise Disconnected(f"pid {self.process.pid} has ended")
        return another

    def figures_from_proc(self) -> HeapFigures:
        """Return the process's own figures, which stand in for a heap that is not counted."""
        resident, private, limit = memory.figures_of(self.process.pid)
        if self.process.has_ended:
            raise Disconnected(f"pid {self.process.pid} has ended")
        return HeapFigures(
            time=now(), max_bytes=limit, size_bytes=resident, allocated_bytes=private, objects=None
        )

    async def hold(self) -> str:
        await self.process.wait_for_end()
        return ENDED

    async def release(self) -> None:
        self.process.close()
