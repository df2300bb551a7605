"""A step of the code that bears on a holder."""

from dataclasses import dataclass

from ddms_server.heap.languages.java.lines.code.program import Site
from ddms_server.model.lines import LineKind

# Before the heap's evidence is added. What adds comes first, unless that evidence is against it.
WEIGHTS: dict[LineKind, float] = {"adds": 10.0, "allocates": 6.5, "removes": 6.0, "uses": 2.0}


@dataclass(frozen=True)
class Use:
    """A step that adds to a holder, removes or uses it. The higher its `weight`, the likelier.

    It `is_sure` if the object that it works on is known to be the holder, and the call is known to
    do as `kind` says. It may do so `through` a function, or be reached from `callers`.
    """

    site: Site
    kind: LineKind
    is_sure: bool = True
    weight: float = 0.0
    through: str | None = None
    callers: tuple[Site, ...] = ()
