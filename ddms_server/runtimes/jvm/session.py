"""Heap figures, collections and dumps from a JVM."""

import logging
from collections.abc import AsyncIterator
from contextlib import (
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    suppress,
)
from pathlib import PureWindowsPath

import trio

from ddms_server.link.connection import Connection
from ddms_server.link.pause import Pause
from ddms_server.model.errors import DdmsError, NotSupported, RuntimeFailed
from ddms_server.model.probes import JvmProbe, Probe, probes_as
from ddms_server.model.sightings import Sightings
from ddms_server.model.text import format_size
from ddms_server.model.values import HeapFigures, now
from ddms_server.runtimes.jvm import exits, files, threads
from ddms_server.runtimes.jvm.breakpoints import count_passes
from ddms_server.runtimes.jvm.calls import Calls, Pinned, Thrown
from ddms_server.runtimes.jvm.class_folders import jvm_facts_now
from ddms_server.runtimes.jvm.debugger import Debugger
from ddms_server.runtimes.jvm.dumper import BEAN, dump_and_open
from ddms_server.runtimes.jvm.exit_delay import exit_delayed
from ddms_server.runtimes.jvm.files import FILE, STREAM, STRING
from ddms_server.runtimes.process_facts import close_with
from ddms_server.runtimes.runtime import COLLECT_TIMEOUT, RequestedDump, Runtime
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer
from protocol import jvm

DUMP_PER_HEAP_BYTE = 1.6  # a dump spends 8 bytes on each reference, where the heap spends 4
WRITES_TWICE_FROM = 22  # in parts, which it then copies into one file
HEAP_ROOM = 6 << 20
READINGS = 10
LATE_EVENTS_SECONDS = 1.0  # one may have stopped a thread just before its breakpoint was cleared
NO_LIMIT = 2**63 - 1

_RUNTIME = "java/lang/Runtime"

log = logging.getLogger(__name__)


class JvmSession:
    """Figures have one private thread and long work another, so that neither waits."""

    def __init__(self, runtime: Runtime, connection: Connection, nursery: trio.Nursery) -> None:
        self.debugger = Debugger(connection, nursery)
        self._runtime = runtime
        self._connection = connection
        self._quick: int | None = None
        self._slow: int | None = None
        self._canary = 0
        self._quick_turn = trio.StrictFIFOLock()
        self._slow_turn = trio.StrictFIFOLock()

    async def introduce(self) -> None:
        async with self._quick_calls():
            pass

    async def heap(self) -> HeapFigures:
        async with self._quick_calls() as java:
            return self._runtime.measured(await _figures(java))

    async def collect(self) -> None:
        async with self._slow_calls(Pause()) as java:
            await java.on(await _java_runtime(java), f"{_RUNTIME}.gc()V", timeout=COLLECT_TIMEOUT)

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        gc = request.options.gc
        facts = await jvm_facts_now(self._runtime)
        figures = await self._figures_with_room()
        needed = int((figures.allocated_bytes or 0) * DUMP_PER_HEAP_BYTE)
        async with self._slow_calls(pause := Pause()) as java:
            async with exits.halt_held_back(self.debugger):
                bean = await _diagnostic_bean(java)
                release = await files.system_property(java, "java.specification.version")
                if release.isdecimal() and int(release) >= WRITES_TWICE_FROM:
                    needed *= 2
                file = await files.new_dump_file(java, self._runtime.identity.pid, needed)
            stream = None
            try:
                stream, size = await dump_and_open(java, bean, file, gc=gc)
                with pause.on_disk():
                    dump = await self._runtime.begin_dump(request, "dumpHeap", size, gc)
                close_with(dump.transfer, self._runtime, facts, gc=gc)
                task_status.started(dump.transfer)
                async with (
                    aclosing(files.read_back(java, stream, _room_in(figures))) as pieces,
                    aclosing(pause.timed(pieces)) as timed_pieces,
                ):
                    await dump.fill_from(timed_pieces)
            finally:
                await self._remove(file, stream)

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        await self.introduce()  # so that its calls are over, and pass no breakpoint
        with self._connection.watching_program():
            seen = await count_passes(self.debugger, probes_as(JvmProbe, probes), watch)
            with trio.move_on_after(LATE_EVENTS_SECONDS):
                await self._connection.wait_for_quiet()
            await self.debugger.ask(jvm.ID_SIZES)  # if the link was cut, the counts are too low
        return seen

    async def _figures_with_room(self) -> HeapFigures:
        """Running out of memory in our calls could end the JVM, or spoil a JDK class for good."""
        if _room_in(figures := await self.heap()) < HEAP_ROOM:
            await self.collect()
            if _room_in(figures := await self.heap()) < HEAP_ROOM:
                raise RuntimeFailed(
                    f"the JVM's heap has {format_size(_room_in(figures))} free, and a dump needs "
                    f"{format_size(HEAP_ROOM)}; dump earlier, or see "
                    "-XX:+HeapDumpOnOutOfMemoryError"
                )
        return figures

    async def _remove(self, file: Pinned, stream: Pinned | None) -> None:
        """On the quick thread, since the other may be stuck. Windows deletes only a closed file."""
        with trio.CancelScope(shield=True), suppress(DdmsError):
            async with self._quick_calls() as java:
                if stream:
                    await java.on(stream, f"{STREAM}.close()V")
                await java.on(file, f"{FILE}.delete()Z")

    @asynccontextmanager
    async def _quick_calls(self) -> AsyncIterator[Calls]:
        async with self._quick_turn:
            if self._quick is None:
                with self._connection.holding_program():
                    async with exits.exit_held_back(self.debugger):
                        self._quick = await threads.first_thread(self.debugger)
                        await self._settle_in(self._quick)
            async with self._calls_on(self._quick) as java:
                yield java

    @asynccontextmanager
    async def _slow_calls(self, pause: Pause) -> AsyncIterator[Calls]:
        """An exit waits for the end of the block, though not for ever."""
        if self._quick is None:  # first, since two holds would have to share one event
            await self.introduce()
        async with self._slow_turn, AsyncExitStack() as held:
            held.enter_context(self._connection.holding_program())
            breakpoints = await held.enter_async_context(AsyncExitStack())
            await breakpoints.enter_async_context(exits.exit_held_back(self.debugger))
            if self._slow is None:
                async with self._quick_calls() as java:
                    self._slow = await threads.start_thread(self.debugger, java.thread)
            java = await held.enter_async_context(self._calls_on(self._slow))
            if await held.enter_async_context(exit_delayed(java, pause)):
                await breakpoints.aclose()
            yield java

    @asynccontextmanager
    async def _calls_on(self, thread: int) -> AsyncIterator[Calls]:
        try:
            async with Calls(self.debugger, thread) as java:
                yield java
        finally:
            await exits.release_if_exiting(self.debugger, thread, self._canary)

    async def _settle_in(self, thread: int) -> None:
        async with self._calls_on(thread) as java:
            try:
                self._canary = await exits.new_canary(java)
                command = await files.system_property(java, "sun.java.command")
                class_path = await files.system_property(java, "java.class.path")
                pid = await _pid(java)
                self._runtime.identify(name=program_name(command, class_path), pid=pid)
                if _room_in(await _figures(java)) >= HEAP_ROOM:
                    await files.sweep(java, pid)
            except Thrown as error:  # such as a missing temporary folder, which a dump will name
                log.warning("%s: %s", self._runtime.address, error)


