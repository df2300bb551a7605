"""JDWP packets, and the one standard exchange that tells what kind of VM is there."""

import struct
from dataclasses import dataclass

from construct import ConstructError, GreedyBytes, Int8ub, Int16ub, Int32ub, Prefixed, Struct

from protocol.errors import ProtocolError

HANDSHAKE = b"JDWP-Handshake"
HEADER_SIZE = 11
REPLY_FLAG = 0x80

Operation = tuple[int, int]
"""A command set, and a command within it."""

VERSION: Operation = (1, 1)
RESUME: Operation = (1, 9)
EVENT: Operation = (64, 100)
DDM: Operation = (199, 1)

VM_DEAD = 112

# `code` is the error of a reply, or the two bytes of a command's operation.
HEADER = Struct("length" / Int32ub, "id" / Int32ub, "flags" / Int8ub, "code" / Int16ub)
QUICK_HEADER = struct.Struct(">IIBH")  # the same, for every packet of a thousand peers

STRING = Prefixed(Int32ub, GreedyBytes)

_VERSION_REPLY = Struct(
    "description" / STRING,
    "major" / Int32ub,
    "minor" / Int32ub,
    "version" / STRING,
    "name" / STRING,
)
_EVENT_HEAD = Struct("suspend_policy" / Int8ub, "count" / Int32ub, "kind" / Int8ub)
_VM_START, _VM_DEATH = 90, 99


@dataclass(frozen=True)
class VmVersion:
    name: str
    version: str


def encode_command(packet_id: int, operation: Operation, body: bytes = b"") -> bytes:
    command_set, command = operation
    code = command_set << 8 | command
    return QUICK_HEADER.pack(HEADER_SIZE + len(body), packet_id, 0, code) + body


def decode_version(body: bytes) -> VmVersion:
    try:
        reply = _VERSION_REPLY.parse(body)
    except ConstructError:
        raise ProtocolError("the reply to Version is cut short") from None
    return VmVersion(reply.name.decode(errors="replace"), reply.version.decode(errors="replace"))


def is_suspended_start(event: bytes) -> bool:
    """Whether an `EVENT` says that the VM has started, and waits for `RESUME`."""
    try:
        head = _EVENT_HEAD.parse(event)
    except ConstructError:
        return False
    return bool(head.suspend_policy and head.kind == _VM_START)


def is_death(event: bytes) -> bool:
    """Whether an `EVENT` says that the VM is shutting down, which one that is killed never does."""
    try:
        return bool(_EVENT_HEAD.parse(event).kind == _VM_DEATH)
    except ConstructError:
        return False
