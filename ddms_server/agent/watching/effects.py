"""Whether a line could have changed a container at all, by its instructions."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

# The instructions, operators and names of methods or functions by which a container is changed.
_SIGNS = {
    "adds": {
        *("STORE_SUBSCR", "STORE_SLICE", "INPLACE_ADD", "INPLACE_OR", "+=", "|="),
        *("add", "append", "appendleft", "extend", "extendleft", "insert", "setdefault", "update"),
        *("__setitem__", "heappush", "insort", "insort_left", "insort_right", "setattr"),
    },
    "removes": {
        *("DELETE_SUBSCR", "STORE_SLICE", "INPLACE_SUBTRACT", "INPLACE_AND", "-=", "&="),
        *("clear", "discard", "pop", "popitem", "popleft", "remove", "difference_update"),
        *("__delitem__", "heappop", "delattr", "DELETE_ATTR", "_remove_dead_weakref"),
    },
}


def can_do(kind: str, code: CodeType, line: int) -> bool:
    """Return whether a line has an instruction that may do `kind`: add, or remove."""
    import dis  # which few programs need, and which takes some milliseconds

    starts = dict(dis.findlinestarts(code))
    current = None
    for each in dis.get_instructions(code):
        current = starts.get(each.offset, current)
        words = each.opname, each.argrepr, each.argval if type(each.argval) is str else ""
        if current == line and not _SIGNS[kind].isdisjoint(words):
            return True
    return False
