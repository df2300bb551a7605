"""Sorting paths into routes, in one pass forwards and one backwards over the positions."""

import numpy as np

from ddms_server.heap.arrays import Array, where
from ddms_server.heap.index.building.paths import Paths, find_paths
from ddms_server.heap.index.graph import Graph
from ddms_server.heap.index.routes import (
    FIRST_NAMED_LABEL,
    ROOT_ROUTE,
    UNREACHED,
    Plan,
    Role,
    Routes,
    name_hash,
)
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import AHEAD, kernel, prefetch

FIRST_CAPACITY = 1 << 18  # routes; it grows if need be
LONGEST_CYCLE = 8  # the steps after which a path is still seen to repeat itself
DEEPEST = 100  # whatever lies further down counts as a repetition

_IDENTITY_BITS = 32
_UNIT, _MOST_UNITS = 8, 2**32 - 1
_FULL = -1
_PLAIN, _COLLECTION, _WRAPPER = int(Role.PLAIN), int(Role.COLLECTION), int(Role.WRAPPER)
_ARRAY, _PART, _BRANCH = int(Role.ARRAY), int(Role.PART), int(Role.BRANCH)
# The columns of the table of routes, and of the hash table that finds a route by its last step.
_PARENT, _STEP, _SIGNATURE, _DEPTH, _FIRST = range(5)
_COUNT, _REPEATS, _HEAP, _NATIVE, _LARGEST, _MOST = range(5, 11)
_FROM, _BY, _TO = range(3)


def find_routes(graph: Graph, plan: Plan, room: Workspace) -> Routes:
    """The plan is used up."""
    paths = find_paths(graph, plan, room)
    named = where(paths.labels, lambda labels: labels >= FIRST_NAMED_LABEL)
    named = named[paths.nodes[named].argsort()]
    table, routes = _assign_routes(graph, plan, paths, room)
    named_as = paths.labels[named] - FIRST_NAMED_LABEL
    # The arrays that have done their work are used again, since fresh memory is slow.
    route_type = np.int16 if len(table) < 2**15 else np.int32  # a narrow one is quicker to scan
    of_node: Array = plan.identities.view(route_type)[: graph.root + 1]
    weights = paths.labels.view(np.uint32)
    of_node.fill(ROOT_ROUTE)
    _weigh(
        paths.nodes, paths.holder_positions, routes, graph.sizes[:], graph.is_shared,
        weights, table, of_node,
    )  # fmt: skip
    holders = paths.labels
    holders.fill(UNREACHED)
    _note_holders(paths.nodes, paths.holder_positions, holders)
    is_reached = holders[plan.native_nodes] >= 0
    native_nodes, native_sizes = plan.native_nodes[is_reached], plan.native_sizes[is_reached]
    their_routes = of_node[native_nodes]
    np.add.at(table[:, _NATIVE], np.maximum(their_routes, ~their_routes), native_sizes)
    _add_to_parents(table)
    tiers = paths.tier_starts.searchsorted(table[:, _FIRST], "right") - 1
    return Routes(
        holders=holders,
        of_node=of_node,
        parents=table[:, _PARENT].astype(np.int32),
        steps=table[:, _STEP],
        signatures=table[:, _SIGNATURE],
        counts=table[:, _COUNT].astype(np.int32),
        repeats=table[:, _REPEATS].astype(np.int32),
        heap_bytes=table[:, _HEAP],
        native_bytes=table[:, _NATIVE],
        largest=table[:, _LARGEST].astype(np.int32),
        largest_bytes=table[:, _MOST],
        tiers=tiers.clip(0).astype(np.int8),
        named_nodes=paths.nodes[named],
        named_as=named_as,
        names=plan.names,
        native_nodes=native_nodes,
        native_sizes=native_sizes,
    )


def _assign_routes(graph: Graph, plan: Plan, paths: Paths, room: Workspace) -> tuple[Array, Array]:
    """The table of routes; and for each position its route, or for a part the complement."""
    routes = room.zeros(len(paths.nodes), in_order=True)
    roles = room.zeros(len(paths.nodes), np.uint8)
    name_labels = np.array([name_hash(name) | FIRST_NAMED_LABEL for name in plan.names], np.int64)
    capacity = min(FIRST_CAPACITY, 1 << len(routes).bit_length())
    while True:
        table = room.zeros(capacity * (_MOST + 1), np.int64).reshape(capacity, -1)
        slots = room.zeros(2 * capacity * (_TO + 1), np.int64).reshape(2 * capacity, -1)
        count = _assign(
            paths.nodes, paths.holder_positions, paths.labels, name_labels,
            graph.kinds, plan.roles, plan.identities, roles, slots, table, routes,
        )  # fmt: skip
        if count != _FULL:
            return table[:count], routes
        capacity *= 4


@kernel
def _mixed(first: int, second: int) -> int:
    mixed = (first * 0x2545F4914F6CDD1D + second) * 0x1B03738712FAD5C9
    return mixed ^ (mixed >> 29)


