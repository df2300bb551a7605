"""Counting how often a holder's lines run, with JDWP breakpoints.

A breakpoint that counts stops no thread. A few passes stop theirs, while its stack is read. The JVM
forgets all of this when the connection ends, so the caller must have the watchdog guard that.
"""

import zlib
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any

import trio

from ddms_server.model.errors import DdmsError, RuntimeFailed
from ddms_server.model.lines import Line, LineKind, Place
from ddms_server.model.probes import Bytecode, JvmProbe
from ddms_server.model.sightings import Sightings
from ddms_server.runtimes.jvm.debugger import Debugger
from ddms_server.runtimes.jvm.places import place_in
from ddms_server.runtimes.watch import Watch
from protocol import ProtocolError, jvm
from protocol.java_code.classes import refusing_damage
from protocol.java_code.instructions import instructions_in
from protocol.jfr_samples import source_name
from protocol.jvm import Location

MOST_PASSES = 1000  # each costs its thread tens of microseconds, and its method runs uncompiled
PASSES_WITH_STACK = (1, 2, 5, 20, 100, 500)  # spread out, since the first may not be typical
MOST_FRAMES = 64  # enough to lead from a library out to the program
MOST_COPIES = 8  # of a class; a leak of class loaders may have made thousands


async def count_passes(debugger: Debugger, probes: list[JvmProbe], watch: Watch) -> list[Sightings]:
    """Return how often each probe's lines ran during the watch. Raises a `DdmsError`."""
    code = _Code(debugger)
    points: dict[Location, _Breakpoint] = {}  # two holders may share one

    async def breakpoints_of(probe: JvmProbe) -> list[tuple[Line, _Breakpoint]]:
        return [
            (each.line, points.setdefault(at, _Breakpoint(debugger, at, each.line.kind)))
            for each in probe.bytecodes
            for at in await code.locations_of(each)
        ]

    by_probe = [await breakpoints_of(probe) for probe in probes]
    async with AsyncExitStack() as exits:
        for point in points.values():
            await point.set_until_exit(exits)
        began = trio.current_time()
        await watch.wait()
        seconds = trio.current_time() - began
    return [Sightings(await _as_seen(watched, code), seconds) for watched in by_probe]


async def _as_seen(watched: list[tuple[Line, "_Breakpoint"]], code: "_Code") -> list[Line]:
    """Return the lines with their counts, the busiest first, and then with each stack.

    The stacks are only samples, so a caller must not be given the count of all passes.
    """
    counted, sampled = [], []
    for line, point in sorted(watched, key=lambda pair: (-pair[1].passes, pair[1].seconds or 0)):
        seen = replace(line, evidence="watched", count=point.passes, seconds=point.seconds)
        counted.append(replace(seen, is_capped=True) if point.passes == MOST_PASSES else seen)
        for stack, count in point.stacks.most_common():
            callers = [place for at in stack[1:] if (place := await code.place_of(at))]
            sampled.append(replace(line, evidence="sampled", count=count, callers=callers))
    return counted + sampled


