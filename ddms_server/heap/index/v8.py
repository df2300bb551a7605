"""A snapshot as a graph: only the edges that DevTools lets retain."""

import numpy as np

from ddms_server.heap.formats.v8.dump import SIZELESS, SnapshotDump
from ddms_server.heap.formats.v8.model import (
    ELEMENT,
    HIDDEN,
    PROPERTY,
    SHORTCUT,
    WEAK,
    Edges,
    spread,
)
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.jit import Array, kernel

LONGEST_LABEL = 160
WHOLE_TEXT = 1024  # V8 writes no more of a string
UNKNOWN_INDEX = 2**32 - 1  # as Julia 1.12 gives for many elements


class SnapshotGraph(Graph):
    """The snapshot's root, and the empty groups below it, give their edges to our root."""

    def __init__(self, dump: SnapshotDump) -> None:
        snapshot = self._snapshot = dump.snapshot
        kinds, self.kind_names = dump.classes
        self.root = len(kinds)
        self.kinds, self.sizes = np.append(kinds, np.int32(SIZELESS)), np.append(dump.sizes, 0)
        self.is_shared = np.zeros(self.root + 1, bool)

        edges = snapshot.all_edges()
        retains = self._retaining(edges)
        is_group = (snapshot.is_of_type("synthetic") | (snapshot.ids == 0)) & (dump.sizes == 0)
        groups = is_group.astype(np.int8) - 1
        groups[snapshot.root] = 1
        spread(snapshot.starts, edges.targets, retains, groups, 1)
        self._groups = np.flatnonzero(groups == 1)
        self.starts, self.targets = np.empty(self.root + 2, np.uint32), np.empty_like(edges.targets)
        self._group_ends = _link(
            snapshot.starts, edges.targets, retains, groups == 1, self.starts, self.targets
        )
        self.targets = self.targets[: self.starts[-1]]

    def id_of(self, node: int) -> int:
        return int(self._snapshot.ids[node])

    def ids_of(self, nodes: Array) -> Array:
        return self._snapshot.ids[nodes].astype(np.int64)

    def node_of(self, object_id: int) -> int | None:
        found = np.flatnonzero(self._snapshot.ids == object_id)
        return int(found[0]) if len(found) and object_id else None

    def label(self, node: int) -> str:
        snapshot = self._snapshot
        kind = snapshot.type_names[snapshot.types[node]]
        name = snapshot.string(snapshot.names[node])[:LONGEST_LABEL]
        if kind == "closure":
            return f"Function {name}".strip()
        if kind in ("array", "hidden", "synthetic", "framework") or not self.sizes[node]:
            return name or f"({kind})"
        return str(self.kind_names[self.kinds[node]])

    def edge_name(self, node: int, target: int) -> str:
        if node == self.root:
            edge = self.starts[node] + (self.successors(node) == target).argmax()
            owner = self._groups[self._group_ends.searchsorted(edge, side="right")]
            return self._snapshot.root_kind(owner, target)
        types, names, targets = self._snapshot.edges(node, node + 1)
        own = np.flatnonzero((targets == target) & (types != WEAK) & (types != SHORTCUT))
        # Hermes gives each property twice, and first by its slot, as in `directProp0`.
        edge = own[(types[own] == PROPERTY).argmax()] if len(own) else 0
        is_index = types[edge] in (ELEMENT, HIDDEN)
        if is_index and names[edge] == UNKNOWN_INDEX:
            return "[?]"
        name = str(names[edge]) if is_index else self._snapshot.string(names[edge])
        if "pair in WeakMap" in name:
            return "<WeakMap value>"
        return f"[{name}]" if name.isdecimal() else name[:LONGEST_LABEL]

    def named(self, name: str) -> Array:
        return self._snapshot.named("closure", name.removeprefix("Function "))

    def native_sizes(self) -> tuple[Array, Array]:
        nodes = np.flatnonzero(self._snapshot.native_sizes)
        return nodes, self._snapshot.native_sizes[nodes].astype(np.int64)

    def content_hashes(self, wanted: Array) -> tuple[Array, Array]:
        """Equal strings share their name. Ark's have none, and a long one's is only its start."""
        snapshot = self._snapshot
        is_text = snapshot.is_of_type("string") & (snapshot.sizes <= WHOLE_TEXT)
        nodes = np.flatnonzero(wanted[:-1] & is_text & (snapshot.runtime == "v8"))
        return nodes, snapshot.names[nodes].astype(np.int64) << 16 | snapshot.sizes[nodes]

    def text(self, node: int, holder: int) -> str | None:
        return self._snapshot.string(self._snapshot.names[node])[:LONGEST_LABEL]

    def _retaining(self, edges: Edges) -> Array:
        snapshot, is_strong = self._snapshot, edges.types != WEAK
        of_root = slice(*snapshot.starts[snapshot.root : snapshot.root + 2])
        retains = is_strong & (edges.types != SHORTCUT)
        retains[snapshot.weak_map_edges()] = False
        # What the program's globals reach is theirs, whichever caches of the VM also point to it.
        is_users = np.zeros(self.root, np.int8)
        is_users[edges.targets[of_root][edges.types[of_root] == SHORTCUT]] = 1
        spread(snapshot.starts, edges.targets, is_strong, is_users, 1)
        retains &= np.repeat(is_users, np.diff(snapshot.starts)) >= is_users[edges.targets]
        retains[of_root] = is_strong[of_root]
        return retains  # type: ignore[no-any-return]


@kernel
def _link(
    starts: Array, targets: Array, retains: Array, is_group: Array, our_starts: Array, ours: Array
) -> Array:
    """Gives where the edges of each group end, among those of our root."""
    count, group_ends = 0, []
    for of_groups in (False, True):
        for node in range(len(is_group)):
            if not of_groups:
                our_starts[node] = count
            if is_group[node] == of_groups:
                for edge in range(starts[node], starts[node + 1]):
                    if retains[edge] and not is_group[targets[edge]]:
                        ours[count], count = targets[edge], count + 1
                if of_groups:
                    group_ends.append(count)
        our_starts[len(is_group) + of_groups] = count
    return np.array(group_ends)