@kernel
def _is_part(role: int, holders_role: int) -> bool:
    if role == _ARRAY:
        return holders_role in (_WRAPPER, _BRANCH)
    return role >= _PART or role == holders_role == _WRAPPER


@kernel
def _assign(
    nodes: Array, holder_positions: Array, labels: Array, name_labels: Array,
    kinds: Array, role_of_kind: Array, identities: Array,
    roles: Array, slots: Array, table: Array, routes: Array,
) -> int:  # fmt: skip
    """Returns how many routes there are, or `_FULL`.

    A slot leads from a route, by a step, to a route; or to the complement of one that is repeated.
    """
    count, used = 1, 0
    for position in range(1, len(nodes)):
        soon = nodes[min(position + AHEAD, len(nodes) - 1)]
        prefetch(kinds, soon)
        prefetch(identities, soon)
        roles[position] = role_of_kind[kinds[nodes[position]]]
        routes[position] = identities[nodes[position]]
    for position in range(1, len(nodes)):
        up, label, role = holder_positions[position], labels[position], roles[position]
        above = max(routes[up], ~routes[up])
        if label >= FIRST_NAMED_LABEL:
            label = name_labels[label - FIRST_NAMED_LABEL]
        elif _is_part(role, roles[up]):
            routes[position] = ~above
            continue
        elif routes[up] < 0 and roles[holder_positions[up]] < _COLLECTION:
            label = labels[up]  # a field's value may lie in a part, such as a cell
        elif roles[up] >= _COLLECTION:
            label = 0
        step = label << _IDENTITY_BITS | routes[position]
        slot = _mixed(above, step) & (len(slots) - 1)
        while slots[slot, _TO] and (slots[slot, _FROM] != above or slots[slot, _BY] != step):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot, _TO]:
            used += 1
            if used == len(table):
                return _FULL
            repeated = _repeated_route(table, above, step, role == _PLAIN)
            slots[slot, _FROM], slots[slot, _BY] = above, step
            slots[slot, _TO] = ~repeated if repeated else count
            if not repeated:
                table[count, _PARENT], table[count, _STEP] = above, step
                table[count, _SIGNATURE] = _mixed(table[above, _SIGNATURE], step)
                table[count, _DEPTH] = table[above, _DEPTH] + 1
                table[count, _FIRST], count = position, count + 1
        found = slots[slot, _TO]
        routes[position] = route = max(found, ~found)
        table[route, _COUNT] += 1
        table[route, _REPEATS] += found < 0
    return count


@kernel
def _repeated_route(table: Array, above: int, step: int, is_plain: bool) -> int:
    """The route that this step only repeats, or 0.

    An object that holds another of its class is a link of a list or a tree. A collection in a
    collection is too common to mean that, so its step must come a third time.
    """
    mask = (1 << _IDENTITY_BITS) - 1
    is_link = is_plain and above and table[above, _STEP] & mask == step & mask
    if is_link or table[above, _DEPTH] == DEEPEST:
        return above
    nearest, route = 0, above
    for _ in range(LONGEST_CYCLE):
        if route and table[route, _STEP] == step:
            if is_plain or nearest:
                return nearest or route
            nearest = route
        route = table[route, _PARENT]
    return 0


@kernel
def _weigh(
    nodes: Array, holder_positions: Array, routes: Array, sizes: Array, is_shared: Array,
    weights: Array, table: Array, of_node: Array,
) -> None:  # fmt: skip
    """Give each route the bytes of its own members and parts, and its largest member.

    `weights` is room for what each position holds, in units, so that 32 bits are enough.
    """
    last = len(nodes) - 1
    for position in range(1, len(nodes)):
        soon = nodes[min(position + AHEAD, last)]
        prefetch(sizes, soon)
        prefetch(is_shared, soon)
        prefetch(of_node, soon)
        node, route = nodes[position], routes[position]
        size = 0 if is_shared[node] else sizes[node]
        weights[position] = min((size + _UNIT - 1) // _UNIT, _MOST_UNITS)
        table[max(route, ~route), _HEAP] += size
        of_node[node] = route
    for position in range(last, 0, -1):
        route, up, held = routes[position], holder_positions[position], weights[position]
        weights[up] = min(weights[up] + held, _MOST_UNITS)
        if route >= 0 and held * _UNIT >= table[route, _MOST]:
            table[route, _MOST], table[route, _LARGEST] = held * _UNIT, nodes[position]
    table[0, _LARGEST] = nodes[0]


@kernel
def _note_holders(nodes: Array, holder_positions: Array, holders: Array) -> None:
    for position in range(len(nodes)):
        prefetch(holders, nodes[min(position + 2 * AHEAD, len(nodes) - 1)])
        holders[nodes[position]] = nodes[holder_positions[position]]


@kernel
def _add_to_parents(table: Array) -> None:
    for route in range(len(table) - 1, 0, -1):
        for column in (_HEAP, _NATIVE):
            table[table[route, _PARENT], column] += table[route, column]
