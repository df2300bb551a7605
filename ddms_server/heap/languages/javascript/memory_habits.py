"""How a healthy Node uses memory outside its heap. The figures were measured on Node 20."""

from ddms_server.heap.holders.memory_habits import MemoryHabits, SideEffect
from ddms_server.model.memory_account import CODE, DIRECT, HEAP, MALLOC, OTHER

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

HABITS = MemoryHabits(
    homes=(HEAP, DIRECT, MALLOC, OTHER),
    unjudged=(HEAP, CODE),
    noise=384 * KIB,  # malloc moves by up to 200 KiB
    noise_of={OTHER: MIB},  # our agent's heap is there, and comes in pages of 256 KiB
    kept_noise=None,  # V8 builds a snapshot in malloc's memory, at many times the heap's size
    dump_factor=20,  # a snapshot of small objects takes up to 18 times their size
    side_effects=(
        # V8 keeps tables for each page of its heap, and for each string that names a property.
        SideEffect(part=MALLOC, cause=HEAP, factor=0.1, most=GIB),
        SideEffect(part=OTHER, cause=HEAP, factor=0.1, most=GIB),
    ),
)
