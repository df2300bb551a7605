"""How a healthy JVM uses memory outside its heap. The figures were measured on OpenJDK 17."""

from ddms_server.heap.holders.memory_habits import MemoryHabits, SideEffect
from ddms_server.model.advice import on_linux
from ddms_server.model.memory_account import CLASSES, CODE, DIRECT, HEAP, MALLOC, OTHER, THREADS

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

HABITS = MemoryHabits(
    homes=(HEAP, DIRECT, CLASSES, THREADS, MALLOC, OTHER),
    unjudged=(HEAP, CODE),
    noise=512 * KIB,
    # The collector takes about 1 MiB for itself in each of the first two dumps.
    noise_of={MALLOC: 1536 * KIB, OTHER: 1536 * KIB},
    # Each of the first dumps leaves 2 MiB behind, and more if there are many threads.
    kept_noise=6 * MIB,
    lone_gain_factor=3,  # a compiler that is at work has some MiB, and no code to show for it yet
    side_effects=(
        # The compilers work in arenas that are far larger than the code that comes of them.
        SideEffect(part=MALLOC, cause=CODE, factor=64, most=48 * MIB),
        # A method's profile is kept in Metaspace, which is among `other` if we cannot tell it.
        SideEffect(part=CLASSES, cause=CODE, factor=1, most=48 * MIB),
        SideEffect(part=OTHER, cause=CODE, factor=1, most=48 * MIB),
        # The collector's tables are touched as the heap's pages are.
        SideEffect(part=MALLOC, cause=HEAP, factor=0.05, most=GIB),
        SideEffect(part=OTHER, cause=HEAP, factor=0.05, most=GIB),
    ),
    unseen_by_collector=(MALLOC,),
    commands={
        CLASSES: "jcmd {pid} VM.classloader_stats",
        "kept": on_linux("jcmd {pid} System.trim_native_heap"),
    },
)
