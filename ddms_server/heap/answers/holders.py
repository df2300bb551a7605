"""What holds the memory of one dump."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ddms_server.heap.answers.branches import branches
from ddms_server.heap.index.dominators import DominatorTree
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.paths import Paths
from ddms_server.heap.jit import Array, kernel
from ddms_server.heap.results import (
    Analysis,
    Bitmap,
    ClassRow,
    Duplicate,
    Held,
    Histogram,
    RetainedRow,
    Sized,
)
from ddms_server.model.errors import NotFound
from ddms_server.model.targets import classes_meant

MOST_LISTED = 20
MOST_SUSPECTS = 5
MOST_HELD_CLASSES = 3
SUSPECT_SHARE = 0.05


class Holders:
    """A graph with its dominators and shortest paths worked out."""

    def __init__(
        self, graph: Graph, histogram: Histogram, progress: Callable[[str], object]
    ) -> None:
        self._graph, self._histogram = graph, histogram
        progress("finding dominators")
        with ThreadPoolExecutor(1) as beside:
            paths = beside.submit(Paths, graph)
            self._tree = DominatorTree(graph.starts, graph.targets, graph.root)
        self._paths = paths.result()
        self._retained = self._tree.retained(graph.sizes)
        owners, self._native_sizes = graph.native_sizes()
        self._native_places = self._tree.places[owners]

    def analyze(self, *, tree: bool = False) -> Analysis:
        top = branches(self._graph, self._tree, self._retained, self._paths) if tree else None
        return replace(self._analysis(), tree=top)

    def _analysis(self) -> Analysis:
        graph, tree = self._graph, self._tree
        names, groups = self._groups()
        by_class = tree.retained_by_group(groups, self._retained, len(names)).tolist()
        retained = dict(zip(names, by_class, strict=True))
        del groups
        rows = [
            RetainedRow(**vars(row), retained_bytes=retained[row.name])
            for row in self._histogram.classes
        ]
        top_level = np.flatnonzero(tree.parents == 0)[1:]
        finished = {node: why for node, why in graph.finished_objects() if tree.places[node] > 0}
        leaks = [
            replace(self._held(tree.places[node]), reason=why) for node, why in finished.items()
        ]
        return Analysis(
            **vars(replace(self._histogram, classes=sorted(rows, key=_by_retained))),
            reachable_bytes=int(self._retained[0]),
            native_bytes=self._native_in(0),
            biggest=[self._sized(place) for place in self._largest(top_level, MOST_LISTED)],
            suspects=sorted(self._suspects(top_level), key=_by_retained)[:MOST_SUSPECTS],
            leaks=sorted(leaks, key=_by_retained),
            duplicates=self._duplicates(),
            bitmaps=sorted(self._bitmaps(), key=lambda b: -b.retained_bytes - b.native_bytes)[
                :MOST_LISTED
            ],
        )

    def why(self, what: str | int) -> list[Held]:
        graph, tree = self._graph, self._tree
        if isinstance(what, int):
            if (node := graph.node_of(what)) is None:
                raise NotFound(f"no object {what:#x} (@{what}) in this dump")
            return [self._held(tree.places[node])] if tree.places[node] > 0 else []
        meant = classes_meant(what, [row.name for row in self._histogram.classes])
        is_meant = np.array([name in meant for name in graph.kind_names])
        nodes = np.flatnonzero(is_meant[graph.kinds[:-1]]) if meant else graph.named(what)
        if not len(nodes):
            raise NotFound(f"no objects of a class {what}; `ddms histogram` lists the classes")
        nodes = nodes[tree.places[nodes] > 0]
        # A holder of many is a group by itself; the others are grouped by their class.
        holders = self._paths.holders[nodes]
        _, which, held = np.unique(holders, return_inverse=True, return_counts=True)
        groups = np.where(
            held[which] >= SUSPECT_SHARE * len(nodes) + 1, holders, ~graph.kinds[holders]
        )
        keys, counts = np.unique(groups, return_counts=True)
        commonest = keys[(-counts).argsort(kind="stable")[:MOST_SUSPECTS]]
        return [self._held_together(tree.places[nodes[groups == key]]) for key in commonest]

    def _groups(self) -> tuple[list[str], Array]:
        """Classes of one name, from several loaders, count as one."""
        names, of_kind = np.unique(np.array(self._graph.kind_names, object), return_inverse=True)
        return names.tolist(), of_kind.astype(np.int32)[self._graph.kinds]

    def _suspects(self, top_level: Array) -> Iterator[Held]:
        """Go down from the roots for as long as a few large parts explain an object."""
        graph, tree = self._graph, self._tree
        own = (
            tree.retained(graph.sizes * ~graph.is_shared)
            if graph.is_shared.any()
            else self._retained
        )
        least = max(own[0] * SUSPECT_SHARE, 1)
        large = np.flatnonzero(own >= least)[1:]
        large = large[tree.parents[large].argsort(kind="stable")]
        their_parents = tree.parents[large]
        pending = large[their_parents == 0].tolist()
        while pending:
            place = pending.pop()
            parts = large[slice(*their_parents.searchsorted([place, place + 1]))]
            if own[parts].sum() < own[place] / 2 or self._begins_a_chain(place, parts):
                yield self._held(self._whole_of(place))
            else:
                pending += parts.tolist()
        small = top_level[own[top_level] < least]
        kinds = graph.kinds[tree.nodes[small]]
        for kind in np.flatnonzero(np.bincount(kinds, own[small]) >= 2 * least):
            yield self._held_together(small[kinds == kind])

    def _whole_of(self, place: int) -> int:
        """A part with no size of its own, such as the table of a V8 Map, stands for its owner."""
        parent = self._tree.parents[place]
        is_part = not self._graph.sizes[self._tree.nodes[place]]
        is_most = self._retained[place] > self._retained[parent] / 2
        return int(parent) if parent and is_part and is_most else place

    def _begins_a_chain(self, place: int, parts: Array) -> bool:
        """Whether it is a link of a list, where going further down would say nothing new."""
        tree, kinds = self._tree, self._graph.kinds
        above = [place, tree.parents[place], tree.parents[tree.parents[place]]]
        if len(parts) != 1 or self._retained[parts[0]] < 0.9 * self._retained[place]:
            return False
        kind = kinds[tree.nodes[parts[0]]]
        is_array = self._graph.kind_names[kind].endswith(("[]", "(array)"))
        return bool((kinds[tree.nodes[above]] == kind).sum() >= 1 + is_array)

    def _largest(self, places: Array, most: int) -> list[int]:
        return places[(-self._retained[places]).argsort(kind="stable")[:most]].tolist()  # type: ignore[no-any-return]

    def _sized(self, place: int) -> Sized:
        graph, node = self._graph, self._tree.nodes[place]
        return Sized(hex(graph.id_of(node)), graph.label(node), int(self._retained[place]))

    def _held(self, place: int) -> Held:
        return Held(
            **vars(self._sized(place)),
            instances=1,
            native_bytes=self._native_in(place),
            path=self._paths.to(int(self._tree.nodes[place])),
            holds=self._contents(place),
        )

    def _held_together(self, places: Array) -> Held:
        places = np.sort(places)
        covered = np.maximum.accumulate(self._tree.ends[places])
        outermost = places[np.concatenate([[True], places[1:] >= covered[:-1]])]
        total = int(self._retained[outermost].sum())
        largest = self._held(self._largest(places, 1)[0])
        if len(places) > 1:  # the name of one function or class is not that of the others
            kind = self._graph.kinds[self._tree.nodes[places[0]]]
            largest.class_ = self._graph.kind_names[kind]
        return replace(largest, instances=len(places), retained_bytes=total, holds=[])

    def _contents(self, place: int) -> list[ClassRow]:
        graph, end = self._graph, int(self._tree.ends[place])
        counts, sizes = np.zeros((2, len(graph.kind_names)), np.int64)
        _add_by_kind(self._tree.nodes[place + 1 : end], graph.kinds, graph.sizes, counts, sizes)
        largest = [kind for kind in (-sizes).argsort()[:MOST_HELD_CLASSES] if sizes[kind]]
        return [ClassRow(graph.kind_names[k], int(counts[k]), int(sizes[k])) for k in largest]

    def _native_in(self, place: int) -> int:
        inside = (self._native_places >= place) & (self._native_places < self._tree.ends[place])
        return int(self._native_sizes[inside].sum())

    def _bitmaps(self) -> Iterator[Bitmap]:
        for node, width, height in self._graph.bitmaps():
            if (place := self._tree.places[node]) > 0:
                yield Bitmap(
                    **vars(self._sized(place)),
                    width=width,
                    height=height,
                    native_bytes=self._native_in(place),
                )

    def _duplicates(self) -> list[Duplicate]:
        graph = self._graph
        nodes, hashes = graph.content_hashes((self._tree.places > 0) & ~graph.is_shared)
        order = hashes.argsort()
        hashes.sort()
        firsts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]]))[: len(hashes)]
        copies = np.diff(firsts, append=len(hashes))
        samples, copies = nodes[order[firsts[copies > 1]]], copies[copies > 1]
        wasted = (copies - 1) * graph.sizes[samples]
        found = []
        for group in (-wasted).argsort()[:MOST_LISTED]:
            node = int(samples[group])
            text = graph.text(node, int(self._paths.holders[node]))
            if text is None or text.strip("\0"):  # else it was redacted
                figures = int(copies[group]), int(wasted[group])
                found.append(Duplicate(graph.label(node), text, *figures))
        return found


@kernel
def _add_by_kind(nodes: Array, kinds: Array, sizes: Array, counts: Array, totals: Array) -> None:
    for node in nodes:
        counts[kinds[node]] += 1
        totals[kinds[node]] += sizes[node]


def _by_retained(row: Sized | RetainedRow) -> int:
    return -row.retained_bytes
