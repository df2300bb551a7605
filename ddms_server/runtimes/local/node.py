"""Node by its pid. SIGUSR1 opens its inspector, which is closed again as soon as it is not needed.

An open inspector lets anyone on the machine run code in the program. So one that we open also
gets a timer inside the program, which closes it if we fall silent.
"""

import re
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from ipaddress import ip_address

import trio

from ddms_server.link import devtools
from ddms_server.local import sockets
from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import Program
from ddms_server.model.errors import DdmsError, NotSupported, TimedOut
from ddms_server.model.text import Address
from ddms_server.model.values import HeapFigures
from ddms_server.race import race
from ddms_server.runtimes.base import DumpRequest, Host
from ddms_server.runtimes.javascript import JavaScriptSession
from ddms_server.runtimes.local.base import LocalRuntime
from ddms_server.store.intake import Transfer
from ddms_server.system import memory

USUAL_PORT = 9229
OPEN_TIMEOUT = 10.0
OPENS_WITHIN = 1.0  # unless it is open already, or its thread is blocked
CLOSE_TIMEOUT = 1.0
RENEW_EVERY = 1.0
POLL = 0.02

_PORT_OPTION = re.compile(r"--(?:inspect|debug)(?:-brk|-wait|-port)?=(?:.*:)?(\d+)")
_OPENS_AT_START = re.compile(r"--inspect(-brk|-wait)?(=.*)?")

# The timer counts turns, and not time, since a snapshot blocks it for long.
_LEASE = 'globalThis[Symbol.for("ddms.lease")]'
_START_LEASE = f"""{{
  const lease = {_LEASE} = {{
    turns: 20,
    timer: setInterval(() => --lease.turns > 0 || lease.end(), 1000).unref(),
    end() {{ clearInterval(lease.timer); delete {_LEASE}; process._debugEnd(); }},
  }};
}}"""
_RENEW_LEASE = f"if ({_LEASE}) {_LEASE}.turns = 20"
_END_LEASE = f"if ({_LEASE}) void setTimeout({_LEASE}.end, 0)"


class LocalNode(LocalRuntime):
    counts_garbage = True
    is_cheap_to_sample = False  # its inspector must stay open for that

    def __init__(self, host: Host, process: LocalProcess, program: Program) -> None:
        super().__init__(host, process, program)
        self._session: JavaScriptSession | None = None
        self._opened_by_us: Address | None = None
        self._users = 0
        self._changing = trio.Lock()
        self._has_session = trio.Event()

    async def open(self) -> None:
        self.identify(vm="Node")

    async def prepare(self, *, risk_deadlock: bool) -> None:
        await self.heap()

    async def hold(self) -> str:
        return await race(super().hold, self._serve_sessions)

    async def release(self) -> None:
        await self._disconnect()
        await super().release()

    async def heap(self) -> HeapFigures:
        async with self._connected() as session:
            return await session.heap()

    async def collect(self) -> None:
        async with self._connected() as session:
            await session.collect()

    async def dump(self, request: DumpRequest, task_status: trio.TaskStatus[Transfer]) -> None:
        async with self._connected() as session:
            await session.dump(request, task_status, partial(memory.free_for, self.process.pid))

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[JavaScriptSession]:
        self._users += 1
        try:
            async with self._changing:
                if not self._session:
                    self._session = await self._connect()
                    self._has_session.set()
                session = self._session
            yield session
        finally:
            self._users -= 1

    async def _serve_sessions(self) -> str:
        async def renew_while_needed(session: JavaScriptSession) -> str:
            while True:
                await trio.sleep(RENEW_EVERY)
                if not self.is_connected and not self._users:
                    return "it is not needed"
                await session.link.tell("Runtime.evaluate", expression=_RENEW_LEASE)

        while True:
            await self._has_session.wait()
            if session := self._session:
                with suppress(DdmsError):
                    await race(session.serve, partial(renew_while_needed, session))
            await self._disconnect()

    async def _disconnect(self) -> None:
        async with self._changing:
            session, self._session, self._has_session = self._session, None, trio.Event()
            if not session:
                return
            with trio.move_on_after(CLOSE_TIMEOUT, shield=True), suppress(DdmsError):
                if self._opened_by_us:
                    await session.evaluate(_END_LEASE)
                    session.link.close("it was let go")
                    while self._opened_by_us in self._listening():
                        await trio.sleep(POLL)
                    self._opened_by_us = None
            session.link.close("it was let go")

    async def _connect(self) -> JavaScriptSession:
        self.process.refuse_if_stopped()
        options = self._options()
        ports = {int(match[1]) for each in options if (match := _PORT_OPTION.fullmatch(each))}
        before = self._listening()
        known = {a for a in before if a.port in (ports or {USUAL_PORT}) or a == self._opened_by_us}
        if 0 in ports and any(map(_OPENS_AT_START.fullmatch, options)):
            known = before
        if session := await self._find_inspector(known):
            return session
        await self._signal(options)
        began, tried = trio.current_time(), set(known)
        while (waited := trio.current_time() - began) < OPEN_TIMEOUT:
            await trio.sleep(POLL)
            fresh = self._listening() - tried - before
            if waited > OPENS_WITHIN:  # the program may have opened it itself, at any port
                fresh |= {each for each in before - tried if ip_address(each.host).is_loopback}
            tried |= fresh
            if session := await self._find_inspector(fresh, opened_by_us=fresh - before):
                return session
        port = max(ports, default=USUAL_PORT)
        raise TimedOut(
            f"Node did not open its inspector within {OPEN_TIMEOUT:g} s. Port {port} may be "
            "another program's, or this one is blocked in a call or handles SIGUSR1 itself; "
            "see its stderr, or start it with `ddms run` or --inspect-port=0"
        )

    async def _signal(self, options: list[str]) -> None:
        if "--disable-sigusr1" in options:
            raise NotSupported(
                f"pid {self.process.pid} runs with --disable-sigusr1; start it with --inspect"
            )
        with trio.move_on_after(OPENS_WITHIN):  # for one that is only just starting
            while not self.process.catches(signal.SIGUSR1):
                await trio.sleep(POLL)
        self.process.send_caught_signal(signal.SIGUSR1)

    async def _find_inspector(
        self, candidates: set[Address], opened_by_us: set[Address] | None = None
    ) -> JavaScriptSession | None:
        for address in sorted(candidates):
            dial = partial(self._dial, address)
            for page in await devtools.list_pages(dial) or []:
                if page.type == "node":
                    if address in (opened_by_us or ()):
                        self._opened_by_us = address
                    session = await JavaScriptSession.open(self, dial, page.path)
                    if address in (opened_by_us or ()):
                        await session.link.tell("Runtime.evaluate", expression=_START_LEASE)
                    self.identify(vm=f"Node {session.about_node.get('version', '')}")
                    return session
        return None

    async def _dial(self, address: Address) -> trio.SocketStream:
        with self.process.explained("reach the inspector of"):
            return await sockets.dial_port(self.process, address)

    def _listening(self) -> set[Address]:
        return {
            each.address.dialable for each in sockets.tcp_sockets(self.process) if each.is_listening
        }

    def _options(self) -> list[str]:
        given = self.process.environment().get("NODE_OPTIONS", "").split()
        return [*given, *self.process.arguments()]
