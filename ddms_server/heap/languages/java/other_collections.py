"""How the collections of Scala, Kotlin and Clojure are built, as `collections.py` has the JDK's.

Most of the immutable ones are trees. Their inner nodes are *branches*, and no entries.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ddms_server.heap.languages.java.shapes import (
    KEYS,
    Buckets,
    Chain,
    Collection,
    CollectionShape,
    Pairs,
    Slots,
    Tree,
    Wrapper,
    half_of,
    in_package,
    walked,
)
from ddms_server.heap.objects.hprof.objects import HprofObjects
from ddms_server.heap.objects.interface import Contents, Entry, Missing, Ref, Unrecorded, Value

_IMMUTABLE, _MUTABLE = "scala.collection.immutable.", "scala.collection.mutable."
_CONCURRENT, _CLOJURE = "scala.collection.concurrent.", "clojure.lang."


class Branch(NamedTuple):
    """The fields of one class of tree node.

    Those in `below` lead to more nodes or to arrays. Those in `entry` have the node's own entry.
    """

    below: tuple[str, ...] = ()
    entry: tuple[str, ...] = ()  # a key and a value, or a value alone


_OF_TRIES = {
    f"{_IMMUTABLE}HashMap$HashTrieMap": Branch(("elems",)),  # up to Scala 2.12
    f"{_IMMUTABLE}HashSet$HashTrieSet": Branch(("elems",)),
    f"{_IMMUTABLE}HashMap$HashMap1": Branch(entry=("key", "value")),
    f"{_IMMUTABLE}HashSet$HashSet1": Branch(entry=("key",)),
    f"{_IMMUTABLE}BitmapIndexedMapNode": Branch(("content",)),
    f"{_IMMUTABLE}BitmapIndexedSetNode": Branch(("content",)),
    f"{_CONCURRENT}INode": Branch(("mainnode",)),
    f"{_CONCURRENT}CNode": Branch(("array",)),
    f"{_CONCURRENT}SNode": Branch(entry=("k", "v")),
    f"{_CLOJURE}PersistentHashMap$BitmapIndexedNode": Branch(("array",)),
    f"{_CLOJURE}PersistentHashMap$HashCollisionNode": Branch(("array",)),
    f"{_CLOJURE}PersistentHashMap$ArrayNode": Branch(("array",)),
    f"{_CLOJURE}PersistentVector$Node": Branch(("array",)),
}
BRANCHES = _OF_TRIES | {
    f"{_CLOJURE}PersistentTreeMap${colour}{form}": Branch(("left", "right"), ("key", "val"))
    for colour in ("Red", "Black")
    for form in ("", "Val", "Branch", "BranchVal")
}
# What is a branch in a trie's array. Up to Scala 2.12, keys with one hash are in a list.
_IN_SLOTS = _OF_TRIES | {
    f"{_IMMUTABLE}HashMap$HashMapCollision1": Branch(("kvs",)),
    f"{_IMMUTABLE}HashSet$HashSetCollision1": Branch(("ks",)),
}
# In an array, one of those lists' nodes would be a list of the program's.
_IN_FIELDS = _IN_SLOTS | {
    f"{_IMMUTABLE}ListMap$Node": Branch(("$outer",), ("key", "value")),
    f"{_IMMUTABLE}ListSet$Node": Branch(("$outer",), ("head",)),
}
# Before Scala 2.13, one class is both a whole collection and a branch of a larger one.
WHOLE_OR_BRANCH = tuple(
    f"{_IMMUTABLE}Hash{kind}{ending}"
    for kind in ("Map", "Set")
    for ending in (f"$HashTrie{kind}", "[]")
)
# The entries of tables, and the nodes of trees whose fields differ too much to be read.
PARTS = (
    rf"{_MUTABLE}(DefaultEntry|LinkedEntry|HashEntry|LinkedList|\w+\$(Node|LinkedEntry|Entry))"
    r"|scala\.collection\.(im)?mutable\.RedBlackTree\$\w+"
)
_DEEP_VECTORS = {f"{_IMMUTABLE}Vector{depth}" for depth in range(1, 7)}


def lasting_name(class_name: str) -> str:
    """Return `Vector` for Scala's `Vector1` to `Vector6`, whose class changes as a vector grows."""
    return f"{_IMMUTABLE}Vector" if class_name in _DEEP_VECTORS else class_name


