"""How a healthy Python uses memory outside its objects. The figures were measured on 3.11."""

from ddms_server.heap.holders.memory_habits import MemoryHabits
from ddms_server.model.memory_account import HEAP, MALLOC, OTHER

KIB, MIB = 1 << 10, 1 << 20

HABITS = MemoryHabits(
    homes=(HEAP, MALLOC, OTHER),
    unjudged=(),  # an object whose reference was leaked is in the heap, and in no dump
    noise=256 * KIB,  # each visit of our agent leaves up to 50 KiB
    kept_noise=4 * MIB,  # arenas come in steps of 1 MiB, and those of a healthy program settle
    faint_gain=8 * KIB,  # apart from objects and garbage, a healthy heap sways by 2 KiB
)
