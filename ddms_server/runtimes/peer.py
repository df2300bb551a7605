"""Whatever is at the other end of a JDWP socket, and how that is found out without harming it."""

import logging
import math
from contextlib import suppress

import trio

from ddms_server.local.accounting.survey import Survey
from ddms_server.local.hotspot import HotSpot
from ddms_server.local.process import LocalProcess
from ddms_server.local.sockets import process_at_other_end
from ddms_server.model import endings
from ddms_server.model.errors import DdmsError, NotSupported
from ddms_server.model.probes import JvmProbe, Probe, probes_as
from ddms_server.model.sightings import Sightings
from ddms_server.model.text import Address
from ddms_server.model.values import MAX_NAME, HeapFigures
from ddms_server.race import race
from ddms_server.runtimes import python_parts
from ddms_server.runtimes.arriving import ArrivingDump
from ddms_server.runtimes.ddm import DdmSession
from ddms_server.runtimes.jvm import parts as jvm_parts
from ddms_server.runtimes.jvm.recorder import sample_allocations
from ddms_server.runtimes.jvm.session import JvmSession
from ddms_server.runtimes.runtime import ANSWER_TIMEOUT, Host, Identity, RequestedDump, Runtime
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer
from protocol import ProtocolError, jdwp
from protocol.chunks import Chunk, Goodbye
from protocol.events import Command, Skipped

LIST_ANYWAY_AFTER = 1.0
KIND_TIMEOUT = 3.0

log = logging.getLogger(__name__)