@dataclass(frozen=True)
class Trie:
    """The shape of a collection that is a tree of `BRANCHES`, starting at the fields `roots`.

    `size` is the chain of fields to its length.
    `are_arrays` says that its branches are plain arrays, as a Scala vector's are.
    `has_full_leaves` says that null in a leaf is an entry, as in a vector.
    """

    roots: tuple[str, ...]
    size: tuple[str, ...] = ()
    has_keys: bool = False
    are_arrays: bool = False
    has_full_leaves: bool = False

    @property
    def needs(self) -> tuple[str | None, ...]:
        return *self.roots, *self.size[:1]

    def read(self, own: Collection) -> Contents:
        size = own.objects.field(own.field(self.size[0]), *self.size[1:]) if self.size else None
        return walked(own.as_count(size), lambda: self._entries(own), self.has_keys)

    def _entries(self, own: Collection) -> Iterator[Entry]:
        objects, seen = own.objects, set[int]()
        pending = [own.field(name) for name in reversed(self.roots)]
        top = objects.field(own.field(self.roots[0]), "array")  # no leaf, even with nothing below
        if own.field("hasNull"):  # Clojure keeps the entry whose key is nil apart
            yield None, own.field_or_missing("nullValue")
        while pending:
            node = pending.pop()
            if type(node) is not Ref or node in seen:
                continue
            seen.add(node)
            if branch := _IN_FIELDS.get(objects.class_name(node)):
                pending += [objects.field(node, name) for name in reversed(branch.below)]
                if values := [objects.field_or_missing(node, name) for name in branch.entry]:
                    yield values[0] if self.has_keys else None, values[-1]
            else:
                slots = list(objects.entries_in(node, objects.elements(node)))
                below = [s for s in slots if type(s) is Ref and self._is_branch(objects, s)]
                pending += reversed(below)
                if self.has_full_leaves and not below and node != top:
                    yield from ((None, slot) for slot in slots)
                else:
                    yield from self._in_slots([None if slot in below else slot for slot in slots])

    def _is_branch(self, objects: HprofObjects, slot: Ref) -> bool:
        if self.are_arrays:
            return objects.class_name(slot).startswith("java.lang.Object[]")
        return objects.class_name(slot) in _IN_SLOTS

    def _in_slots(self, slots: list[Value | Unrecorded]) -> Iterator[Entry]:
        """Yield an array's entries. In a map, keys and values take turns."""
        if not self.has_keys:
            return ((None, value) for value in slots if value is not None)
        pairs = zip(slots[::2], slots[1::2], strict=False)
        return (pair for pair in pairs if pair[0] is not None)


class FocusedVector:
    """The shape of a `Vector` before Scala 2.13: a tree of arrays with 32 slots.

    Its `displayN` is the array of level N on the way to the index `focus`. The arrays above may
    not refer to it yet, so an index is looked up from the lowest of them that covers it.
    """

    needs = "startIndex", "endIndex", "focus"
    _BITS = 5  # of an index, for each level

    def read(self, own: Collection) -> Contents | None:
        start, end, focus = map(own.count, self.needs)
        if start is None or end is None or focus is None:
            return None
        indexes = range(start, end)

        def entries(skip: int) -> Iterator[Entry]:
            return ((None, self._element(own, index, focus)) for index in indexes[skip:])

        return Contents(len(indexes), entries)

    def _element(self, own: Collection, index: int, focus: int) -> Value | Unrecorded:
        top = max((index ^ focus).bit_length() - 1, 0) // self._BITS
        found: Value | Unrecorded = own.field(f"display{top}")
        for level in range(top, -1, -1):
            if type(found) is not Ref:
                return Missing()
            slot = (index >> self._BITS * level) % (1 << self._BITS)
            stored = own.objects.elements(found)[slot : slot + 1]
            found = next(own.objects.entries_in(found, stored), Missing())
        return found