def program_name(command: str, class_path: str) -> str:
    """The main class, jar or source file. The arguments are left out: they may hold secrets."""
    is_jar = class_path.endswith(".jar") and command.startswith(class_path)
    words = [class_path] if is_jar else command.split()  # a jar's path may have spaces
    if len(words) > 1 and "com.sun.tools.javac.launcher." in words[0]:
        del words[0]
    return PureWindowsPath(words[0]).name if words else ""  # which takes both kinds of slash


async def _figures(java: Calls) -> HeapFigures:
    runtime = await _java_runtime(java)
    most = await java.on(runtime, f"{_RUNTIME}.maxMemory()J")
    size = await java.on(runtime, f"{_RUNTIME}.totalMemory()J")
    for _ in range(READINGS):  # the heap may be resized between any two of these
        free = await java.on(runtime, f"{_RUNTIME}.freeMemory()J")
        before, size = size, await java.on(runtime, f"{_RUNTIME}.totalMemory()J")
        if size == before:
            break
    return HeapFigures(
        time=now(),
        max_bytes=None if most == NO_LIMIT else most,
        size_bytes=size,
        allocated_bytes=max(size - free, 0),
        objects=None,
    )


def _room_in(figures: HeapFigures) -> int:
    return (figures.max_bytes or NO_LIMIT) - (figures.allocated_bytes or 0)


async def _java_runtime(java: Calls) -> Pinned:
    runtime: Pinned = await java.static(f"{_RUNTIME}.getRuntime()L{_RUNTIME};")
    return runtime


async def _pid(java: Calls) -> int | None:
    try:
        handle = await java.static(
            "java/lang/ProcessHandleImpl.current()Ljava/lang/ProcessHandleImpl;"
        )
        return int(await java.on(handle, "java/lang/ProcessHandleImpl.pid()J"))
    except (Thrown, NotSupported):  # Java 8
        link = await java.static(f"{FILE}.<init>({STRING})V", "/proc/self")
        pid = (await java.on(link, f"{FILE}.getCanonicalPath(){STRING}")).rpartition("/")[2]
        return int(pid) if pid.isdecimal() else None


async def _diagnostic_bean(java: Calls) -> Pinned:
    try:
        bean: Pinned = await java.static(
            "java/lang/management/ManagementFactory.getPlatformMXBean(Ljava/lang/Class;)"
            "Ljava/lang/management/PlatformManagedObject;",
            await java.class_object(BEAN),
        )
    except Thrown as error:
        if error.kind != "java.lang.ClassNotFoundException":
            raise
        raise NotSupported(
            "dumps are not supported: this JVM lacks the module jdk.management; "
            "add it with --add-modules, to jlink or to java"
        ) from None
    return bean
