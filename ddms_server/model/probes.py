"""What to watch in a running program, once a holder is known to grow."""

from dataclasses import dataclass, field, replace

from ddms_server.model.lines import Line
from ddms_server.model.serial import Serializable

MOST_PROBES = 10  # in one watch
LONGEST_WATCH = 120.0  # seconds: nothing that we set in a program stays there for longer


@dataclass(frozen=True)
class ArrayLengths:
    """How many elements a holder's arrays of one class have.

    Each `telling` length is common in the holder, and unlikely to be met by chance.
    """

    class_name: str
    least: int
    most: int
    telling: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Collection(Serializable):
    """How to know a collection where ids do not last: by its class, and its `entries` in the dump.

    It is the largest of so many `siblings`. Its first entries have the `entry_type`, if they have
    just one, and the `entry_fields`. Timers have no collection, and are known by their `callback`.
    """

    kind: str
    entries: int
    siblings: int = 1
    entry_type: str = ""
    entry_fields: list[str] = field(default_factory=list)
    callback: str = ""


@dataclass(frozen=True, kw_only=True)
class Bytecode:
    """The instruction by which a JVM's line does its part.

    The `line` names its function in full, as in `com.acme.Shop.add`. The `offset` holds only for
    a method whose code has this CRC-32 as its `checksum`.
    """

    line: Line
    offset: int
    checksum: int


@dataclass(frozen=True, kw_only=True)
class Probe(Serializable):
    """A holder, as its language describes it to its runtime. Each fills in what its own needs.

    `lines` are those that the code has shown. `object_id` is that of the collection that grows,
    in the last dump, and `classes` are those of the objects that pile up in it.
    Of these, `rare_classes` are not the platform's, and `arrays` tells more of the arrays.
    A JVM's lines are its `bytecodes`. It `is_plain` if only one line adds, in the program itself.
    A Python's is in the containers of `container_ids`, to which the objects of `way_ids` lead.
    A Node's is a `collection` in one `thread`'s heap, and most of its objects have the `sizes`.
    """

    lines: list[Line]
    object_id: int | None = None
    classes: list[str] = field(default_factory=list)
    rare_classes: list[str] = field(default_factory=list)
    arrays: list[ArrayLengths] = field(default_factory=list)
    bytecodes: list[Bytecode] = field(default_factory=list)
    is_plain: bool = False
    container_ids: list[int] = field(default_factory=list)
    way_ids: list[int] = field(default_factory=list)
    collection: Collection | None = None
    thread: int = 0
    sizes: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Sightings(Serializable):
    """The lines that a probe saw in so many `seconds`, most telling first.

    A runtime gives each line as it knows it, with its `count`, and with its stack as `callers`,
    innermost first. A line may come again with another stack. One that was watched and never ran
    has the count 0. `notes` say what it could not see, and why.
    """

    lines: list[Line]
    seconds: float
    notes: list[str] = field(default_factory=list)


def merged_lines(in_code: list[Line], seen: Sightings) -> list[Line]:
    """Return a holder's lines, with what was seen to add first, and what never added last."""
    lines = {line.address: line for line in in_code}
    sighted: dict[str, Line] = {}
    for line in seen.lines:
        if line.address not in sighted or (line.count and not sighted[line.address].count):
            sighted[line.address] = _joined(line, lines.get(line.address), seen.seconds)
    unseen = [line for address, line in lines.items() if address not in sighted]
    ran = [line for line in sighted.values() if line.count]
    idle = [line for line in sighted.values() if not line.count]
    return sorted(ran + unseen + idle, key=lambda line: _rank(line, line.address in lines))


def _joined(seen: Line, read: Line | None, seconds: float) -> Line:
    """Return a line that was seen, with what the code has told of it."""
    if seen.evidence == "watched":
        seen = replace(seen, seconds=seen.seconds or seconds)
    if not read:
        return seen
    return replace(
        seen,
        text=seen.text or read.text,
        through=seen.through or read.through,
        callers=seen.callers or read.callers,
    )


def _rank(line: Line, is_in_code: bool) -> int:
    if line.kind == "adds" and line.evidence == "watched":
        return 0 if line.count else 5
    if line.kind == "allocates":
        return 1 if is_in_code else 3  # by itself, it is often an innocent factory
    return 2 if line.kind == "adds" else 4
