"""The object graph that every format is read into."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from ddms_server.heap.jit import Array


class Graph(ABC):
    """Nodes are numbered from 0, and one more, `root`, holds the roots.

    Node n's strong references are `targets[starts[n]:starts[n + 1]]`. The arrays serve passes over
    the whole heap; the methods read the file, and are for a few objects at a time.
    """

    root: int
    starts: Array
    targets: Array
    kinds: Array
    sizes: Array
    is_shared: Array  # with other processes, as Android's zygote and image are
    kind_names: list[str]

    @abstractmethod
    def id_of(self, node: int) -> int: ...

    @abstractmethod
    def ids_of(self, nodes: Array) -> Array: ...

    @abstractmethod
    def node_of(self, object_id: int) -> int | None: ...

    @abstractmethod
    def label(self, node: int) -> str:
        """Its class's name, or for a class object `class NAME`."""

    @abstractmethod
    def edge_name(self, node: int, target: int) -> str:
        """A field, an index in brackets, or for `root` the kind of root."""

    @abstractmethod
    def named(self, name: str) -> Array:
        """The nodes that have a name of their own, as classes and functions do."""

    @abstractmethod
    def native_sizes(self) -> tuple[Array, Array]:
        """The nodes that own memory outside the heap, and how much."""

    @abstractmethod
    def content_hashes(self, wanted: Array) -> tuple[Array, Array]:
        """Of the nodes that the mask names, those that are plain data, and a hash of each."""

    @abstractmethod
    def text(self, node: int, holder: int) -> str | None:
        """The start of a plain data node's contents, if `holder` is a string."""

    def successors(self, node: int) -> Array:
        return self.targets[self.starts[node] : self.starts[node + 1]]

    def finished_objects(self) -> Iterator[tuple[int, str]]:
        """Objects whose life is over, with the sign of it. Any that is strongly held has leaked."""
        yield from ()

    def bitmaps(self) -> Iterator[tuple[int, int, int]]:
        """Each node with its width and height."""
        yield from ()
