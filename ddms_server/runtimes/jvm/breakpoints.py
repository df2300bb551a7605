"""Counting how often a holder's lines run, with JDWP breakpoints.

A breakpoint that counts stops no thread. A few passes stop theirs, while its stack is read. The JVM
forgets all of this when the connection ends, so the caller must have the watchdog guard that.
"""

from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any

import trio

from ddms_server.model.errors import DdmsError, RuntimeFailed
from ddms_server.model.lines import Line, Place
from ddms_server.model.probes import Probe, Sightings
from ddms_server.runtimes.jvm.debugger import Debugger
from ddms_server.runtimes.jvm.places import place_in
from ddms_server.runtimes.watch import Watch
from protocol import jvm
from protocol.jfr_samples import source_name
from protocol.jvm import Location

MOST_PASSES = 1000  # each costs its thread tens of microseconds, and its method runs uncompiled
PASSES_WITH_STACK = (1, 2, 5, 20, 100, 500)  # spread out, since the first may not be typical
MOST_FRAMES = 64  # enough to lead from a library out to the program
MOST_LOCATIONS = 8  # of one line, which `finally` or several class loaders may have copied


def can_break_at(probe: Probe) -> bool:
    return any(map(_is_worth_watching, probe.lines))


async def count_passes(debugger: Debugger, probes: list[Probe], watch: Watch) -> list[Sightings]:
    """Return how often each probe's lines ran during the watch. Raises a `DdmsError`."""
    code = _Code(debugger)
    lines = [line for probe in probes for line in probe.lines if _is_worth_watching(line)]
    locations = {_key(line): await code.locations_of(line) for line in lines}
    adding = {at for line in lines if line.kind == "adds" for at in locations[_key(line)]}
    points = {at: _Breakpoint(debugger, at) for found in locations.values() for at in found}
    async with AsyncExitStack() as set_points:
        for at, point in points.items():
            await point.set_until_exit(set_points, reads_stacks=at in adding)
        began = trio.current_time()
        await watch.wait()
        seconds = trio.current_time() - began

    async def sightings(probe: Probe) -> Sightings:
        seen: list[Line] = []
        for line in filter(_is_worth_watching, probe.lines):
            if its_points := [points[at] for at in locations[_key(line)]]:
                busiest = max(its_points, key=lambda point: point.passes)
                seen.append(await busiest.as_seen(line, code))
        seen.sort(key=lambda line: (line.count or 0) / (line.seconds or seconds or 1), reverse=True)
        return Sightings(seen, seconds)

    return [await sightings(probe) for probe in probes]


def _is_worth_watching(line: Line) -> bool:
    return line.kind in ("adds", "removes")


def _key(line: Line) -> tuple[str, int]:
    return line.function, line.line


class _Breakpoint:
    """It takes itself out after `MOST_PASSES`, and then has the `seconds` that those took."""

    def __init__(self, debugger: Debugger, at: Location) -> None:
        self._debugger, self._at = debugger, at
        self.passes = 0
        self.seconds: float | None = None
        self._first_pass = 0.0
        self._stacks = Counter[tuple[Location, ...]]()
        self._requests: list[int] = []

    async def set_until_exit(self, exits: AsyncExitStack, *, reads_stacks: bool) -> None:
        exits.enter_context(self._debugger.watching(self._at, self._on_pass))
        exits.push_async_callback(self._clear)
        await self._request(jvm.SUSPEND_NONE, jvm.only_at(self._at))
        for number in PASSES_WITH_STACK if reads_stacks else ():
            if self.passes < MOST_PASSES:
                await self._request(jvm.SUSPEND_EVENT_THREAD, jvm.only_on_pass(number, self._at))

    async def as_seen(self, line: Line, code: "_Code") -> Line:
        """Return the line with its count, and the callers that it had most often."""
        callers = []
        for stack, _ in self._stacks.most_common(1):
            callers = [place for at in stack[1:] if (place := await code.place_of(at))]
        seen = replace(line, evidence="watched", count=self.passes, seconds=self.seconds)
        return replace(seen, callers=callers or line.callers)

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
                self._stacks[tuple(map(Location.of, frames))] += 1
        finally:
            await self._debugger.tidy(jvm.RESUME_THREAD, thread)


class _Code:
    """Translates between lines and locations, by the JVM's own tables."""

    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger

    async def locations_of(self, place: Place) -> list[Location]:
        """Return where a line's pieces begin; none if its class is not loaded."""
        class_name, _, name = place.function.rpartition(".")
        signature = f"L{class_name.replace('.', '/')};"
        found = []
        for owner in await self._debugger.ask(jvm.CLASSES_BY_SIGNATURE, signature):
            for member, method in (await self._methods_of(owner.id)).items():
                if member.startswith(f"{name}("):
                    starts = await self._line_starts(owner.id, method)
                    indexes = [index for index, line in starts if line == place.line]
                    found += [Location(owner.type_tag, owner.id, method, at) for at in indexes]
        return found if len(found) <= MOST_LOCATIONS else []  # a part of them would count wrongly

    async def place_of(self, at: Location) -> Place | None:
        """Return the line of a location, or None if it has none."""
        starts = await self._line_starts(at.type, at.method)
        passed = [line for index, line in starts if index <= at.offset]
        members = {method: member for member, method in (await self._methods_of(at.type)).items()}
        if not passed or at.method not in members:
            return None
        class_name = source_name(await self._debugger.ask(jvm.SIGNATURE, at.type))
        return place_in(class_name, method=members[at.method].partition("(")[0], line=passed[-1])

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
