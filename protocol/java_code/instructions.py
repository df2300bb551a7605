"""The JVM's instructions: how long each is, where it may lead, and what it does to the stack."""

import struct
from typing import NamedTuple

from protocol.errors import ProtocolError

ACONST_NULL, LDC, LDC_W, ALOAD, AALOAD, ASTORE, ARETURN = 1, 18, 19, 25, 50, 58, 176
GETSTATIC, PUTSTATIC, GETFIELD, PUTFIELD = 178, 179, 180, 181
INVOKEVIRTUAL, INVOKESPECIAL, INVOKESTATIC, INVOKEINTERFACE, INVOKEDYNAMIC = range(182, 187)
NEW, ANEWARRAY, MULTIANEWARRAY = 187, 189, 197
ARRAY_STORES = range(79, 87)

_IINC, _TABLESWITCH, _LOOKUPSWITCH, _WIDE = 132, 170, 171, 196
_SHORT_FORMS = {42 + local: (ALOAD, local) for local in range(4)}
_SHORT_FORMS |= {75 + local: (ASTORE, local) for local in range(4)}
_JUMPS = {*range(153, 169), *range(198, 202)}
_ENDS = {167, 169, *range(170, 178), 191, 200}  # the next instruction does not follow them

# By opcode, sixteen to a word: an instruction's bytes; and the slots of the stack that it takes and
# gives. A dash stands where that depends on the operand, or where slots are only rearranged.
_LENGTHS = (
    "1111111111111111 2323322222111111 1111111111111111 1111112222211111 1111111111111111 "
    "1111111111111111 1111111111111111 1111111111111111 1111311111111111 1111111113333333 "
    "3333333332--1111 1133333335532311 3311-43355"
)
_TAKEN = (
    "0000000000000000 0000000000000000 0000000000000022 2222221212111112 2221111222211113 "
    "434333312------- 2424242424242424 2424121223232324 2424011122211122 2111422441111112 "
    "2222222000111212 10---------01111 0111--1100"
)
_GIVEN = (
    "0111111112211122 1111212121111122 2211112222111112 1211110000000000 0000000000000000 "
    "000000000------- 1212121212121212 1212121212121212 1212021211212212 1111111110000000 "
    "0000000010000000 00---------11110 0100-10001"
)


def _by_opcode(table: str) -> dict[int, int]:
    digits = enumerate(table.replace(" ", ""))
    return {opcode: int(digit) for opcode, digit in digits if digit != "-"}


LENGTHS, SLOTS_TAKEN, SLOTS_GIVEN = map(_by_opcode, (_LENGTHS, _TAKEN, _GIVEN))
# For the `dup` family and `swap`: the slots taken, and which of them are given, the deepest first.
SHUFFLES = {
    89: (1, (0, 0)),
    90: (2, (1, 0, 1)),
    91: (3, (2, 0, 1, 2)),
    92: (2, (0, 1, 0, 1)),
    93: (3, (1, 2, 0, 1, 2)),
    94: (4, (2, 3, 0, 1, 2, 3)),
    95: (2, (1, 0)),
}


class Instruction(NamedTuple):
    """`operand` is a constant's or a local's index, or the dimensions of a new array.

    `following` is the offset of the next instruction, if that can run next.
    """

    opcode: int
    operand: int
    following: int | None
    jumps: tuple[int, ...]


def instructions_in(code: bytes) -> dict[int, Instruction]:
    """Return a method's instructions by offset. Call it within `refusing_damage`."""
    found, at = {}, 0
    while at < len(code):
        read = _switch_at if code[at] in (_TABLESWITCH, _LOOKUPSWITCH) else _instruction_at
        found[at], end = read(code, at)
        at = end
    return found


def _instruction_at(code: bytes, at: int) -> tuple[Instruction, int]:
    """Return an instruction, and where it ends. The short and wide forms become the plain ones."""
    opcode, operand = code[at], 0
    jumps: tuple[int, ...] = ()
    if opcode == _WIDE:
        opcode, operand = struct.unpack_from(">BH", code, at + 1)
        length = 6 if opcode == _IINC else 4
    elif (length := LENGTHS[opcode]) == 1:
        opcode, operand = _SHORT_FORMS.get(opcode, (opcode, 0))
    elif opcode in _JUMPS:
        jumps = (at + int.from_bytes(code[at + 1 : at + length], signed=True),)
    elif length == 2 or opcode == MULTIANEWARRAY:
        operand = code[at + length - 1]
    else:
        operand = code[at + 1] << 8 | code[at + 2]
    end = at + length
    return Instruction(opcode, operand, None if opcode in _ENDS else end, jumps), end


def _switch_at(code: bytes, at: int) -> tuple[Instruction, int]:
    """Return a switch, and where it ends."""
    table = (at + 4) & ~3
    if code[at] == _TABLESWITCH:
        default, low, high = struct.unpack_from(">3i", code, table)
        first, count, stride = table + 12, high - low + 1, 1
    else:
        default, pairs = struct.unpack_from(">2i", code, table)
        first, count, stride = table + 8, 2 * pairs, 2
    if not 0 <= count <= len(code):
        raise ProtocolError("a switch is damaged")
    distances = struct.unpack_from(f">{count}i", code, first)[stride - 1 :: stride]
    jumps = tuple({at + distance for distance in (default, *distances)})
    return Instruction(code[at], 0, None, jumps), first + 4 * count
