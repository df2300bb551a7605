"""A snapshot's objects, sized and sorted into classes as DevTools does it.

Its users can then check each figure in a tool that they know.
"""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.class_rows import ClassRows
from ddms_server.heap.formats.v8 import julia
from ddms_server.heap.formats.v8.edges import HIDDEN, WEAK, Edges
from ddms_server.heap.formats.v8.model import Snapshot, distinct, spread
from ddms_server.heap.formats.v8.reader import JsonSnapshot
from ddms_server.heap.formats.v8.shapes import PlainObjects
from ddms_server.heap.kernels.jit import kernel
from ddms_server.heap.results import ClassRow, Histogram

SIZELESS = 0  # the kind of the nodes that are counted in no class
ATTACHED, DETACHED = 1, 2

_BY_TYPE = {"hidden": "(system)", "code": "(compiled code)", "closure": "Function"}
_BY_TYPE |= {"regexp": "RegExp", "slicedstring": "(sliced string)"}
_UNOWNED, _SHARED = -1, -2
_ELEMENT = re.compile(r"^((?:Detached )?<[^ ]*) .*", re.DOTALL)


class SnapshotDump:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def histogram(self) -> Histogram:
        kinds, names = self.classes
        counts, sizes = (np.bincount(kinds, each, len(names)) for each in (None, self.sizes))
        in_order = (-sizes).argsort(kind="stable")[: np.count_nonzero(sizes)]
        their_names = map(names.__getitem__, in_order.data)
        rows = ClassRows.of(ClassRow, their_names, counts[in_order], sizes[in_order])
        of_arrays = [names.index(name) for name in ("Array", "(array)") if name in names]
        arrays = int(counts[in_order[np.isin(in_order, of_arrays)]].sum())
        instances = int(rows.column("instances").sum()) - arrays
        histogram = Histogram.of_rows(self.snapshot.producer, [], instances, arrays)
        histogram.classes, histogram.total_bytes = rows, int(rows.column("shallow_bytes").sum())
        if count := self.snapshot.workers_left_out:
            histogram.notes.append(
                f"The snapshot lacks the heaps of worker threads: {count:,}. "
                "One that `ddms dump` or `ddms run --dump-at-exit` takes has them."
            )
        return replace(
            histogram, partial=self.snapshot.partial, redacted=self.snapshot.is_redacted()
        )

    @cached_property
    def sizes(self) -> Array:
        """V8's inner parts, such as the table of a Map, count with their owner if they have one."""
        snapshot = self.snapshot
        sizes = snapshot.sizes.astype(np.int64)
        if snapshot.runtime == "ark":
            sizes[snapshot.ids == 0] = 0  # the translator's own notes
            return sizes
        is_synthetic = snapshot.is_of_type("synthetic")
        if not is_synthetic[snapshot.edges(snapshot.root, snapshot.root + 1).targets].all():
            is_part = snapshot.is_of_type("hidden", "array")
            is_part[snapshot.named("native", "system / ExternalStringData")] = True
            owners = np.where(is_part, _UNOWNED, np.arange(len(sizes), dtype=np.int32))
            stack = np.empty(2 * len(sizes), np.int32)
            _find_owners(snapshot.starts, snapshot.all_edges(), owners, stack)
            parts = np.flatnonzero(is_part & (owners >= 0))
            parts = parts[~is_synthetic[owners[parts]]]
            np.add.at(sizes, owners[parts], sizes[parts])
            sizes[parts] = 0
        return sizes

    @cached_property
    def classes(self) -> tuple[Array, list[str]]:
        """The kind of each node, and the name of each kind."""
        snapshot, numbers = self.snapshot, {"(internal)": SIZELESS}

        def kinds_of(names: list[str]) -> Array:
            return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)

        if snapshot.producer == "julia":
            by_type = [julia.CLASS_OF_VALUES.get(t, "(synthetic)") for t in snapshot.type_names]
            is_named = ~snapshot.is_of_type("synthetic", *julia.CLASS_OF_VALUES)
        else:
            by_type = [_BY_TYPE.get(t, f"({t})") for t in snapshot.type_names]
            is_named = snapshot.is_of_type("object", "native")
        kinds = kinds_of(by_type)[snapshot.types]
        for prefix, is_meant in (("", is_named), ("Detached ", self._detached())):
            strings = distinct(snapshot.names[is_meant])
            by_string = np.zeros(strings.max(initial=0) + 1, np.int32)
            names = [prefix + snapshot.string(s) for s in strings.tolist()]
            if snapshot.producer != "julia":  # whose `<generic memory - malloc>` is no element
                names = list(map(class_name, names))
            by_string[strings] = kinds_of(names)
            kinds[is_meant] = by_string[snapshot.names[is_meant]]
        if isinstance(snapshot, JsonSnapshot) and snapshot.runtime == "v8":
            plain = PlainObjects(
                snapshot.named("object", "Object"),
                starts=snapshot.starts,
                edges=snapshot.all_edges(),
                text=snapshot.text,
                spans=snapshot.spans,
            )
            shapes = plain.common_shapes()
            names = [*(shape.name for shape in shapes), "Object"]
            kinds[plain.nodes] = kinds_of(names)[plain.match(shapes)]
        kinds[self.sizes == 0] = SIZELESS
        return kinds, list(numbers)

    def _detached(self) -> Array:
        """A page marks only some of its elements; the others are as those that hold them."""
        snapshot = self.snapshot
        if not snapshot.detachedness.any():
            return np.zeros(len(snapshot.ids), bool)
        edges = snapshot.all_edges()
        is_open = (edges.types != HIDDEN) & (edges.types != WEAK)
        states = np.where(snapshot.is_of_type("native"), snapshot.detachedness.view(np.int8), -1)
        for state in (ATTACHED, DETACHED):
            spread(snapshot.starts, edges.targets, is_open, states, state)
        return states == DETACHED  # type: ignore[no-any-return]


def class_name(name: str) -> str:
    """An element's name without its attributes."""
    return _ELEMENT.sub(r"\1>", name) if "<" in name else name


@kernel
def _find_owners(starts: Array, edges: Edges, owners: Array, stack: Array) -> None:
    """A part changes its owner at most twice: to the first that reaches it, then to `_SHARED`."""
    for whole in range(len(owners)):
        stack[0], height = whole, int(owners[whole] == whole)
        while height:
            node, height = stack[height - 1], height - 1
            for edge in range(starts[node], starts[node + 1]):
                part = edges.targets[edge]
                had = owners[part]
                is_settled = (had == part) | (had == owners[node]) | (had == _SHARED)
                if edges.types[edge] != WEAK and not is_settled:
                    owners[part] = owners[node] if had == _UNOWNED else _SHARED
                    stack[height], height = part, height + 1
