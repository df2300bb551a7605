"""The samples of allocations in a flight recording, and the settings that ask for them."""

from collections import Counter
from typing import Any, NamedTuple

from protocol import jfr
from protocol.errors import ProtocolError

# The JVM samples an object whenever a thread has filled its buffer for allocation, or TLAB.
ALLOCATED = ("jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB")
SURVIVED = "jdk.OldObjectSample"  # one of those, which has since outlived a collection

_LARGEST_INT = 2**31 - 1  # what is above it is negative, and stands for "none"
_PRIMITIVES = {
    "Z": "boolean",
    "B": "byte",
    "C": "char",
    "S": "short",
    "I": "int",
    "J": "long",
    "F": "float",
    "D": "double",
}
_ELEMENT_SIZES = {"boolean": 1, "byte": 1, "char": 2, "short": 2, "long": 8, "double": 8}
_USUAL_ELEMENT_SIZE, _ARRAY_HEADER = 4, 16  # with compressed references, as heaps under 32 GiB have


class Frame(NamedTuple):
    class_name: str
    method: str
    line: int


class Sample(NamedTuple):
    """An object's class, and the stack that made it, innermost first.

    An array has a `length`. Unless it `has_survived`, that is reckoned from its size, and may be a
    few elements too many. A frame whose class was compiled without lines has the line 0.
    """

    class_name: str
    stack: tuple[Frame, ...]
    has_survived: bool = False
    length: int | None = None


def settings(*, with_survivors: bool) -> bytes:
    """Return a `.jfc` file that records these samples and nothing else."""
    values = {"enabled": "true", "stackTrace": "true"}
    events = dict.fromkeys(ALLOCATED, values)
    if with_survivors:
        events[SURVIVED] = values | {"cutoff": "0 ns"}  # no pause to search for paths to roots
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<configuration version="2.0">']
    for event, its_values in events.items():
        lines.append(f'<event name="{event}">')
        lines += [f'<setting name="{name}">{value}</setting>' for name, value in its_values.items()]
        lines.append("</event>")
    return "\n".join([*lines, "</configuration>"]).encode()


def samples_in(recording: bytes) -> Counter[Sample]:
    """Return how often each sample is in a recording. Raises `ProtocolError`."""
    samples = Counter[Sample]()
    for chunk in jfr.chunks(recording):
        stacks: dict[jfr.Constant, tuple[Frame, ...]] = {}
        for name, event in chunk.events({*ALLOCATED, SURVIVED}):
            trace = event.get("stackTrace") if isinstance(event, dict) else None
            if not isinstance(trace, jfr.Constant):
                raise ProtocolError("a sample of the recording has no stack")
            if trace not in stacks:
                stacks[trace] = _stack(chunk, trace)
            read = _survivor if name == SURVIVED else _new_object
            samples[read(chunk, event, stacks[trace])] += 1
    return samples


def source_name(name: str) -> str:
    """Return `java.lang.String[]` for `[Ljava/lang/String;`, and `a.B` for `a/B`."""
    element = name.lstrip("[")
    dimensions = len(name) - len(element)
    if element.endswith(";"):
        element = element[1:-1]
    elif dimensions:
        element = _PRIMITIVES.get(element, element)
    return element.replace("/", ".") + "[]" * dimensions


def _new_object(chunk: jfr.Chunk, event: Any, stack: tuple[Frame, ...]) -> Sample:
    name = _class_name(chunk, chunk.follow(event, "objectClass"))
    size = _natural(chunk.follow(event, "allocationSize"))
    if not (size and name.endswith("[]")):
        return Sample(name, stack)
    element_size = _ELEMENT_SIZES.get(name.removesuffix("[]"), _USUAL_ELEMENT_SIZE)
    return Sample(name, stack, length=(size - _ARRAY_HEADER) // element_size)


def _survivor(chunk: jfr.Chunk, event: Any, stack: tuple[Frame, ...]) -> Sample:
    name = _class_name(chunk, chunk.follow(event, "object", "type"))
    length = _natural(chunk.follow(event, "arrayElements")) if name.endswith("[]") else None
    return Sample(name, stack, has_survived=True, length=length)


def _stack(chunk: jfr.Chunk, trace: jfr.Constant) -> tuple[Frame, ...]:
    frames = chunk.follow(trace, "frames")
    stack = []
    for frame in frames if isinstance(frames, list) else []:
        method = chunk.follow(frame, "method")
        line = _natural(chunk.follow(frame, "lineNumber")) or 0
        if method and not chunk.follow(method, "hidden"):
            owner = _class_name(chunk, chunk.follow(method, "type"))
            stack.append(Frame(owner, method=_name(chunk, method), line=line))
    return tuple(stack)


def _class_name(chunk: jfr.Chunk, described: Any) -> str:
    return source_name(_name(chunk, described))


def _name(chunk: jfr.Chunk, named: Any) -> str:
    name = chunk.follow(named, "name", "string")
    return name if isinstance(name, str) else ""


def _natural(value: Any) -> int | None:
    return value if isinstance(value, int) and value <= _LARGEST_INT else None
