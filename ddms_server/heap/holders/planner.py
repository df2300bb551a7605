"""Putting a plan together."""

from collections.abc import Callable, Iterable

import numpy as np

from ddms_server.heap.arrays import Array, slabs
from ddms_server.heap.index.routes import FIRST_NAMED_LABEL, Plan, Role, Tier, name_hash
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.objects.interface import Objects

Nodes = Array | Iterable[int]


class Planner:
    """Within a tier, references from the root are followed in the order in which they are given."""

    def __init__(self, objects: Objects, is_reachable: Array, room: Workspace) -> None:
        self.graph, self.is_reachable = objects.graph, is_reachable
        self.roles = np.zeros(len(self.graph.kind_names), np.uint8)
        self.identities = room.zeros(self.graph.root + 1, in_order=True)
        self._objects = objects
        self._late = [np.zeros((4, 0), np.int32)]  # sources, targets, tiers and labels
        self._labels: dict[str, int] = {}
        self._reserved, self._closed_edges = [np.zeros(0, int)], [np.zeros(0, int)]

    def classify(self, role_of: Callable[[int], Role], identity_of: Callable[[int], str]) -> None:
        """Give each kind its role, and each node a hash of its kind's identity."""
        kinds = range(len(self.roles))
        self.roles[:] = np.fromiter(map(role_of, kinds), np.uint8)
        by_kind = np.fromiter(map(name_hash, map(identity_of, kinds)), np.int32)
        for slab in slabs(len(self.identities)):
            self.identities[slab] = by_kind.take(self.graph.kinds[slab])

    def start_at(self, nodes: Nodes, tier: Tier, name: str, *, only: bool = False) -> None:
        """Let paths begin at these. With `only`, no other path may lead to them."""
        nodes = _array(nodes)
        self.add(self.graph.root, nodes, tier, self.label(name))
        if only:
            self.reserve(nodes)

    def reserve(self, nodes: Array) -> None:
        """Let only late references lead to these."""
        self._reserved.append(nodes)

    def postpone(self, edges: tuple[Array, Array], tier: Tier, name: str | None = None) -> None:
        """Make late references of edges, given as `Graph.edges_from` gives them.

        With a `name`, what they lead to has routes of its own.
        """
        sources, indexes = edges
        self._closed_edges.append(indexes)
        labels = self.label(name) if name else self.graph.field_hashes[indexes]
        self.add(sources, self.graph.targets[indexes], tier, labels)

    def add(self, *columns: Array | list[int] | int) -> None:
        """Add late references, given as their sources, targets, tiers and labels."""
        self._late.append(np.array(np.broadcast_arrays(*columns), np.int32).reshape(4, -1))

    def label(self, name: str) -> int:
        return self._labels.setdefault(name, FIRST_NAMED_LABEL + len(self._labels))

    def finish(self, root_tiers: dict[str, Tier], native: tuple[Array, Array]) -> Plan:
        """Return the plan, in which each of the graph's roots also begins paths.

        A root is in its kind's tier, if any. A partial dump's include whatever nothing refers to.
        """
        graph, (roots, kinds) = self.graph, self._objects.roots()
        reserved = np.concatenate(self._reserved)
        label_of = {kind: self.label(kind) for kind in dict.fromkeys(kinds)}
        tier_of = {kind: int(root_tiers.get(kind, Tier.OTHER_ROOT)) for kind in label_of}
        tiers = np.fromiter(map(tier_of.get, kinds), np.int32)
        labels = np.fromiter(map(label_of.get, kinds), np.int32)
        is_free = ~np.isin(roots, reserved)
        self.add(graph.root, roots[is_free], tiers[is_free], labels[is_free])
        others = graph.successors(graph.root)
        self.start_at(others[~np.isin(others, roots)], Tier.INTERNAL, "unknown")
        late = np.concatenate(self._late, axis=1)
        order = late[0].argsort(kind="stable")
        return Plan(
            self.roles,
            self.identities,
            late_sources=late[0, order],
            late_targets=late[1, order],
            late_tiers=late[2, order],
            late_labels=late[3, order],
            names=list(self._labels),
            reserved=reserved,
            closed_edges=np.concatenate(self._closed_edges),
            native_nodes=native[0].astype(np.int64),
            native_sizes=native[1].astype(np.int64),
        )


def _array(nodes: Nodes) -> Array:
    return nodes if isinstance(nodes, np.ndarray) else np.fromiter(nodes, np.int64)
