"""The frame that the kernel would build for a signal handler, whose return restores a thread."""

import re
import struct

from ddms_server.local.tracing.memory import C_LIBRARY, Memory
from ddms_server.local.tracing.ptrace import Registers
from ddms_server.model.errors import NotSupported

SIGRETURN = 15

# What the kernel leaves in rax while a system call waits to be started again.
RESTARTS = (-512, -513, -514, -516)

_CALL_OF_SIGRETURN = re.compile(rb"(\x48\xc7\xc0|\xb8)\x0f\0\0\0\x0f\x05")  # mov rax, 15; syscall
_SYSCALL_LENGTH = 2

# The return address; the context's flags, link and alternate stack; the registers; their segments;
# the address of the vector registers; the signal mask; and room for the signal's details.
_FRAME = struct.Struct("<Q Q8x8xi12x 18q H4xH32x Q64x Q 128x")
_SAVED = "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip eflags"
_HAS_VECTORS_AND_STACK_SEGMENT = 0x7
_NO_SUCH_MODE = 0x7F  # for the alternate stack, so that the kernel leaves that as it is

# The kernel's description of the vector registers lies within them.
_DESCRIPTION, _DESCRIPTION_AT = struct.Struct("<IIQI28x"), 464
_FIRST_MAGIC, _LAST_MAGIC = 0x46505853, struct.pack("<I", 0x46505845)
_IN_USE_AT = 512
_TILES, _TILES_AT = 1 << 18, 2816  # AMX's, which the kernel accepts only if the thread uses them
_VECTOR_ALIGNMENT = 64


def find_sigreturn(memory: Memory) -> int:
    """Return the address of the C library's code that makes the system call `sigreturn`."""
    for region in memory.regions_of(C_LIBRARY):
        if region.permissions.startswith("r-x"):
            code = memory.read(region.start, region.end - region.start)
            if found := _CALL_OF_SIGRETURN.search(code):
                return region.start + found.start()
    raise NotSupported("its C library is neither glibc nor musl for x86-64")


def build(
    below: int, sigreturn: int, registers: Registers, vector_state: bytes, signal_mask: int
) -> tuple[int, bytes]:
    """Return the address and the bytes of a frame that ends `below` an address on the stack.

    A function that starts with its stack pointer there returns to a thread in the given state.
    """
    vectors = _described(vector_state)
    vectors_at = (below - len(vectors)) & -_VECTOR_ALIGNMENT
    start = ((vectors_at - _FRAME.size) & -16) - 8  # as a `call` leaves the stack
    if registers.orig_rax >= 0 and registers.rax in RESTARTS:
        registers = registers.changed(rax=registers.orig_rax, rip=registers.rip - _SYSCALL_LENGTH)
    frame = _FRAME.pack(
        *(sigreturn, _HAS_VECTORS_AND_STACK_SEGMENT, _NO_SUCH_MODE),
        *(getattr(registers, name) for name in _SAVED.split()),
        *(registers.cs, registers.ss, vectors_at, signal_mask),
    )
    return start, frame.ljust(vectors_at - start, b"\0") + vectors


def _described(vector_state: bytes) -> bytes:
    """Return the vector registers as a frame has them, given them as ptrace does."""
    [features] = struct.unpack_from("<Q", vector_state, _DESCRIPTION_AT)
    [in_use] = struct.unpack_from("<Q", vector_state, _IN_USE_AT)
    if not in_use & _TILES:
        features, vector_state = features & ~_TILES, vector_state[:_TILES_AT]
    described = bytearray(vector_state + _LAST_MAGIC)
    sizes_and_features = len(described), features, len(vector_state)
    _DESCRIPTION.pack_into(described, _DESCRIPTION_AT, _FIRST_MAGIC, *sizes_and_features)
    return bytes(described)