class _Breakpoint:
    """A breakpoint that counts. After `MOST_PASSES` it is cleared, and notes their `seconds`."""

    def __init__(self, debugger: Debugger, at: Location, kind: LineKind) -> None:
        self._debugger, self._at = debugger, at
        self._passes_with_stack = PASSES_WITH_STACK if kind == "adds" else ()
        self.passes = 0
        self.seconds: float | None = None
        self._first_pass = 0.0
        self.stacks = Counter[tuple[Location, ...]]()
        self._requests: list[int] = []

    async def set_until_exit(self, exits: AsyncExitStack) -> None:
        exits.enter_context(self._debugger.watching(self._at, self._on_pass))
        exits.push_async_callback(self._clear)
        await self._request(jvm.SUSPEND_NONE, jvm.only_at(self._at))
        for number in self._passes_with_stack:
            if self.passes < MOST_PASSES:
                await self._request(jvm.SUSPEND_EVENT_THREAD, jvm.only_on_pass(number, self._at))

    async def _request(self, policy: int, modifiers: list[dict[str, Any]]) -> None:
        with trio.CancelScope(shield=True):  # or we would not know what to clear
            request = await self._debugger.ask(jvm.SET_EVENT, jvm.BREAKPOINT, policy, modifiers)
        self._requests.append(request)
        if self.passes == MOST_PASSES:
            await self._clear()

    async def _clear(self) -> None:
        while self._requests:
            await self._debugger.tidy(jvm.CLEAR_EVENT, jvm.BREAKPOINT, self._requests.pop(0))

    def _on_pass(self, stopped_thread: int | None) -> None:
        if stopped_thread is not None:
            self._debugger.nursery.start_soon(self._read_stack_and_resume, stopped_thread)
        if self.passes == MOST_PASSES:
            return
        self.passes += 1
        if self.passes == 1:
            self._first_pass = trio.current_time()
        elif self.passes == MOST_PASSES:
            self.seconds = trio.current_time() - self._first_pass
            self._debugger.nursery.start_soon(self._clear)

    async def _read_stack_and_resume(self, thread: int) -> None:
        try:
            with suppress(DdmsError):
                depth = min(await self._debugger.ask(jvm.FRAME_COUNT, thread), MOST_FRAMES)
                frames = await self._debugger.ask(jvm.FRAMES, thread, 0, depth)
                self.stacks[tuple(map(Location.of, frames))] += 1
        finally:
            await self._debugger.tidy(jvm.RESUME_THREAD, thread)


class _Code:
    """Translates between lines and locations, by the JVM's own tables."""

    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger

    async def locations_of(self, wanted: Bytecode) -> list[Location]:
        """Return where an instruction is, in each loaded copy of its class.

        A method that an agent has rewritten has none: a breakpoint in the middle of an instruction
        would change the code.
        """
        class_name, _, name = wanted.line.function.rpartition(".")
        signature = f"L{class_name.replace('.', '/')};"
        owners = await self._debugger.ask(jvm.CLASSES_BY_SIGNATURE, signature)
        return [
            Location(owner.type_tag, owner.id, method, wanted.offset)
            for owner in (owners if len(owners) <= MOST_COPIES else [])
            for member, method in (await self._methods_of(owner.id)).items()
            if member.startswith(f"{name}(") and await self._has(owner.id, method, wanted)
        ]

    async def place_of(self, at: Location) -> Place | None:
        """Return the line of a location, or None if it has none."""
        starts = await self._line_starts(at.type, at.method)
        passed = [line for index, line in starts if index <= at.offset]
        members = {method: member for member, method in (await self._methods_of(at.type)).items()}
        if not passed or at.method not in members:
            return None
        class_name = source_name(await self._debugger.ask(jvm.SIGNATURE, at.type))
        return place_in(class_name, method=members[at.method].partition("(")[0], line=passed[-1])

    async def _has(self, owner: int, method: int, wanted: Bytecode) -> bool:
        """Return whether the method has the wanted code, and an instruction at that offset."""
        with suppress(RuntimeFailed, ProtocolError), refusing_damage():
            code = await self._debugger.ask(jvm.BYTECODES, owner, method)
            return zlib.crc32(code) == wanted.checksum and wanted.offset in instructions_in(code)
        return False

    async def _methods_of(self, owner: int) -> dict[str, int]:
        with suppress(RuntimeFailed):  # it is not linked yet, or has been unloaded
            return await self._debugger.methods_of(owner)
        return {}

    async def _line_starts(self, owner: int, method: int) -> list[tuple[int, int]]:
        """Return each index at which a line begins, with that line, in the code's order."""
        with suppress(RuntimeFailed):  # it is native, or was compiled without lines
            table = await self._debugger.ask(jvm.LINE_TABLE, owner, method)
            return sorted((each.start, each.line) for each in table)
        return []
