"""Nodes and edges as DevTools knows them, in columns."""

import json
from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from ddms_server.heap.arrays import Array, joined
from ddms_server.heap.formats.v8.edges import Edges
from ddms_server.heap.kernels.jit import kernel

LARGEST_FILE = 8 << 30
PARTIAL_MARK = "ddms_partial"  # a key of the header, in a snapshot made from part of a dump

Producer = Literal["v8", "hermes", "julia", "ark"]

V8_NODE_TYPES = ["hidden", "array", "string", "object", "code", "closure", "regexp", "number"]
V8_NODE_TYPES += ["native", "synthetic", "concatenated string", "sliced string", "symbol"]
V8_NODE_TYPES += ["bigint", "object shape", "wasm object"]


class Snapshot(ABC):
    """The arrays are by node. `types` index `type_names`, and `names` the strings."""

    producer: Producer
    partial = False
    workers_left_out = 0  # threads that were running, and whose heaps it lacks
    is_marked = False  # as redacted
    root = 0
    type_names: list[str]
    edge_type_names: list[str]  # beginning with EDGE_TYPES
    types: Array
    names: Array
    ids: Array
    sizes: Array
    native_sizes: Array
    detachedness: Array
    trace_nodes: Array = np.zeros(0, np.uint32)  # if recorded: the frame that allocated each node

    @property
    def runtime(self) -> Literal["v8", "ark"]:
        """Hermes and Julia write V8's format, and are reported as V8."""
        return "ark" if self.producer == "ark" else "v8"

    @property
    def has_native_sizes(self) -> bool:
        return self.producer == "ark"

    @property
    @abstractmethod
    def starts(self) -> Array:
        """Node n has the edges from `starts[n]` up to `starts[n + 1]`."""

    @abstractmethod
    def edges(self, first: int, end: int) -> Edges:
        """Those of a range of nodes."""

    @property
    @abstractmethod
    def string_count(self) -> int: ...

    @abstractmethod
    def string(self, index: int) -> str: ...

    def is_redacted(self) -> bool:
        """Return whether it has the mark; or, as a release without marks left it, no texts."""
        if self.is_marked:
            return True
        texts = distinct(self.names[self.is_of_type("string", "String")]).tolist()
        if len(texts) != 1 or self.string(texts[0]):
            return False
        # Ark's strings never have a text, so there it takes one of the stand-ins for keys.
        return self.runtime != "ark" or "key1" in map(self.string, range(self.string_count))

    def all_edges(self) -> Edges:
        return self.edges(0, len(self.ids))

    def is_of_type(self, *names: str) -> Array:
        wanted = set(names)
        return np.array([name in wanted for name in self.type_names])[self.types]

    def named(self, type_name: str, name: str) -> Array:
        nodes = np.flatnonzero(self.is_of_type(type_name))
        strings = distinct(self.names[nodes]).tolist()
        return nodes[np.isin(self.names[nodes], [s for s in strings if self.string(s) == name])]

    def quoted_strings(self) -> tuple[Array, Array]:
        """Text, and the span in it of each string, as JSON has it between its quotes."""
        return joined(json.dumps(self.string(n))[1:-1].encode() for n in range(self.string_count))

    def root_kinds(self, owner: int, targets: Array) -> list[tuple[int, str]]:
        """Why the targets are roots, as the length and the kind of each run of them.

        `owner` is the root of the snapshot, or a group below it.
        """
        kind = self.string(self.names[owner]).strip("()")
        if owner == self.root:
            kind = {"v8": "global", "ark": "GC root"}[self.runtime]
        return [(len(targets), kind)] if len(targets) else []

    def locations(self) -> Array:
        """Rows of a node, its script's id, and its line and column from 0; in the nodes' order.

        V8 gives them for functions, and for objects those of their constructors.
        """
        return np.zeros((0, 4), np.int64)

    def traces(self) -> Array:
        """Rows of a frame's id, its caller's, the strings of its function and script, and a place.

        That is the function's line and column, from 1. The rows are in the order of the ids.
        """
        return np.zeros((0, 6), np.int64)

    def weak_map_edges(self) -> Array:
        """The edges from a WeakMap's table to its values, which live only as their keys do."""
        return np.empty(0, np.int64)


def distinct(indexes: Array) -> Array:
    """In order, each that occurs. For indexes this is many times faster than `np.unique`."""
    return np.flatnonzero(np.bincount(indexes))


def spread(starts: Array, targets: Array, is_open: Array, marks: Array, mark: int) -> None:
    """Give `mark` to each node marked 0 that the open edges lead to from a node that has it."""
    stack = np.empty(len(marks), np.int32)
    _spread(starts, targets, is_open, marks, mark, stack)


@kernel
def _spread(
    starts: Array, targets: Array, is_open: Array, marks: Array, mark: int, stack: Array
) -> None:
    height = 0
    for node in range(len(marks)):
        if marks[node] == mark:
            stack[height], height = node, height + 1
    while height:
        node, height = stack[height - 1], height - 1
        for edge in range(starts[node], starts[node + 1]):
            if is_open[edge] and not marks[targets[edge]]:
                marks[targets[edge]] = mark
                stack[height], height = targets[edge], height + 1