@dataclass(frozen=True)
class Keys:
    """The shape of a set that is laid out like a map, of which only the keys are read."""

    as_map: CollectionShape

    @property
    def needs(self) -> tuple[str | None, ...]:
        return self.as_map.needs

    def read(self, own: Collection) -> Contents | None:
        inner = self.as_map.read(own)
        return inner and half_of(inner, KEYS)


def _private(class_name: str, field: str) -> str:
    """Return the name of a mutable collection's private field that its inner classes use."""
    return f"scala$collection$mutable${class_name}$${field}"


def _table(class_name: str, *, value: str) -> Buckets:
    """Return the shape of a hash table of Scala 2.13."""
    table = _private(class_name, "table")
    return Buckets(table, "contentSize", key="_key", value=value, next="_next")


def _vector(depth: int) -> Trie:
    """Return the shape of Scala 2.13's `Vector2` to `Vector6`."""
    prefixes = [f"prefix{level}" for level in range(1, depth)]
    suffixes = [f"suffix{level}" for level in range(depth - 1, 0, -1)]
    roots = (*prefixes, f"data{depth}", *suffixes)
    return Trie(roots, ("length0",), are_arrays=True, has_full_leaves=True)


_OF_SCALA: dict[str, list[CollectionShape]] = {
    "immutable.HashMap$HashTrieMap": [Trie(("elems",), ("size0",), has_keys=True)],
    "immutable.HashSet$HashTrieSet": [Trie(("elems",), ("size0",))],
    "immutable.HashMap": [Trie(("rootNode",), ("rootNode", "size"), has_keys=True)],
    "immutable.HashSet": [Trie(("rootNode",), ("rootNode", "size"))],
    "immutable.Vector": [FocusedVector()],
    "immutable.Vector1": [Slots("prefix1", may_hold_null=True)],
    **{f"immutable.Vector{depth}": [_vector(depth)] for depth in range(2, 7)},
    "immutable.TreeMap immutable.TreeSet mutable.TreeMap mutable.TreeSet": [],
    "concurrent.TrieMap": [Trie(("root",), has_keys=True)],
    "mutable.HashMap": [Buckets("table", "tableSize"), _table("HashMap", value="_value")],
    "mutable.HashSet": [Keys(_table("HashSet", value="_key")), Slots("table")],
    "mutable.LinkedHashMap": [
        Chain(("firstEntry",), size, next="later", value="value", key="key")
        for size in ("tableSize", "contentSize")
    ],
    "mutable.ArrayBuffer": [Slots("array", "size0")],
    "mutable.ArrayDeque": [Slots("array", head=_private("ArrayDeque", "start"))],
    "mutable.MutableList": [Chain(("first0",), "len", value="elem", has_footer=True)],
    "mutable.ListBuffer": [
        Chain(("first",), "len", value="head", has_footer=True),
        Chain((_private("ListBuffer", "start"),), "len", next="tl", value="head", has_footer=True),
    ],
}
_OF_CLOJURE: dict[str, list[CollectionShape]] = {
    "PersistentHashMap": [Trie(("root",), ("count",), has_keys=True)],
    "PersistentTreeMap": [Tree("tree", "_count", value="val")],
    "PersistentArrayMap": [Pairs("array")],
    "PersistentVector": [Trie(("root", "tail"), ("cnt",), has_full_leaves=True)],
    "APersistentSet": [Wrapper("impl", KEYS)],
}
SHAPES: dict[str, list[CollectionShape]] = {
    **in_package("scala.collection.", _OF_SCALA),
    **in_package(_CLOJURE, _OF_CLOJURE),
    "kotlin.collections.ArrayDeque": [Slots("elementData", "size", head="head")],
}
