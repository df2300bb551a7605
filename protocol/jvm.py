"""The standard JDWP commands that it takes to run and watch a JVM's code. Every id is 8 bytes."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from construct import (
    Const,
    Construct,
    ConstructError,
    Error,
    ExprAdapter,
    Flag,
    FocusedSeq,
    GreedyBytes,
    Int8ub,
    Int32sb,
    Int32ub,
    Int64sb,
    Int64ub,
    Pass,
    Prefixed,
    PrefixedArray,
    Sequence,
    Struct,
    Switch,
    this,
)

from protocol.errors import ProtocolError
from protocol.jdwp import STRING, Operation

INVALID_THREAD = 10
INVALID_THREAD_GROUP = 11
INVALID_OBJECT = 20
OUT_OF_MEMORY = 110
ALREADY_INVOKING = 502
CLASS_INITIALIZED = 4

BREAKPOINT = 2
THREAD_START = 6
CLASS_PREPARE = 8
SUSPEND_NONE, SUSPEND_EVENT_THREAD = 0, 1

ID = Int64ub
TEXT: "Construct[Any, Any]" = ExprAdapter(
    STRING, lambda data, _: data.decode(errors="replace"), lambda text, _: text.encode()
)
LOCATION = Struct("type_tag" / Int8ub, "type" / ID, "method" / ID, "index" / Int64ub)

OBJECT_TAGS = "L[stglc"
_PAYLOADS: dict[int, "Construct[Any, Any]"] = {
    **dict.fromkeys(OBJECT_TAGS.encode(), ID),
    ord("V"): Pass,
    ord("Z"): Flag,
    ord("I"): Int32sb,
    ord("J"): Int64sb,
}
VALUE = Struct("tag" / Int8ub, "value" / Switch(this.tag, _PAYLOADS, default=Error))
_UNTAGGED = FocusedSeq("id", Int8ub, "id" / ID)


class Location(NamedTuple):
    """A `LOCATION` that can be a key."""

    type_tag: int
    type: int
    method: int
    offset: int

    @classmethod
    def of(cls, parsed: Any) -> Self:
        return cls(parsed.type_tag, parsed.type, parsed.method, parsed["index"])


@dataclass(frozen=True)
class JvmCommand:
    name: str
    operation: Operation
    request: "tuple[Construct[Any, Any], ...]" = ()
    reply: "Construct[Any, Any]" = Pass

    def encode(self, *arguments: object) -> bytes:
        """A constant field takes None."""
        return Sequence(*self.request).build(list(arguments))

    def decode(self, body: bytes) -> Any:
        try:
            return self.reply.parse(body)
        except ConstructError:
            raise ProtocolError(f"the reply to {self.name} is malformed") from None


def _list(item: "Construct[Any, Any]") -> "Construct[Any, Any]":
    return PrefixedArray(Int32ub, item)


_MEMBERS = _list(Struct("id" / ID, "name" / TEXT, "signature" / TEXT, Int32ub))
_CLASSES = _list(Struct("type_tag" / Int8ub, "id" / ID, "status" / Int32ub))
_RESULT = Struct("returned" / VALUE, "thrown" / _UNTAGGED)
# Without INVOKE_SINGLE_THREADED, every thread of the program is left suspended afterwards.
_ARGUMENTS = FocusedSeq("values", "values" / _list(VALUE), Const(1, Int32ub))

CLASSES_BY_SIGNATURE = JvmCommand("ClassesBySignature", (1, 2), (TEXT,), _CLASSES)
TOP_GROUPS = JvmCommand("TopLevelThreadGroups", (1, 5), (), _list(ID))
ID_SIZES = JvmCommand("IDSizes", (1, 7), (), Int32ub[5])
CREATE_STRING = JvmCommand("CreateString", (1, 11), (TEXT,), ID)
SIGNATURE = JvmCommand("Signature", (2, 1), (ID,), TEXT)
FIELDS = JvmCommand("Fields", (2, 4), (ID,), _MEMBERS)
METHODS = JvmCommand("Methods", (2, 5), (ID,), _MEMBERS)
STATIC_VALUES = JvmCommand("ReferenceType.GetValues", (2, 6), (ID, _list(ID)), _list(VALUE))
INVOKE_STATIC = JvmCommand("ClassType.InvokeMethod", (3, 3), (ID, ID, ID, _ARGUMENTS), _RESULT)
NEW_INSTANCE = JvmCommand("NewInstance", (3, 4), (ID, ID, ID, _ARGUMENTS), _RESULT)
NEW_ARRAY = JvmCommand("ArrayType.NewInstance", (4, 1), (ID, Int32ub), _UNTAGGED)
_LINE_STARTS = _list(Struct("start" / Int64ub, "line" / Int32ub))
LINE_TABLE = JvmCommand(
    "LineTable", (6, 1), (ID, ID), FocusedSeq("lines", Int64sb, Int64sb, "lines" / _LINE_STARTS)
)
BYTECODES = JvmCommand("Bytecodes", (6, 3), (ID, ID), Prefixed(Int32ub, GreedyBytes))
TYPE_OF = JvmCommand("ReferenceType", (9, 1), (ID,), _UNTAGGED)
FIELD_VALUES = JvmCommand("GetValues", (9, 2), (ID, _list(ID)), _list(VALUE))
_ONE_FIELD = (ID, Const(1, Int32ub), ID)
SET_INT = JvmCommand("SetValues", (9, 3), (*_ONE_FIELD, Int32sb))
SET_REFERENCE = JvmCommand("SetValues", (9, 3), (*_ONE_FIELD, ID))
INVOKE = JvmCommand("InvokeMethod", (9, 6), (ID, ID, ID, ID, _ARGUMENTS), _RESULT)
PIN = JvmCommand("DisableCollection", (9, 7), (ID,))
UNPIN = JvmCommand("EnableCollection", (9, 8), (ID,))
STRING_VALUE = JvmCommand("StringReference.Value", (10, 1), (ID,), TEXT)
THREAD_NAME = JvmCommand("ThreadReference.Name", (11, 1), (ID,), TEXT)
SUSPEND_THREAD = JvmCommand("Suspend", (11, 2), (ID,))
RESUME_THREAD = JvmCommand("Resume", (11, 3), (ID,))
FRAMES = JvmCommand(
    "Frames", (11, 6), (ID, Int32sb, Int32sb), _list(FocusedSeq("at", ID, "at" / LOCATION))
)
FRAME_COUNT = JvmCommand("FrameCount", (11, 7), (ID,), Int32ub)
INTERRUPT = JvmCommand("Interrupt", (11, 11), (ID,))
SUSPEND_COUNT = JvmCommand("SuspendCount", (11, 12), (ID,), Int32ub)
GROUP_NAME = JvmCommand("ThreadGroupReference.Name", (12, 1), (ID,), TEXT)
GROUP_MEMBERS = JvmCommand(
    "Children", (12, 3), (ID,), Struct("threads" / _list(ID), "groups" / _list(ID))
)
LONGS = JvmCommand("ArrayReference.GetValues", (13, 2), (ID, Int32ub, Int32ub))  # see `long_bytes`
SET_BYTES = JvmCommand(
    "ArrayReference.SetValues", (13, 3), (ID, Int32ub, Prefixed(Int32ub, GreedyBytes))
)
_MODIFIER = Struct(
    "kind" / Int8ub, "value" / Switch(this.kind, {1: Int32ub, 3: ID, 5: TEXT, 7: LOCATION})
)
SET_EVENT = JvmCommand("EventRequest.Set", (15, 1), (Int8ub, Int8ub, _list(_MODIFIER)), Int32ub)
CLEAR_EVENT = JvmCommand("EventRequest.Clear", (15, 2), (Int8ub, Int32ub))
REFLECTED_TYPE = JvmCommand("ReflectedType", (17, 1), (ID,), _UNTAGGED)

_EVENT = Struct("policy" / Int8ub, Int32ub, "kind" / Int8ub, "request" / Int32ub, "thread" / ID)
_BREAKPOINT_EVENT = Struct(*_EVENT.subcons, "at" / LOCATION)


def only_at(location: Any) -> list[dict[str, Any]]:
    """The modifiers of an event request."""
    if isinstance(location, Location):
        location = {**location._asdict(), "index": location.offset}
    return [{"kind": 7, "value": location}] if location else []


def only_on_pass(number: int, location: Location) -> list[dict[str, Any]]:
    """Return the modifiers that pick one pass of a location, counted from 1."""
    return [*only_at(location), {"kind": 1, "value": number}]


def only_for_class(name: str) -> list[dict[str, Any]]:
    """Return the modifiers that pick one class, by its name with dots."""
    return [{"kind": 5, "value": name}]


def only_once_on(thread: int, location: Any = None) -> list[dict[str, Any]]:
    """Modifiers apply in order, so the count comes last."""
    return [*only_at(location), {"kind": 3, "value": thread}, {"kind": 1, "value": 1}]


def stopped_thread(event: bytes) -> tuple[int, int] | None:
    """The request and the thread of a JDWP event that has stopped one thread."""
    try:
        first = _EVENT.parse(event)
    except ConstructError:
        return None
    return (first.request, first.thread) if first.policy == SUSPEND_EVENT_THREAD else None


def passed_breakpoint(event: bytes) -> Location | None:
    """Return the location of a breakpoint's event. All requests for one pass share an event."""
    try:
        first = _BREAKPOINT_EVENT.parse(event)
    except ConstructError:
        return None
    return Location.of(first.at) if first.kind == BREAKPOINT else None


def long_bytes(reply: bytes) -> memoryview:
    """The reply to `LONGS`, without a copy: after a tag and a count come the longs, big-endian."""
    return memoryview(reply)[5:]
