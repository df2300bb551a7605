"""Node by its pid, through our agent in it. If it has none yet, one is loaded, and stays."""

from functools import partial

import trio

from ddms_server.link.devtools import AgentLink
from ddms_server.local import loaders, node_agent, node_inspector
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.lineage import lineage_of, seconds_since_boot
from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import Program
from ddms_server.model.errors import TimedOut
from ddms_server.model.probes import Probe
from ddms_server.model.sightings import Sightings
from ddms_server.model.values import HeapFigures
from ddms_server.race import race
from ddms_server.runtimes.javascript.session import JavaScriptSession
from ddms_server.runtimes.local.by_pid import LocalRuntime
from ddms_server.runtimes.runtime import Host, RequestedDump
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer
from ddms_server.system import memory

LOAD_TIMEOUT = 15.0
STARTS_WITHIN = 1.0  # by which Node has set its handler for SIGUSR1
AGENT_STARTS_WITHIN = 5.0
WORKERS_CLOSE_WITHIN = 5.0
POLL = 0.02


class LocalNode(LocalRuntime):
    counts_garbage = True

    def __init__(self, host: Host, process: LocalProcess, program: Program) -> None:
        super().__init__(host, process, name=program.name, kind=program.kind)
        self._session: JavaScriptSession | None = None
        self._connecting = trio.Lock()
        self._has_session = trio.Event()

    async def open(self) -> None:
        await self._let_it_start()
        self.is_cheap_to_sample = bool(node_agent.socket_of(self.process))
        self.identify(vm="Node")

    async def prepare(self) -> None:
        await self.heap()

    async def hold(self) -> str:
        return await race(super().hold, self._serve_sessions)

    async def release(self) -> None:
        if self._session:
            self._session.link.close("it was let go")
        await super().release()

    async def heap(self) -> HeapFigures:
        return await (await self._connected()).heap()

    async def ping(self) -> bool:
        if session := self._session:
            await session.ping()
        return session is not None

    async def sample(self) -> None:
        await (await self._connected()).sample()

    async def refine(self, survey: Survey) -> None:
        await (await self._connected()).refine(survey)

    async def collect(self) -> None:
        await (await self._connected()).collect()

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        session = await self._connected()
        await session.dump(request, task_status, partial(memory.free_for, self.process.pid))

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        return await (await self._connected()).watch_holders(probes, watch)

    async def _let_it_start(self) -> None:
        """Wait until a new Node has its agent, or has had the time to set up its signals."""
        has_preload = "preload.cjs" in self.process.environment().get("NODE_OPTIONS", "")
        lineage = lineage_of(self.process.pid)
        age = seconds_since_boot() - lineage.started if lineage else 0
        grown_at = AGENT_STARTS_WITHIN if has_preload else STARTS_WITHIN
        with trio.move_on_after(max(grown_at - age, 0)):
            await self._wait_for_agent()

    async def _serve_sessions(self) -> str:
        while True:
            await self._has_session.wait()
            if self._session:
                await self._session.serve()
            self._session, self._has_session = None, trio.Event()

    async def _connected(self) -> JavaScriptSession:
        async with self._connecting:
            if not self._session:
                self.process.refuse_if_stopped()
                descriptor = node_agent.socket_of(self.process) or await self._load_agent()
                stream = await node_agent.dial(self.process, descriptor)
                self._session = await JavaScriptSession.open(self, AgentLink(stream))
                self._has_session.set()
                self.identify(vm=f"Node {self._session.about_node.get('version', '')}")
            return self._session

    async def _load_agent(self) -> int:
        """Load the agent, and return the descriptor that leads to it."""
        if obstacle := node_inspector.obstacle_to_use(self.process):
            raise loaders.refusal(self.process, obstacle)
        with trio.move_on_after(LOAD_TIMEOUT):
            await race(partial(loaders.run, "node_loader", self.process), self._outwait_workers)
            with trio.move_on_after(AGENT_STARTS_WITHIN):
                return await self._wait_for_agent()
            raise loaders.refusal(self.process, "its thread did not start, or cannot write to /tmp")
        raise TimedOut(
            f"Node did not answer within {LOAD_TIMEOUT:g} s, so it is blocked in a call. The "
            "request is withdrawn, and its inspector will be closed as soon as it opens; try again"
        )

    async def _outwait_workers(self) -> None:
        """Return a while after the agent has loaded. A cluster's worker may be blocked for long."""
        await self._wait_for_agent()
        await trio.sleep(WORKERS_CLOSE_WITHIN)

    async def _wait_for_agent(self) -> int:
        while not (descriptor := node_agent.socket_of(self.process)):
            await trio.sleep(POLL)
        return descriptor
