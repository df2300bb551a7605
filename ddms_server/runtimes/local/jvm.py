"""A JVM by its pid. Only a watch runs Java code, so all the rest works on a full heap."""

import os
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import outcome
import trio

from ddms_server.link import pump
from ddms_server.link.pause import DiskTooSlow, Pause, bounded_pause
from ddms_server.link.senders import PipeSender
from ddms_server.local.accounting.survey import Survey
from ddms_server.local.hotspot import HotSpot
from ddms_server.local.process import LocalProcess
from ddms_server.local.recognising import Program
from ddms_server.local.scratch import Scratch, is_tmp_in_memory, open_written_file, scratch_folder
from ddms_server.model.errors import DdmsError, Disconnected, RuntimeFailed, TimedOut
from ddms_server.model.probes import JvmProbe, Probe, probes_as
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.model.sightings import Sightings
from ddms_server.model.text import format_size
from ddms_server.model.values import HeapFigures, now
from ddms_server.race import race
from ddms_server.runtimes.arriving import WATCHDOG_LET_GO, ArrivingDump
from ddms_server.runtimes.jvm.class_folders import jvm_facts_now
from ddms_server.runtimes.jvm.recorder import sample_allocations
from ddms_server.runtimes.jvm.session import DUMP_PER_HEAP_BYTE, WRITES_TWICE_FROM, program_name
from ddms_server.runtimes.local import jvm_parts
from ddms_server.runtimes.local.by_pid import LocalRuntime
from ddms_server.runtimes.process_facts import close_with
from ddms_server.runtimes.runtime import COLLECT_TIMEOUT, FIRST_PASS_TIMEOUT, Host, RequestedDump
from ddms_server.runtimes.watch import Watch
from ddms_server.store.intake import Transfer, file_pieces
from ddms_server.system import memory
from protocol import ProtocolError, hotspot
from protocol.hprof import Framing

_FILE = "heap.hprof"
_SUCCESS = "Heap dump file created"
_LONGEST_DUMP = 24 * 3600.0  # the pipe's own silence is what shows a stall
_SLIGHT_FALL = 0.9  # the next few samples make up for it, so an outline may not show it


