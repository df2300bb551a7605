"""Finding again, in the running program, the containers that a dump has shown.

A dump's ids are addresses, where something else may lie by now, or nothing. So an id is only ever
compared with those of objects that are known to be alive.
"""

from __future__ import annotations

import gc
import sys
from collections import OrderedDict, deque
from itertools import compress, tee
from sys import getrefcount  # which an exit takes from `sys` while finalizers still run

from ..interpreter import gil, reflect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Sized

# The program stands still while its objects are listed, for about 0.1 s with so many blocks.
MOST_BLOCKS_TO_SEARCH = 3_000_000

_CONTAINERS = (list, dict, set, deque, bytearray, OrderedDict)
_OUR_REFERENCES = 3  # to a container: from the two lists of `Held`, and from the call that counts


class Held:
    """Our only references to the watched containers. `len` of each of `sized` is one's length."""

    def __init__(self) -> None:
        self.sized: list[Any] = []
        self._containers: list[Any] = []

    def take(self, found: list[Any]) -> list[int]:
        """Return where the containers are in `sized`. Two holders may share one."""
        known = set(map(id, self._containers))
        new = [each for each in found if id(each) not in known]
        self._containers += new
        self.sized += map(_measurable, new)
        return list(map(list(map(id, self._containers)).index, map(id, found)))

    def free_dropped(self) -> bool:
        """Let go of those that the program has dropped, and return whether there were any."""
        if _OUR_REFERENCES not in map(getrefcount, self._containers):
            return False
        for at, count in enumerate([*map(getrefcount, self._containers)]):
            if count == _OUR_REFERENCES:
                self._containers[at] = self.sized[at] = ()
        return True

    def free_all(self) -> None:
        self._containers[:] = self.sized[:] = [()] * len(self.sized)


def find(wanted: set[int], way: set[int]) -> list[Any]:
    """Return the containers that have the `wanted` ids. Those of the `way` lead to them."""
    known = wanted | way
    found = _follow(_among(sys.modules.values(), known), known, wanted)
    if not found and sys.getallocatedblocks() <= MOST_BLOCKS_TO_SEARCH:  # held by a frame, or by C
        found = _follow(_among(gil.items_of(gc.get_objects), known), known, wanted)
    return [each for each in found if _measurable(each) is not None]


def _measurable(container: Any) -> Sized | None:
    """Return an object whose `len` is the container's and runs no program code, if any."""
    kind = type(container)
    if issubclass(kind, dict):
        return dict.keys(container)
    measuring = next((b for b in reflect.bases(kind) if "__len__" in reflect.class_dict(b)), None)
    return container if id(measuring) in map(id, _CONTAINERS) else None


def _follow(starts: list[Any], known: set[int], wanted: set[int]) -> list[Any]:
    """Return the wanted objects that the starts lead to, by way of known ones."""
    met = {id(each): each for each in starts}
    pending = list(starts)
    while pending:
        if id(holder := pending.pop()) in wanted:
            continue
        for each in _known_referents(holder, known):
            if id(each) not in met:
                met[id(each)] = each
                pending.append(each)
    return [each for own, each in met.items() if own in wanted]


def _known_referents(holder: Any, known: set[int]) -> list[Any]:
    """Return the known objects that a holder refers to, directly or in its `__dict__`."""
    referents = gc.get_referents(holder)
    if reflect.has_dict(type(holder)):  # a dump has attributes as fields, with no dict between
        referents += gc.get_referents(*(each for each in referents if type(each) is dict))
    return _among(referents, known)


def _among(objects: Iterable[Any], ids: set[int]) -> list[Any]:
    """Return the objects that have these ids. It is all C, so no other thread runs."""
    candidates, identified = tee(objects)
    return list(compress(candidates, map(ids.__contains__, map(id, identified))))
