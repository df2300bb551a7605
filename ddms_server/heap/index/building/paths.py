"""A path to each object: a breadth-first search that leaves a plan's late references for later."""

from typing import NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.routes import Plan, Tier
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch

# The bits of a node's state. One byte for each stays in the processor's cache far better than four.
_REACHED, _RESERVED, _HAS_LATE = 1, 2, 4
_END = -1


class Paths(NamedTuple):
    """A *position* counts the nodes in the order in which they were reached.

    By position there are the `nodes`, the position of each one's holder, and the label of the
    reference from there. From `tier_starts[t]` on, a reference of tier t or later was needed.
    `labels` is as long as if every node had been reached, so that it can be used again by node.
    """

    nodes: Array
    holder_positions: Array
    labels: Array
    tier_starts: Array


def find_paths(graph: Graph, plan: Plan, room: Workspace) -> Paths:
    total = graph.root + 1
    states, is_closed = room.zeros(total, np.uint8), room.zeros(len(graph.targets), bool)
    states[plan.reserved] = _RESERVED
    states[plan.late_sources] |= _HAS_LATE
    states[graph.root] = _REACHED | _HAS_LATE
    is_closed[plan.closed_edges] = is_closed[graph.starts[graph.root] :] = True
    nodes, holder_positions, labels = (room.zeros(total, in_order=True) for _ in range(3))
    tier_starts = np.full(len(Tier), total)
    count = _search(
        graph.starts[:], graph.targets, graph.field_hashes, is_closed, states,
        plan.late_sources, plan.late_targets, plan.late_tiers, plan.late_labels,
        np.full((len(Tier), 2), _END), np.full((len(plan.late_sources), 2), _END),
        nodes, holder_positions, labels, tier_starts,
    )  # fmt: skip
    return Paths(nodes[:count], holder_positions[:count], labels, tier_starts)


@kernel
def _search(
    starts: Array, targets: Array, field_hashes: Array, is_closed: Array, states: Array,
    late_sources: Array, late_targets: Array, late_tiers: Array, late_labels: Array,
    waiting: Array, links: Array,
    nodes: Array, holder_positions: Array, labels: Array, tier_starts: Array,
) -> int:  # fmt: skip
    """Returns how many nodes it has reached.

    A late reference whose source has been reached waits in its tier's list. `waiting` has the first
    and the last of each list, and `links` has each one's successor and the position of its source.
    """
    nodes[0], head, tail = len(states) - 1, 0, 1
    while True:
        while head < tail:
            node = nodes[head]
            if head + 2 * AHEAD < tail:
                prefetch(states, nodes[head + AHEAD])
                _prefetch_for(head, nodes, starts, targets, field_hashes, states)
            is_plain = not states[node] & _HAS_LATE  # and so has no closed edge
            for edge in range(starts[node], starts[node + 1]):
                target = targets[edge]
                is_free = not states[target] & (_REACHED | _RESERVED)
                if is_free and (is_plain or not is_closed[edge]):
                    states[target] |= _REACHED
                    nodes[tail], holder_positions[tail] = target, head
                    labels[tail], tail = field_hashes[edge], tail + 1
            if not is_plain:
                _let_wait(node, head, late_sources, late_tiers, waiting, links)
            head += 1
        tier = 0
        while tier < len(waiting) and waiting[tier, 0] == _END:
            tier += 1
        if tier == len(waiting):
            return tail
        for earlier in range(tier + 1):
            tier_starts[earlier] = min(tier_starts[earlier], tail)
        late, waiting[tier, 0] = waiting[tier, 0], _END
        while late != _END:
            target = late_targets[late]
            if not states[target] & _REACHED:
                states[target] |= _REACHED
                nodes[tail] = target
                holder_positions[tail], labels[tail] = links[late, 1], late_labels[late]
                tail += 1
            late = links[late, 0]


@kernel
def _prefetch_for(
    head: int, nodes: Array, starts: Array, targets: Array, field_hashes: Array, states: Array
) -> None:
    """Each of a node's loads needs the one before, so they are begun at three distances."""
    prefetch(starts, nodes[head + 2 * AHEAD])
    prefetch(targets, starts[nodes[head + AHEAD]])
    prefetch(field_hashes, starts[nodes[head + AHEAD]])
    soon = nodes[head + AHEAD // 2]
    for edge in range(starts[soon], min(starts[soon + 1], starts[soon] + 4)):
        prefetch(states, targets[edge])


@kernel
def _let_wait(
    node: int, position: int, sources: Array, tiers: Array, waiting: Array, links: Array
) -> None:
    """Put each of a node's late references at the end of its tier's list."""
    late, high = 0, len(sources)
    while late < high:
        middle = (late + high) >> 1
        late, high = (middle + 1, high) if sources[middle] < node else (late, middle)
    while late < len(sources) and sources[late] == node:
        tier = tiers[late]
        if waiting[tier, 0] == _END:
            waiting[tier, 0] = late
        else:
            links[waiting[tier, 1], 0] = late
        waiting[tier, 1], links[late, 1] = late, position
        late += 1
