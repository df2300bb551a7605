"""What every runtime gives in bulk. Each method may pass over the whole heap."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.interface import Objects, Ref

LONGEST_STRING = 1 << 31  # characters, which is more than a runtime allows
NO_TYPE = np.dtype("V1")  # of a column that is all NULL, and so compares with anything


class Column(NamedTuple):
    """A value counts only where it `is_known`. A column of texts has their bounds in `text`."""

    values: Array
    is_known: Array | None = None
    text: Array | None = None


@dataclass(frozen=True)
class References:
    """A label is an index into `names`, or the complement of an element's index."""

    sources: Array
    targets: Array
    labels: Array
    is_weak: Array
    names: list[str]


class Columns(ABC):
    missing_fields = ""  # ends the error for an unknown column, if the format may leave fields out

    def __init__(self, objects: Objects) -> None:
        self._objects, self._graph = objects, objects.graph

    @abstractmethod
    def fields(self, nodes: Array, kinds: list[int]) -> dict[str, Callable[[], Column]]:
        """Return for each field a function that makes its column. A reference is an id."""

    @abstractmethod
    def references(self) -> References: ...

    @abstractmethod
    def string_nodes(self) -> Array: ...

    @abstractmethod
    def scalar_nodes(self) -> Array:
        """Return all the numbers, booleans, nulls and enum constants that are objects."""

    @abstractmethod
    def collection_nodes(self) -> Array:
        """Return all the nodes that may have contents that are objects."""

    def word_nodes(self) -> Array:
        """Return the scalars that compare as their texts: enum constants and characters."""
        return np.zeros(0, np.int64)

    def may_lack_numbers(self, field: Column) -> bool:
        """Return whether rows that lack this field may hold a number that the dump leaves out."""
        return False

    def texts(self, nodes: Array) -> Column:
        return text_column(self._objects.text(node, LONGEST_STRING) for node in nodes.tolist())

    def strings(self, nodes: Array) -> Column:
        return self.texts(nodes)

    def entries(self) -> Array:
        """Return a row for each entry: its collection, key and value. What is no object is -1."""
        rows = array("i")
        for node in self.collection_nodes().tolist():
            contents = self._objects.contents(node)
            for key, value in contents.entries(0) if contents else ():
                rows.extend(
                    (node, key if type(key) is Ref else -1, value if type(value) is Ref else -1)
                )
        return np.frombuffer(rows, np.int32).reshape(-1, 3)


def text_column(texts: Iterable[str | None]) -> Column:
    whole, ends, is_known = bytearray(), array("q", [0]), bytearray()
    for text in texts:
        whole += (text or "").encode(errors="replace")
        ends.append(len(whole))
        is_known.append(text is not None)
    return Column(
        np.frombuffer(ends, np.int64), np.frombuffer(is_known, bool), np.frombuffer(whole, np.uint8)
    )
