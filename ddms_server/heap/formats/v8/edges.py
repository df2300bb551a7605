"""The edges of a snapshot, and how its strings are written."""

import json
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array

EDGE_TYPES = ("context", "element", "property", "internal", "hidden", "shortcut", "weak")
CONTEXT, ELEMENT, PROPERTY, INTERNAL, HIDDEN, SHORTCUT, WEAK = range(len(EDGE_TYPES))


class Edges(NamedTuple):
    """A name is an index into the strings, except on `ELEMENT` and `HIDDEN` edges."""

    types: Array
    names: Array
    targets: Array

    @classmethod
    def empty(cls, count: int) -> "Edges":
        return cls(np.empty(count, np.uint8), np.empty(count, np.uint32), np.empty(count, np.int32))


def unescaped(raw: bytes) -> str:
    """The text of a JSON string, given what is between its quotes."""
    text = raw.decode(errors="replace")
    if "\\" not in text:
        return text
    try:
        return str(json.loads(f'"{text}"', strict=False))
    except ValueError:  # a stray backslash
        return text
