"""The interface by which a language finds a holder's lines in the program's code."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.words import Link
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Line, Place
from ddms_server.model.mechanism import Mechanism
from ddms_server.model.probes import Probe


@dataclass(frozen=True, kw_only=True)
class Lead:
    """The routes that lead to a finding. `way` runs from a root down through its heaviest part.

    On it are the `owner`, which is the variable to blame; the route that is `named`, which is
    the collection or field in that; and the `main` one, whose members are most of what it holds.
    `side_ways` run from a root too, to its other heavy parts and to the variables that share it.
    In a comparison, `new_members` has how many objects each route has gained.
    """

    owners: Owners
    way: list[int]
    owner: int
    named: int
    main: int
    side_ways: Sequence[list[int]] = ()
    new_members: Array | None = None
    mechanism: Mechanism | None = None

    @property
    def way_from_owner(self) -> list[int]:
        """Return the `way` from the `owner` on; all of it, if the owner is not on it."""
        return self.way[self.way.index(self.owner) :] if self.owner in self.way else self.way

    @property
    def links(self) -> list[Link]:
        """Return the link to the largest object of each route on the `way`."""
        return list(map(self.owners.link, self.way))


class Located(NamedTuple):
    """A place as it is shown, whose code it is, and its source if that is known.

    It `is_stale` if its file is not the code that ran, so that its number would mislead. The
    `package` is a library's name, where the reader knows that.
    """

    place: Place
    origin: Origin
    text: str | None = None
    is_stale: bool = False
    package: str = ""


class CodeReader(ABC):
    """Finds holders' lines in one program's code. It reads each file once, for all the leads."""

    @abstractmethod
    def lines(self, lead: Lead) -> list[Line]:
        """Return the lines that use the holder, the likeliest to need a change first."""

    def probe_of(self, lead: Lead, lines: list[Line]) -> Probe | None:
        """Return what the program's runtime needs to watch the holder, if it can be watched."""
        return None

    def locate(self, seen: Place) -> Located | None:
        """Return how to show a place that the runtime has seen; None to show it as it is.

        It is as the runtime names it, or else one of the probe's own lines.
        """
        return None
