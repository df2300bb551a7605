"""What to watch in a running program, once a holder is known to grow."""

from dataclasses import dataclass, field

from ddms_server.model.lines import Line
from ddms_server.model.serial import Serializable


@dataclass(frozen=True, kw_only=True)
class Probe(Serializable):
    """A holder, as its language describes it to its runtime. Each fills in what its own needs.

    `lines` are those that the code has shown. `object_id` is that of the collection that grows,
    in the last dump, and `classes` are those of the objects that pile up in it.
    """

    lines: list[Line]
    object_id: int | None = None
    classes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sightings(Serializable):
    """The lines that a probe saw in so many `seconds`, most telling first.

    `notes` say what it could not see, and why.
    """

    lines: list[Line]
    seconds: float
    notes: list[str] = field(default_factory=list)