class LocalJvm(LocalRuntime):
    counts_garbage = True
    is_hotspot = True

    def __init__(self, host: Host, process: LocalProcess, program: Program) -> None:
        super().__init__(host, process, name=program.name, kind=program.kind)
        self.vm = HotSpot(process)
        self._last_sample: tuple[int, int] | None = None  # its collections so far, and bytes

    async def open(self) -> None:
        self._limit = int(await self.vm.flag("MaxHeapSize"))
        version = await self.vm.version()
        self._writes_parts = version.release >= WRITES_TWICE_FROM
        counters = self.vm.counters()
        command = str(counters.get("sun.rt.javaCommand", ""))
        name = program_name(command, str(counters.get("java.property.java.class.path", "")))
        self.identify(name=name, vm=version.description)

    async def heap(self) -> HeapFigures:
        collections = self.vm.collections()  # first, so that the figures come after all of them
        try:
            committed, used = hotspot.heap_use(await self.vm.diagnostic("GC.heap_info"))
        except ProtocolError as error:
            raise RuntimeFailed(str(error)) from None
        figures = HeapFigures(
            time=now(),
            max_bytes=self._limit,
            size_bytes=committed,
            allocated_bytes=used,
            objects=None,
        )
        return self.measured(figures, after_gc=self._hides_collection(collections, used))

    def _hides_collection(self, collections: int, used: int) -> bool:
        """Take in a sample, and return whether one collection has run since, and freed little.

        Only this tells a heap that keeps all that it gains from one that has yet to collect.
        """
        earlier, self._last_sample = self._last_sample, (collections, used)
        if not earlier:
            return False
        earlier_collections, earlier_used = earlier
        return collections == earlier_collections + 1 and used >= _SLIGHT_FALL * earlier_used

    async def refine(self, survey: Survey) -> None:
        await jvm_parts.refine(survey, self.vm)

    async def collect(self) -> None:
        if "disabled" in (said := await self.vm.diagnostic("GC.run", COLLECT_TIMEOUT)):
            raise RuntimeFailed(f"the JVM says: {said[:200]}")

    async def watch_holders(self, probes: list[Probe], watch: Watch) -> list[Sightings]:
        holders = probes_as(JvmProbe, probes)
        return await sample_allocations(self.vm, holders, watch, self.host.watchdog)

    async def dump(self, request: RequestedDump, task_status: trio.TaskStatus[Transfer]) -> None:
        facts = await jvm_facts_now(self)
        # A JVM that can compress never seeks in its file, and -overwrite lets it open a pipe.
        options = await self.vm.diagnostic("help GC.heap_dump")
        can_stream = "-gz" in options and "-overwrite" in options
        with scratch_folder(self.process, self.host.watchdog) as scratch:
            if self._writes_parts or not can_stream:
                await self._check_room(scratch, request)
            take = self._dump_through_pipe if can_stream else self._dump_through_file
            with self.process.explained("dump"):
                await take(scratch, request, facts, task_status)

    async def _check_room(self, scratch: Scratch, request: RequestedDump) -> None:
        if await self._lack_of_room(scratch) and request.options.gc:
            await self.vm.diagnostic("GC.run", COLLECT_TIMEOUT)
        if lack := await self._lack_of_room(scratch):
            raise RuntimeFailed(lack)

    async def _lack_of_room(self, scratch: Scratch) -> str | None:
        """Return why the JVM's /tmp cannot safely take its dump, or None if it can."""
        size = int(((await self.heap()).allocated_bytes or 0) * DUMP_PER_HEAP_BYTE)
        need = f"this JVM writes its dump to a file first, which may take {format_size(size)}"
        if size > (free := scratch.free_bytes()):
            return f"{need}, and its /tmp has {format_size(free)} free; make room there"
        left = memory.free_for(self.process.pid) if is_tmp_in_memory(self.process) else None
        if left is not None and size > left:
            return (
                f"{need}. Its /tmp is in memory, of which it can have {format_size(left)} more, "
                "so it could be killed; raise its limit, or give it a /tmp on a disk"
            )
        return None

    async def _write_dump(self, scratch: Scratch, request: RequestedDump, *options: str) -> None:
        everything = [] if request.options.gc else ["-all"]
        line = " ".join(["GC.heap_dump", *everything, *options, str(scratch.path / _FILE)])
        said = await self.vm.diagnostic(line, _LONGEST_DUMP if options else FIRST_PASS_TIMEOUT)
        if _SUCCESS not in said:
            raise RuntimeFailed(f"the JVM says: {' '.join(said.splitlines()[-2:])[:500]}")

    async def _dump_through_file(
        self,
        scratch: Scratch,
        request: RequestedDump,
        facts: ProcessFacts,
        task_status: trio.TaskStatus[Transfer],
    ) -> None:
        await self._write_dump(scratch, request)
        if (fd := open_written_file(_FILE, scratch.fd, self.process.owner()[0])) is None:
            raise RuntimeFailed(f"the JVM's dump has gone from {scratch.path}")
        with os.fdopen(fd, "rb", buffering=0) as file:
            os.unlink(_FILE, dir_fd=scratch.fd)
            size = os.fstat(fd).st_size
            dump = await self.begin_dump(request, "attach", size, request.options.gc)
            close_with(dump.transfer, self, facts, gc=request.options.gc)
            task_status.started(dump.transfer)
            async with aclosing(file_pieces(file)) as pieces:
                await dump.fill_from(pieces)

    async def _dump_through_pipe(
        self,
        scratch: Scratch,
        request: RequestedDump,
        facts: ProcessFacts,
        task_status: trio.TaskStatus[Transfer],
    ) -> None:
        """The JVM is paused while the pipe is full. If it closes, the JVM gives up and runs on."""
        pipe, began = scratch.open_pipe(_FILE), trio.current_time()
        results: list[outcome.Outcome[None]] = []
        answered = trio.Event()

        async def ask() -> None:
            results.append(await outcome.acapture(self._write_dump, scratch, request, "-overwrite"))
            answered.set()
            await trio.sleep_forever()

        async def check_answer() -> None:
            await answered.wait()
            results.pop().unwrap()
            if self.host.watchdog.has_let_go_since(began):  # and so has read some of it
                raise Disconnected(WATCHDOG_LET_GO)

        async def store() -> None:
            await race(lambda: _wait_for_pipe(pipe), answered.wait)
            if results and isinstance(results[0], outcome.Error):
                results[0].unwrap()
            async with bounded_pause(PipeSender(pipe), self.address) as pause:
                with pause.on_disk():
                    dump = await self.begin_dump(request, "attach", None, request.options.gc)
                close_with(dump.transfer, self, facts, gc=request.options.gc)
                task_status.started(dump.transfer)
                await _fill_from_pipe(dump, pipe, pause, check_answer)

        await race(ask, store)


async def _wait_for_pipe(pipe: int) -> None:
    with trio.move_on_after(FIRST_PASS_TIMEOUT):
        return await trio.lowlevel.wait_readable(pipe)
    raise TimedOut(f"the JVM wrote nothing for {FIRST_PASS_TIMEOUT:g} s")


async def _fill_from_pipe(
    dump: ArrivingDump, pipe: int, pause: Pause, check_answer: Callable[[], Awaitable[None]]
) -> None:
    framing = Framing()
    cut: str | None = "it was interrupted"

    def take(piece: memoryview) -> bool:
        framing.feed(piece)
        dump.write(piece)
        return dump.transfer.wants_more

    try:
        await pump.receive_pipe(pipe, take, pause, FIRST_PASS_TIMEOUT)
        if dump.transfer.wants_more:
            await check_answer()
        cut = None
    except trio.TooSlowError:
        cut = f"the JVM wrote nothing for {FIRST_PASS_TIMEOUT:g} s"
    except (DdmsError, DiskTooSlow) as error:
        cut = str(error)
    finally:
        await PipeSender(pipe).let_go()  # if it has more to write, it must not wait for our sync
        await dump.finish(framing, cut)
