"""What the growth of a part of a process means, and the command that tells more."""

from typing import NamedTuple

from ddms_server.heap.holders.memory_habits import MemoryHabits
from ddms_server.heap.results import PartGrowth
from ddms_server.model.advice import on_linux
from ddms_server.model.memory_account import CLASSES, DIRECT, HEAP, MALLOC, OTHER, SHARED, THREADS

KEPT, GARBAGE, EXPLAINED = "kept", "garbage", "explained"

_ANALYZE = "ddms analyze DUMP"
_NATIVE, _MAPPINGS = on_linux("ddms native -- COMMAND"), on_linux("pmap -x {pid}")


class Advice(NamedTuple):
    meaning: str
    command: str


# By the part's name, or by what most of its gain is.
_ADVICE = {
    KEPT: Advice(
        "It was freed, and the allocator merely keeps it"
        + on_linux(". For malloc, try MALLOC_ARENA_MAX=2"),
        on_linux("ddms native --peak -- COMMAND"),
    ),
    GARBAGE: Advice(
        "Unreachable objects owned it until each dump collected them. "
        "Look for a Deflater, an Inflater or a direct buffer that is dropped and never closed",
        "ddms dump --no-gc " + on_linux("pid:{pid}", elsewhere="TARGET"),
    ),
    EXPLAINED: Advice("Objects in the dump own it", _ANALYZE),
    HEAP: Advice("Small objects that nothing refers to: C code has leaked references", _NATIVE),
    MALLOC: Advice(
        "It is in use: native code has not freed it, or a handle to it was never closed", _NATIVE
    ),
    CLASSES: Advice("Classes were loaded, and not unloaded", _ANALYZE),
    THREADS: Advice("There are more threads, or their stacks are deeper", "ddms threads DUMP"),
    DIRECT: Advice("Buffers that no object in the dump owns", _NATIVE),
    SHARED: Advice("Shared memory was mapped, and not unmapped", _MAPPINGS),
    OTHER: Advice("It is mapped memory, or belongs to an allocator that we cannot read", _MAPPINGS),
}


def advice_on(part: PartGrowth, habits: MemoryHabits, pid: int | None) -> Advice:
    """Return what a part's growth means, and the command to run next if this system has one."""
    topic = _topic_of(part)
    meaning, command = _ADVICE.get(topic, _ADVICE[OTHER])
    return Advice(meaning, habits.commands.get(topic, command).format(pid=pid or "PID"))


def _topic_of(part: PartGrowth) -> str:
    half = part.bytes_delta / 2
    if part.garbage_bytes > half:
        return GARBAGE
    if (part.unused_bytes_delta or 0) > half:
        return KEPT
    if part.name in (CLASSES, THREADS):  # whose own command tells more, whoever owns them
        return part.name
    return part.name if part.unexplained_bytes else EXPLAINED