class Peer(Runtime):
    """The caller keeps `run` going, and closes the stream after it."""

    def __init__(self, host: Host, stream: trio.SocketStream, address: str, *, ddm: bool) -> None:
        super().__init__(host, address)
        self._connection = host.connection(stream, address)
        self._other_end = ""
        with suppress(OSError):  # it has hung up already
            self._other_end = str(Address(*stream.socket.getpeername()[:2]))
        self._kind_known = trio.Event()
        self._jvm: JvmSession | None = None
        self._announced_end: str | None = None
        if ddm:
            self._it_speaks_ddm()

    async def run(self) -> str:
        """Serve the connection and return why it ended. A failed handshake is `Disconnected`."""
        await self._connection.handshake()
        async with trio.open_nursery() as self._nursery:
            self._ddm = DdmSession(self, self._connection, self._nursery)
            self._nursery.start_soon(self._find_out)
            self._nursery.start_soon(self._list_anyway)
            reason = await self._connection.run(self)
            self._nursery.cancel_scope.cancel()
        return self._announced_end or reason

    async def wait_until_idle(self) -> None:
        """Return when closing would cut no dump that the peer sends unasked."""
        await self._connection.wait_until_idle()

    def close(self, reason: str) -> None:
        self._connection.close(reason)

    def local_process(self) -> LocalProcess:
        if process := process_at_other_end(self.identity.pid, self._other_end):
            return process
        raise NotSupported(
            "it is reached over JDWP alone. Run a daemon on its machine, or start it with "
            "-XX:+HeapDumpOnOutOfMemoryError and have `ddms serve --watch` take in that dump"
        )

    async def heap(self) -> HeapFigures:
        return await (await self._session()).heap()

    async def ping(self) -> bool:
        if self._jvm:
            await self._connection.request(jdwp.VERSION, timeout=ANSWER_TIMEOUT)
        elif self.has_own_agent:  # another's may not know the question
            await self._ddm.ping()
        return bool(self._jvm) or self.has_own_agent

    async def sample(self) -> None:
        if self._kind_known.is_set():
            await (self._jvm.heap() if self._jvm else self._ddm.sample())

    def sample_now(self) -> bool:
        return self._connection.speaks_ddm and not self._jvm and self._ddm.sample_now()

    async def refine(self, survey: Survey) -> None:
        if self._jvm:
            jvm_parts.refine(survey, await self._jvm.heap())
        elif self._ddm.tells_allocators:
            await python_parts.refine(survey, self._connection)
        else:
            await super().refine(survey)

    async def survey_from_inside(self) -> Survey | None:
        if self._ddm.tells_allocators:
            return await python_parts.survey_from_inside(self._connection)
        return None

    async def reset(self) -> None:
        await self._ddm.reset()

    async def collect(self) -> None:
        await (await self._session()).collect()

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        await (await self._session()).dump(request, task_status)

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        session = await self._session()
        if not isinstance(session, JvmSession):
            return await session.watch_holders(probes, watch)
        holders = probes_as(JvmProbe, probes)
        if any(each.bytecodes for each in holders):
            return await session.watch_holders(probes, watch)
        try:
            process = self.local_process()
        except DdmsError:
            raise NotSupported("no line that adds is known; name the code with --code") from None
        with process:
            return await sample_allocations(HotSpot(process), holders, watch, self.host.watchdog)

    def on_event(self, event: Chunk | Command | Skipped) -> None:
        if isinstance(event, Goodbye):
            self._announced_end = endings.shut_down(event.uncaught)
        if isinstance(event, Command):
            if event.operation == jdwp.EVENT and jdwp.is_death(event.body):
                self._announced_end = endings.SHUT_DOWN
            if event.operation == jdwp.EVENT and jdwp.is_suspended_start(event.body):
                self._nursery.start_soon(self._resume)
            elif event.operation == jdwp.EVENT and self._jvm:
                self._jvm.debugger.on_event(event.body)
        elif event.tag is not None:
            self._it_speaks_ddm()
        self._ddm.on_event(event)

    async def open_dump(self, announced: int) -> ArrivingDump:
        self._it_speaks_ddm()
        return await self._ddm.open_dump(announced)

    def _it_speaks_ddm(self) -> None:
        self._connection.speaks_ddm = True
        self._kind_known.set()

    async def _session(self) -> DdmSession | JvmSession:
        with trio.move_on_after(KIND_TIMEOUT):
            await self._kind_known.wait()
        if self._jvm:
            return self._jvm
        if self._connection.speaks_ddm:
            return self._ddm
        raise NotSupported(
            "the peer has not said what it is; a busy JVM may be slow to, so try again. It has "
            "not shown that it speaks DDM, which can crash other VMs. If you know that it does, "
            "use `ddms serve --assume-ddm` or `ddms attach --assume-ddm`"
        )

    async def _find_out(self) -> None:
        with suppress(DdmsError):  # the next request will meet the same failure, and report it
            await self._connection.wait_for_quiet()
            if not self._kind_known.is_set():
                await race(self._kind_known.wait, self._ask_version)
            if self._jvm:
                await self._jvm.introduce()
            elif self._connection.speaks_ddm:
                await self._connection.wait_for_quiet()
                await self._ddm.hello()
            self.identify()

    async def _ask_version(self) -> None:
        reply = await self._connection.request(jdwp.VERSION, timeout=math.inf)
        if reply.error:
            if reply.error != jdwp.VM_DEAD:  # which is a real JVM's answer while it exits
                self._it_speaks_ddm()
            return
        try:
            vm = jdwp.decode_version(reply.body)
        except ProtocolError as error:
            self.close(str(error))
            return
        if vm.name == "Dalvik":
            self._it_speaks_ddm()
        else:
            self.identity = Identity(runtime="jvm", vm=f"{vm.name} {vm.version}"[:MAX_NAME])
            self.counts_garbage = self.has_account = True
            self.is_hotspot = "OpenJDK" in vm.name or "HotSpot" in vm.name
            self._jvm = JvmSession(self, self._connection, self._nursery)
            self._kind_known.set()

    async def _list_anyway(self) -> None:
        await trio.sleep(LIST_ANYWAY_AFTER)
        self.identify()

    async def _resume(self) -> None:
        with suppress(DdmsError):
            await self._connection.request(jdwp.RESUME, timeout=ANSWER_TIMEOUT)
            log.info("%s started suspended, and was resumed", self.address)
