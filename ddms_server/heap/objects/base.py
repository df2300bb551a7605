"""What every runtime's objects can be asked."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.index import Index


class Ref(int):
    """A value that is an object, and not a number: its node."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return True


Value = Ref | bool | int | float | str | None


class Field(NamedTuple):
    name: str
    value: Value
    is_weak: bool = False


class Objects(ABC):
    """The methods read the dump, and are for a few objects at a time unless they say otherwise."""

    def __init__(self, index: Index) -> None:
        self.index, self.graph = index, index.graph
        self._kinds = self.graph.kinds.data  # one item of a memoryview is read twice as quickly

    def id_of(self, node: int) -> int:
        return int(self.graph.ids[node]) % 2**64

    def class_name(self, node: int) -> str:
        """As the histogram has it."""
        return self.graph.kind_names[self._kinds[node]]

    @abstractmethod
    def node_of(self, object_id: int) -> Ref | None: ...

    @abstractmethod
    def label(self, node: int) -> str:
        """Its class's name; or its own, if it is a class object or a function."""

    @abstractmethod
    def edge_name(self, node: int, target: int) -> str:
        """A field, an index in brackets, or for the graph's root the kind of root."""

    @abstractmethod
    def named(self, name: str) -> Array:
        """The nodes that have this name of their own, as classes and functions do."""

    @abstractmethod
    def native_sizes(self) -> tuple[Array, Array]:
        """All the nodes that own memory outside the heap, and how much."""

    @abstractmethod
    def text_in(self, data: int, holder: int, most: int) -> str | None:
        """The first characters of a node of plain data, if it or its holder is a string."""
