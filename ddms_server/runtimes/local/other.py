"""Any other program by its pid. It is only looked at, through /proc."""

import trio

from ddms_server.local.process import LocalProcess
from ddms_server.model.errors import NotSupported
from ddms_server.model.values import HeapFigures
from ddms_server.runtimes.local.by_pid import LocalRuntime
from ddms_server.runtimes.runtime import Host, RequestedDump
from ddms_server.store.intake import Transfer


class OtherProgram(LocalRuntime):
    """A process that can be measured and not dumped. Other requests fail with `refusal`."""

    can_collect = False

    def __init__(self, host: Host, process: LocalProcess, refusal: str) -> None:
        super().__init__(host, process, name=process.executable().name, kind="other")
        self._refusal = refusal

    async def open(self) -> None:
        self.identify()

    async def prepare(self) -> None:
        raise NotSupported(self._refusal)

    async def heap(self) -> HeapFigures:
        return self.measured(self.figures_from_proc())

    async def collect(self) -> None:
        raise NotSupported(self._refusal)

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        raise NotSupported(self._refusal)
