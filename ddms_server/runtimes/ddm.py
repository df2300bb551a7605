"""Heap figures, collections and dumps from a VM that speaks DDM."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import trio

from ddms_server.link.connection import QUIET, RESET, Connection
from ddms_server.model.errors import DdmsError, NotSupported, RuntimeFailed, TimedOut
from ddms_server.model.probes import Probe, PythonProbe, probes_as
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.sightings import Sightings
from ddms_server.model.values import MAX_NAME, DumpOptions, HeapFigures, RuntimeKind, now
from ddms_server.race import race
from ddms_server.runtimes import python_watch
from ddms_server.runtimes.arriving import ArrivingDump
from ddms_server.runtimes.process_facts import close_with, facts_now
from ddms_server.runtimes.redacting import must_redact
from ddms_server.runtimes.runtime import (
    ANSWER_TIMEOUT,
    COLLECT_TIMEOUT,
    FIRST_PASS_TIMEOUT,
    NOTHING_TO_RESET,
    RequestedDump,
    Runtime,
)
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer
from protocol import chunks
from protocol.chunks import When
from protocol.events import Command, Skipped

UNANSWERED_PAUSE = 10.0  # so that questions do not pile up for a stopped program

_FIGURES_NOW = chunks.HeapInfoRequest(When.NOW)


@dataclass(frozen=True)
class _AgentKind:
    """What one kind of agent can do, beyond figures and dumps."""

    runtime: RuntimeKind = "other"
    collects: bool = True
    resets: bool = False
    dumps_in_process: bool = False
    tells_allocators: bool = False
    dumps_carry_facts: bool = False
    watches: bool = False


_OWN_AGENTS = {
    "python": _AgentKind(
        "python", dumps_in_process=True, dumps_carry_facts=True, tells_allocators=True, watches=True
    ),
    "native": _AgentKind("native", collects=False, resets=True),
}

T = TypeVar("T")
log = logging.getLogger(__name__)


class _Next(Generic[T]):
    """The next value of some kind that the VM sends. Nothing ties it to a request."""

    def __init__(self) -> None:
        self.value: T | None = None
        self.arrived = trio.Event()

    def deliver(self, value: T) -> "_Next[T]":
        self.value = value
        self.arrived.set()
        return _Next()


class DdmSession:
    """The DDM side of one connection: it receives what the VM sends, and makes requests.

    `explain_cut` may know better than the connection why a dump ended early.
    """

    def __init__(
        self,
        runtime: Runtime,
        connection: Connection,
        nursery: trio.Nursery | None = None,
        explain_cut: Callable[[str], Awaitable[str]] | None = None,
        agent: str = "",
    ) -> None:
        """With a `nursery`, one of our own agents is told how each dump was stored.

        `agent` names the kind of one, if that is known before it has said so.
        """
        self._runtime = runtime
        self._connection = connection
        self._nursery = nursery
        self._explain_cut = explain_cut or self._explain_reset
        self._has_said_hello = False
        self._kind = _OWN_AGENTS.get(agent, _AgentKind())
        self._request: RequestedDump | None = None
        self._collected_first: bool | None = None  # known only of a dump that was asked for
        self._facts: ProcessFacts | None = None  # for a dump that was asked for
        self._owes_redaction = False
        self._has_skipped = False
        self._is_subscribed = False
        self._next_sample = 0.0
        self._figures = _Next[HeapFigures]()
        self._transfer = _Next[Transfer]()

    @property
    def tells_allocators(self) -> bool:
        return self._kind.tells_allocators

    def on_event(self, event: chunks.Chunk | Command | Skipped) -> None:
        runtime = self._runtime
        match event:
            case chunks.Hello(pid=pid, vm_name=vm, app_name=name):
                self._has_said_hello = True
                kind = "android" if vm.startswith("Dalvik") else None
                runtime.identify(pid=pid, vm=vm, name=name, runtime=kind)
            case chunks.AppName(name=name):
                runtime.identify(name=name)
            case chunks.OwnAgent(runtime=name):
                runtime.has_own_agent = runtime.has_account = True
                self._kind = _OWN_AGENTS.get(name, _AgentKind())
                runtime.can_collect = self._kind.collects
                runtime.identity = replace(runtime.identity, runtime=self._kind.runtime)
            case chunks.WantsNumber():
                runtime.wants_number = True
            case chunks.HeapInfo() if event.heaps:
                after_gc = event.heaps[0].reason in (When.NEXT_GC, When.EVERY_GC)
                self._figures = self._figures.deliver(
                    runtime.measured(_figures_of(event), after_gc)
                )
                self._next_sample = 0.0
            case Skipped(tag=tag, length=length, why=why):
                runtime.host.counters["skipped_chunks" if tag else "skipped_packets"] += 1
                if tag and not self._has_skipped:
                    self._has_skipped = True
                    log.info(
                        "%s: skipped a %r chunk of %d bytes: %s. More are only counted",
                        *(runtime.address, tag, length, why),
                    )

    async def open_dump(self, announced: int) -> ArrivingDump:
        request = self._request or RequestedDump(DumpOptions(), trio.current_time())
        # One that comes unasked may also answer a request that was given up on.
        if self._owes_redaction or (not self._request and must_redact(self._runtime)):
            request = replace(request, options=replace(request.options, redact=True))
        self._owes_redaction = False
        dump = await self._runtime.begin_dump(request, "hpds", announced, self._collected_first)
        if self._facts:
            close_with(dump.transfer, self._runtime, self._facts, gc=False)
        dump.explain = self._explain_cut
        self._transfer = self._transfer.deliver(dump.transfer)
        if self._runtime.has_own_agent and self._nursery:
            self._nursery.start_soon(self._tell_outcome, dump.transfer)
        return dump

    async def hello(self) -> None:
        """Wait, for as long as the caller lets it, for the VM to say who it is."""
        if not self._has_said_hello:
            await self._connection.ask(chunks.HelloRequest())

    async def ping(self) -> None:
        """Wait, for as long as the caller lets it, for the VM to answer."""
        await self._connection.ask(chunks.FeaturesRequest())

    async def heap(self) -> HeapFigures:
        return await self._obtain("heap figures", _FIGURES_NOW, self._figures, ANSWER_TIMEOUT)

    async def sample(self) -> None:
        """The first time, also subscribe to collections. After that, ask without waiting."""
        if not self._is_subscribed:
            await self.heap()
            self._is_subscribed = True
            # ART would keep the subscription for its next debugger.
            self._connection.farewell = chunks.HeapInfoRequest(When.NEVER)
            await self._connection.tell(chunks.HeapInfoRequest(When.EVERY_GC))
        elif trio.current_time() >= self._next_sample:
            self._next_sample = trio.current_time() + UNANSWERED_PAUSE
            await self._connection.tell(_FIGURES_NOW)

    def sample_now(self) -> bool:
        now = trio.current_time()
        if self._is_subscribed and now >= self._next_sample:
            if not self._connection.tell_now(_FIGURES_NOW):
                return False
            self._next_sample = now + UNANSWERED_PAUSE
        return self._is_subscribed

    async def reset(self) -> None:
        if not self._kind.resets:
            raise NotSupported(NOTHING_TO_RESET)
        with trio.move_on_after(ANSWER_TIMEOUT):
            await self._ask("resets", chunks.ResetRequest())
            return
        raise TimedOut(f"no answer within {ANSWER_TIMEOUT:g} s")

    async def collect(self) -> None:
        if not self._kind.collects:
            raise NotSupported("a native program has no garbage collector; see `ddms reset`")
        with trio.move_on_after(COLLECT_TIMEOUT):
            await race(lambda: self._ask("collections", chunks.CollectRequest()), self._sync)
            return
        raise TimedOut(f"the collection did not end within {COLLECT_TIMEOUT:g} s")

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        """Have the agent watch. It stops by itself when time is up, or the connection ends."""
        if not self._kind.watches:
            raise NotSupported("its runtime cannot be watched")
        request = python_watch.begin_request(probes_as(PythonProbe, probes), watch.seconds)
        await self._reply_to(request, chunks.WatchBegun)
        await watch.wait()
        return python_watch.sightings_in(await self._reply_to(chunks.EndWatch(), chunks.WatchEnded))

    async def dump(
        self, request: RequestedDump, task_status: trio.TaskStatus[Transfer], *, gc: bool = False
    ) -> None:
        """With `gc`, the VM collects first."""
        in_process = request.options.in_process and self._kind.dumps_in_process
        chunk = chunks.DumpRequest(1 if in_process else None)
        if gc:
            await self.collect()
        if self._kind.dumps_carry_facts:
            self._facts = await facts_now(self._runtime)
        self._request, self._collected_first = request, gc
        self._owes_redaction |= request.options.redact
        try:
            with self._connection.holding_program():
                transfer = await self._obtain(
                    "heap dumps", chunk, self._transfer, FIRST_PASS_TIMEOUT
                )
            task_status.started(transfer)
            self._collected_first = self._facts = None
            await transfer.wait()
        finally:
            self._request = self._collected_first = self._facts = None

    async def _obtain(
        self, what: str, request: chunks.Chunk, wanted: _Next[T], timeout: float
    ) -> T:
        """Make a request whose result comes as a command of the VM's own, if it comes at all."""

        async def ask() -> None:
            await self._ask(what, request)
            await trio.sleep_forever()  # an empty reply says nothing either way

        try:
            with trio.move_on_after(timeout) as limit:
                await race(wanted.arrived.wait, ask, self._sync)
        except DdmsError:
            if wanted.value is None:
                raise
        if wanted.value is not None:
            return wanted.value
        if limit.cancelled_caught:
            busy = "; it is busy with a dump" if self._request or self._runtime.is_sending else ""
            raise TimedOut(f"no answer to {request.tag} within {timeout:g} s{busy}")
        raise self._not_supported(what, request)

    async def _reply_to(self, request: chunks.Chunk, kind: type[T]) -> T:
        with trio.move_on_after(ANSWER_TIMEOUT):
            reply = await self._ask("watches", request)
            if not isinstance(reply, kind):
                raise NotSupported("its agent is of another version; restart it with this one")
            return reply
        raise TimedOut(f"no answer to {request.tag} within {ANSWER_TIMEOUT:g} s")

    async def _ask(self, what: str, request: chunks.Chunk) -> chunks.Chunk | None:
        reply = await self._connection.ask(request)
        if reply.error:
            raise self._not_supported(what, request)
        if isinstance(reply.chunk, chunks.Failure):
            raise RuntimeFailed(f"the runtime says: {reply.chunk.message[:MAX_NAME]}")
        return reply.chunk

    async def _sync(self) -> None:
        """Return once the VM is done with the request before.

        From Android 9 a request that is ignored, or has no result, gets no reply. But requests
        run in order, and FEAT always answers. The pause spares a quick VM the question.
        """
        await trio.sleep(QUIET)
        await self.ping()

    def _not_supported(self, what: str, request: chunks.Chunk) -> NotSupported:
        advice = ""
        if self._runtime.identity.runtime == "android":
            advice = ", as Android does from version 12; reach the app as adb:NAME"
        return NotSupported(f"{what} are not supported: the runtime ignores {request.tag}{advice}")

    async def _explain_reset(self, cut: str) -> str:
        only_pushes = not (self._request or self._has_said_hello or self._runtime.has_own_agent)
        if cut == RESET and only_pushes:  # a home-made agent can bring this on itself
            return f"{cut}. If it closed on purpose, it must read what it was sent before closing"
        return cut

    async def _tell_outcome(self, transfer: Transfer) -> None:
        dump = await transfer.wait()
        with suppress(DdmsError):
            await self._connection.tell(chunks.DumpOutcome(dump.state, dump.id, dump.error or ""))


def _figures_of(info: chunks.HeapInfo) -> HeapFigures:
    if info.wide:
        known = {name: None if value < 0 else value for name, value in vars(info.wide).items()}
        if info.machine_bytes and info.machine_bytes > 0:  # so they are the whole process's
            known["process_bytes"] = known["allocated_bytes"]
            known["process_limit_bytes"] = known["max_bytes"] or info.machine_bytes
        return HeapFigures(time=now(), **known)
    heaps = info.heaps
    return HeapFigures(
        time=now(),
        max_bytes=sum(heap.max_bytes for heap in heaps) or None,
        size_bytes=sum(heap.size_bytes for heap in heaps),
        allocated_bytes=sum(heap.allocated_bytes for heap in heaps),
        objects=sum(heap.objects for heap in heaps),
    )
