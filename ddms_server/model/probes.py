"""Probes: descriptions of a growing holder, by which a runtime can watch it in the program.

A language makes a probe from a dump, and its runtime reads it. What lies between only passes it on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from ddms_server.model.errors import InvalidRequest
from ddms_server.model.lines import Line
from ddms_server.model.serial import Serializable, fits

MOST_PROBES = 10  # in one watch
LONGEST_WATCH = 120.0  # seconds: nothing that we set in a program stays there for longer


@dataclass(frozen=True)
class ArrayLengths:
    """The range of lengths of a holder's arrays of one class.

    Each `telling` length is common in the holder, and unlikely to be met by chance.
    """

    class_name: str
    least: int
    most: int
    telling: list[int] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Bytecode:
    """The JVM instruction at which a line adds to a holder, or removes from it.

    The `line` names its function in full, as in `com.acme.Shop.add`. The `offset` holds only for
    a method whose code has this CRC-32 as its `checksum`.
    """

    line: Line
    offset: int
    checksum: int


@dataclass(frozen=True, kw_only=True)
class JvmProbe(Serializable):
    """A JVM's holder: the instructions that change it, and the objects that pile up in it."""

    classes: list[str]  # of those objects
    rare_classes: list[str] = field(default_factory=list)  # the ones that are not the platform's
    arrays: list[ArrayLengths] = field(default_factory=list)
    bytecodes: list[Bytecode] = field(default_factory=list)
    is_plain: bool = False  # only one line adds, and it is the program's own


@dataclass(frozen=True, kw_only=True)
class PythonProbe(Serializable):
    """A Python's holder: its containers, and the lines that can change them."""

    lines: list[Line]
    container_ids: list[int]
    way_ids: list[int]  # of the objects that lead from a root to the containers


@dataclass(frozen=True)
class Collection(Serializable):
    """The marks by which a collection of a dump is found again in Node, whose ids do not last."""

    kind: str  # its class, or `Timeout` for timers, which are in no collection
    entries: int
    siblings: int = 1  # it is the largest of so many that the holder has
    entry_type: str = ""  # the `typeof` of its first entries, if they agree
    entry_fields: list[str] = field(default_factory=list)  # which all of those have
    callback: str = ""  # the name of the timers' function


@dataclass(frozen=True, kw_only=True)
class NodeProbe(Serializable):
    """A Node's holder: its collection if it has one, and the lines that the code has shown."""

    lines: list[Line]
    collection: Collection | None = None
    thread: int = 0  # whose heap has it
    sizes: list[int] = field(default_factory=list)  # of most of its objects, in bytes
    noticeable: str = ""  # why the program could notice getters; if so, it is only sampled


Probe = JvmProbe | PythonProbe | NodeProbe
P = TypeVar("P", bound=Probe)


def probe_from_json(data: Any) -> Probe:
    """Return a probe of the first kind that the JSON fits. Raises `ValueError` if none does."""
    kinds: tuple[type[Probe], ...] = get_args(Probe)
    for kind in kinds:
        if fits(kind, data):
            return kind.from_json(data)
    raise ValueError("it is not a probe")


def probes_as(kind: type[P], probes: Sequence[Probe]) -> list[P]:
    """Return the probes as the kind that a runtime reads. Raises `InvalidRequest` for another."""
    fitting: list[P] = [each for each in probes if isinstance(each, kind)]
    if len(fitting) < len(probes):
        raise InvalidRequest("a probe was made for another runtime")
    return fitting
