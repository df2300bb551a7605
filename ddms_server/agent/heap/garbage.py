"""The size of the garbage that a dump leaves out, which must not be taken for a leak in C."""

from __future__ import annotations

import gc

from ..interpreter import reflect
from . import owned
from .buffers import Buffers
from .presence import Presence
from .shapes import BATCH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable


def garbage_bytes(unreached: Iterable[Any], present: Presence, check: Callable[[], None]) -> int:
    """Return the size of the `unreached` objects and of all that they lead to.

    Objects that are `present` in the dump are neither counted nor followed.
    """
    total, seen, pending = 0, Presence(), list(unreached)
    sizers: dict[int, Callable[[Any], int]] = {}
    while pending:
        check()
        batch = seen.add_new(present.absent(pending[-BATCH:]))
        del pending[-BATCH:]
        for each in batch:
            kind = type(each)
            if id(kind) not in sizers:
                sizers[id(kind)] = _sizer(kind)
            total += sizers[id(kind)](each)
        pending += gc.get_referents(*batch)
    return total


def _sizer(kind: type) -> Callable[[Any], int]:
    """Return a function that gives an instance's size, and runs none of the program's code."""
    sizeof, header = reflect.sizer(kind), reflect.hidden_header_size(kind)
    reader = owned.reader_for(kind, Buffers(None))

    def size_of(instance: Any) -> int:
        extra = reader.extra_bytes(instance) if reader else None
        return header + (sizeof(instance) if extra is None else reflect.basic_size(kind) + extra)

    return size_of
