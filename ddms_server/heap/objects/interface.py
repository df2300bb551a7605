"""What every runtime's objects can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.index import Index
from ddms_server.heap.namesakes import Namesakes
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.class_names import class_title


class Ref(int):
    """A value that is an object, and not a number: its node."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return True


class Unrecorded:
    """Stands for a value that is there, but that the dump leaves out."""


class Blanked(Unrecorded):
    """Stands for a value that was redacted."""


class Missing(Unrecorded):
    """The value of a reference whose object is not in the dump, as when the dump was cut."""


Value = Ref | bool | int | float | str | None
# A key and its value. In a list or a set the key is None.
Entry = tuple[Value | Unrecorded, Value | Unrecorded]


class Field(NamedTuple):
    name: str
    value: Value
    is_weak: bool = False
    is_blanked: bool = False  # then it has no value
    is_missing: bool = False  # it refers to an object that the dump lacks, and so has no value


class Contents(NamedTuple):
    """A collection. `entries` takes how many to skip. `length` is None if they must be counted.

    `indexes` are those of an array that has gaps. `key_of` gives the key of one of a map's values,
    or None. Only a map that can be searched without a walk has it. With `may_hide_entries`, the
    dump gives reason to doubt that it has all the entries, and `length` is of those that it has.
    """

    length: int | None
    entries: Callable[[int], Iterator[Entry]]
    has_keys: bool = False
    indexes: Array | None = None
    key_of: Callable[[int], Value | Unrecorded] | None = None
    may_hide_entries: bool = False


class Variable(NamedTuple):
    """Only Python's have names. `share` is its part of what its thread retains, if known."""

    name: str | None
    node: Ref
    share: int = 0


class BuiltAs(NamedTuple):
    """The name and the file that a build has given to some code; and whose its source is."""

    name: str
    file: str
    origin: Origin


class StackFrame(NamedTuple):
    """If a source map has given its name and place, it says what it was `built_as`."""

    function: str
    file: str | None
    line: int | None
    locals: list[Variable]
    column: int | None = None
    built_as: BuiltAs | None = None


class LiveThread(NamedTuple):
    """`frames` reads the stack, innermost frame first."""

    node: Ref | None
    name: str
    retained_bytes: int
    threw_out_of_memory: bool
    frames: Callable[[], list[StackFrame]]


class UnusedBytes(NamedTuple):
    """Some collections, and the bytes that each could do without."""

    nodes: Array
    sizes: Array


def spelt(value: Value) -> str:
    """Return the text of a value that is no object, as Java and JavaScript write it."""
    if value is None or type(value) is bool:
        return {None: "null", True: "true", False: "false"}[value]
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(str(value), str(value))


class Objects(ABC):
    """The methods read the dump, and are for a few objects at a time unless they say otherwise."""

    caveat: str | None = None  # what the format does not tell of fields and entries
    ancestry_caveat: str | None = None  # and of which class derives from which
    string_classes: tuple[str, ...] = ()
    value_classes: tuple[str, ...] = ()  # whose `text` says all, as that of `True` does
    is_traced = False  # whether objects may have an `allocation_stack`

    def __init__(self, index: Index) -> None:
        self.index, self.graph, self.runtime = index, index.graph, index.dump.histogram.runtime
        self.is_redacted = index.dump.histogram.redacted
        self.is_partial = index.dump.histogram.partial
        self.part_titles = index.dump.histogram.part_titles
        self._kinds = self.graph.kinds.data  # one item of a memoryview is read twice as quickly

    @cached_property
    def namesakes(self) -> Namesakes:
        """The kinds, by name."""
        return Namesakes(self.graph.kind_names)

    def may_have_unseen_heirs(self, kind: int) -> bool:
        """Return whether the `ancestry_caveat`, if there is one, bears on this class."""
        return True

    def is_stub(self, kind: int) -> bool:
        """Return whether a class is in the dump only because tools for its format require it."""
        return False

    def id_of(self, node: int) -> int:
        return int(self.graph.ids[node]) % 2**64

    def class_name(self, node: int) -> str:
        """Return the name of the node's class, as the histogram has it."""
        return self.graph.kind_names[self._kinds[node]]

    def class_in_source(self, node: int) -> str:
        """Return the name that the node's class had before a build renamed it."""
        return self.class_name(node)

    def kind_in_source(self, kind: int) -> str:
        """Return the same for all the objects of a kind. Several classes may share one name."""
        return self.graph.kind_names[kind]

    def title_for(self, label: str) -> str | None:
        """Return what to call a class or an object, if its name is not in its language's words."""
        title = class_title(label, self.part_titles)
        return None if title == label else title

    @abstractmethod
    def node_of(self, object_id: int) -> Ref | None: ...

    @abstractmethod
    def label(self, node: int) -> str:
        """Return the name of the node's class; or its own, if it is a class or a function."""

    @abstractmethod
    def edge_name(self, node: int, target: int) -> str:
        """Return a reference's field, or index in brackets; from the root, the kind of root."""

    def name_in_source(self, node: int, field: str) -> str:
        """Return the name that a node's field had before a build renamed it."""
        return field

    @abstractmethod
    def fields(self, node: int) -> list[Field]:
        """Return an object's fields. Those of a class object are its statics."""

    @abstractmethod
    def text(self, node: int, most: int) -> str | None:
        """Return what a programmer would print for it, if known. It may be cut after `most`."""

    @abstractmethod
    def text_in(self, data: int, holder: int, most: int) -> str | None:
        """Return the first characters of a node of plain data, if it or its holder is a string."""

    @abstractmethod
    def contents(self, node: int) -> Contents | None:
        """Return the entries of an array or of a known collection, or else None."""

    def entry_count(self, node: int) -> int | None:
        """Return how many things were put in a collection. None for plain data, or if unknown."""
        contents = self.contents(node)
        return contents.length if contents else None

    def may_hide_entries(self, node: int) -> bool:
        """Return whether the node is a collection that may have more entries than are counted."""
        contents = self.contents(node)
        return bool(contents and contents.may_hide_entries)

    def is_bare_array(self, node: int) -> bool:
        """Return whether it is a row of slots, on which a program may build a hash table."""
        return self.class_name(node).endswith("[]")

    def weak_targets(self, node: int) -> list[Ref]:
        """Return the objects that the node refers to without keeping them alive."""
        values = (field.value for field in self.fields(node) if field.is_weak)
        return [value for value in values if type(value) is Ref]

    @abstractmethod
    def is_weak(self, source: int, target: int) -> bool:
        """Return whether one of the graph's loose references is a weak one."""

    @abstractmethod
    def named(self, name: str) -> Array:
        """Return the nodes that have this name of their own, as classes and functions do."""

    def renamed_instances(self, class_name: str) -> Array:
        """Return the objects of the classes that had this name before a build renamed them."""
        return np.zeros(0, np.int64)

    def classes_without_kind(self, pattern: str) -> list[str]:
        """Return the classes of this name, in a dump that gives no kind to one with no objects."""
        return []

    @abstractmethod
    def with_subclasses(self, kinds: list[int], name: str) -> list[int]:
        """Return the kinds and their heirs. They were asked for by `name`, which may have none."""

    @abstractmethod
    def roots(self) -> tuple[Array, list[str]]:
        """Return all the roots, and the kind of each."""

    @abstractmethod
    def allocation_stack(self, node: int) -> list[StackFrame]:
        """Return where a node was made, innermost frame first, if allocations were traced."""

    @abstractmethod
    def threads(self) -> list[LiveThread]: ...
