"""Sampling a local JVM's allocations with its Flight Recorder, by attach.

The recording stays in the JVM's memory, so the recorder makes no folder for it. If we are killed,
our heir stops it. Failing that its duration ends it, and it is written to /dev/null.
"""

import os
import secrets
from collections import Counter
from contextlib import suppress

import trio

from ddms_server.link.watchdog import Watchdog
from ddms_server.local.activity import processor_time
from ddms_server.local.hotspot import HotSpot
from ddms_server.local.lineage import lineage_of
from ddms_server.local.process import LocalProcess
from ddms_server.local.scratch import Scratch, open_written_file, scratch_folder
from ddms_server.model.errors import Busy, DdmsError, NotSupported, RuntimeFailed
from ddms_server.model.probes import JvmProbe
from ddms_server.model.sightings import Sightings
from ddms_server.model.text import format_size
from ddms_server.runtimes.jvm.sampled_lines import sampled_lines
from ddms_server.runtimes.runtime import COLLECT_TIMEOUT
from ddms_server.runtimes.watch import Watch
from ddms_server.system import memory
from protocol import ProtocolError, hotspot, jfr_samples
from protocol.jfr_samples import Sample

# Each is about three times what the recorder was seen to take, and it never gives that back.
PROCESS_ROOM, HEAP_ROOM, METASPACE_ROOM = 200 << 20, 32 << 20, 16 << 20
LARGEST_RECORDING = 32 << 20  # its buffers have 10 MiB, to which the stacks are added
RECORDER_TIMEOUT = 60.0  # its first start loads hundreds of classes, perhaps on a busy machine
SPARE_SECONDS = 5  # after the watch, for the collection that shows the survivors
KEEPS_COMPILED_CODE_FROM = 25  # as was measured; Java 8 and 17 do not
BUSY_SHARE = 0.1  # of a processor; a JVM that uses less has the time to compile its code again
GLANCE, GLANCES = 0.2, 3  # seconds, and how many of them: one may catch the end of the last run

_RECORDERS_THREAD = "JFR Periodic Ta"  # as Linux shortens its name
_COMPILES_ANEW = (
    "The JVM's Flight Recorder was started to find the lines. This version of Java then compiles "
    "the program again, so it is slower for a while. --no-watch avoids that."
)
_NOT_NEEDED = "The code shows only one line that adds, so the JVM was not watched."
_SETTINGS, _RECORDING = "samples.jfc", "samples.jfr"
# The collectors whose survivors every JDK can follow. With another, some print a warning.
_COLLECTORS_WITH_SURVIVORS = ("UseG1GC", "UseSerialGC", "UseParallelGC")


async def sample_allocations(
    vm: HotSpot, probes: list[JvmProbe], watch: Watch, watchdog: Watchdog
) -> list[Sightings]:
    """Return where each probe's objects were made during the watch. Raises a `DdmsError`.

    If that would slow the program, it is done only when the code leaves the first line in doubt,
    and the program has time to spare.
    """
    is_dear = await _would_discard_compiled_code(vm)
    if is_dear:
        if probes[0].is_plain:
            return [Sightings([], seconds=0, notes=[_NOT_NEEDED]) for _ in probes]
        await _refuse_if_busy(vm.process.pid)
    await _refuse_if_short_of_memory(vm)
    await _refuse_unless_recorder_is_free(vm)
    name = f"ddms-server-{secrets.token_hex(4)}"
    will = {"recording": name, "jvm": str(vm.process.pid), "started": _start_of(vm.process.pid)}
    with (
        scratch_folder(vm.process, watchdog) as scratch,
        watchdog.guarding_will(will),
        vm.process.explained("watch"),
    ):
        try:
            await _start(vm, name, scratch, seconds=round(watch.seconds) + SPARE_SECONDS)
            began = trio.current_time()
            await watch.wait()
            seconds = trio.current_time() - began
            await vm.diagnostic("GC.run", COLLECT_TIMEOUT)
            recording = await _stop_and_read(vm, name, scratch)
        except BaseException:
            with trio.CancelScope(shield=True), suppress(DdmsError):
                await vm.diagnostic(f"JFR.stop name={name}")
            raise
    samples = await trio.to_thread.run_sync(_samples_in, recording)
    notes = [_COMPILES_ANEW] if is_dear else []
    return [Sightings(sampled_lines(probe, samples), seconds, notes) for probe in probes]


async def stop_left_recording(name: str, *, pid: int, started: str) -> None:
    """Stop a dead daemon's recording. One that runs out stays listed, and no command removes it."""
    with LocalProcess(pid) as process:
        if _start_of(pid) == started:
            await HotSpot(process).diagnostic(f"JFR.stop name={name}", RECORDER_TIMEOUT)


def _start_of(pid: int) -> str:
    """Return what tells a process from a later one with its pid."""
    lineage = lineage_of(pid)
    return str(lineage and lineage.started)


async def _would_discard_compiled_code(vm: HotSpot) -> bool:
    """Return whether the recorder has yet to start, and would then redefine the JDK's classes.

    It does so at any first command, even `JFR.check`, and whatever the settings are. At its first
    redefinition a JVM discards all its compiled code.
    """
    if _RECORDERS_THREAD in vm.process.thread_names():
        return False
    return (await vm.version()).release < KEEPS_COMPILED_CODE_FROM


async def _refuse_if_busy(pid: int) -> None:
    for _ in range(GLANCES):
        before = processor_time(pid)
        await trio.sleep(GLANCE)
        after = processor_time(pid)
        if not (before and after) or after.work_since(before) < BUSY_SHARE * GLANCE:
            return
    raise NotSupported(
        f"the JVM is busy, and before Java {KEEPS_COMPILED_CODE_FROM} the start of its Flight "
        "Recorder would slow it for a while; `jcmd PID JFR.check` starts that, if you can afford it"
    )


async def _refuse_if_short_of_memory(vm: HotSpot) -> None:
    free = min(memory.free_for(vm.process.pid), memory.free_on_machine())
    _refuse_if_under(PROCESS_ROOM, free=free, of="memory")
    figures = await vm.diagnostic("GC.heap_info")
    try:
        used = hotspot.heap_use(figures).used
    except ProtocolError as error:
        raise RuntimeFailed(str(error)) from None
    _refuse_if_under(HEAP_ROOM, free=int(await vm.flag("MaxHeapSize")) - used, of="heap")
    if classes := await vm.metaspace_use(figures):
        most = int(await vm.flag("MaxMetaspaceSize"))
        _refuse_if_under(METASPACE_ROOM, free=most - classes.committed, of="Metaspace")


def _refuse_if_under(needed: int, *, free: int, of: str) -> None:
    if free < needed:
        raise NotSupported(
            f"the JVM has {format_size(max(free, 0))} of {of} left, and its Flight Recorder is "
            f"used only with {format_size(needed)}"
        )


async def _refuse_unless_recorder_is_free(vm: HotSpot) -> None:
    """Refuse beside another recording, since all that run get each other's events."""
    try:
        said = await vm.diagnostic("JFR.check", RECORDER_TIMEOUT)
    except RuntimeFailed:
        raise NotSupported("this JVM has no Flight Recorder") from None
    if not said.startswith(("No available recordings", "Recording")):
        raise NotSupported(f"this JVM's Flight Recorder cannot be used: {_briefly(said)}")
    if "(running)" in said or "(delayed)" in said:
        raise Busy("the JVM is making a flight recording, which ours would add events to")


async def _start(vm: HotSpot, name: str, scratch: Scratch, *, seconds: int) -> None:
    collectors = [await vm.flag(flag) for flag in _COLLECTORS_WITH_SURVIVORS]
    scratch.write(_SETTINGS, jfr_samples.settings(with_survivors="+" in collectors))
    said = await vm.diagnostic(
        f"JFR.start name={name} settings={scratch.path / _SETTINGS} duration={seconds}s "
        "disk=false dumponexit=false filename=/dev/null",
        RECORDER_TIMEOUT,
    )
    if "Started recording" not in said:
        raise RuntimeFailed(f"the JVM's Flight Recorder did not start: {_briefly(said)}")


async def _stop_and_read(vm: HotSpot, name: str, scratch: Scratch) -> bytes:
    # A JVM aborts if the disk fills while it writes a recording.
    _refuse_if_under(2 * LARGEST_RECORDING, free=scratch.free_bytes(), of="its /tmp")
    line = f"JFR.stop name={name} filename={scratch.path / _RECORDING}"
    said = await vm.diagnostic(line, RECORDER_TIMEOUT)
    fd = open_written_file(_RECORDING, scratch.fd, vm.process.owner()[0])
    if fd is None:
        raise RuntimeFailed(f"the JVM wrote no flight recording: {_briefly(said)}")
    with os.fdopen(fd, "rb") as file:
        return file.read(LARGEST_RECORDING)


def _samples_in(recording: bytes) -> Counter[Sample]:
    try:
        return jfr_samples.samples_in(recording)
    except ProtocolError as error:
        raise RuntimeFailed(str(error)) from None


def _briefly(said: str) -> str:
    return " ".join(said.split())[:200]
