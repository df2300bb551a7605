"""A snapshot as a graph: only the edges that DevTools lets retain.

The snapshot's root, and the empty groups below it, give their edges to our root.
"""

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8 import tokens
from ddms_server.heap.formats.v8.dump import SIZELESS, SnapshotDump
from ddms_server.heap.formats.v8.edges import CONTEXT, PROPERTY, SHORTCUT, WEAK, Edges
from ddms_server.heap.formats.v8.model import Snapshot, spread
from ddms_server.heap.index.graph import Graph, kind_type
from ddms_server.heap.index.routes import FIRST_NAMED_LABEL
from ddms_server.heap.index.tables import SnapshotTables
from ddms_server.heap.kernels.jit import NumberList, kernel

MOST_PROPERTIES = 48


def snapshot_graph(dump: SnapshotDump) -> tuple[Graph, SnapshotTables]:
    snapshot, (kinds, kind_names) = dump.snapshot, dump.classes
    edges = snapshot.all_edges()
    retains = _retaining(snapshot, edges)
    is_empty = (snapshot.is_of_type("synthetic") | (snapshot.ids == 0)) & (dump.sizes == 0)
    groups = is_empty.astype(np.int8) - 1
    groups[snapshot.root] = 1
    spread(snapshot.starts, edges.targets, retains, groups, 1)
    is_group = groups == 1
    starts, targets = np.empty(len(kinds) + 2, np.uint32), np.empty_like(edges.targets)
    originals = np.empty_like(targets)
    ends = NumberList()
    _link(snapshot.starts, edges.targets, retains, is_group, starts, targets, originals, ends)
    group_ends = ends.array()
    text, spans = snapshot.quoted_strings()
    field_hashes = _field_hashes(snapshot, edges, tokens.hash_spans(text, spans))

    loose = np.flatnonzero(~retains)
    loose_sources = (snapshot.starts.searchsorted(loose, side="right") - 1).astype(np.int32)
    graph = Graph(
        kind_names=kind_names,
        ids=snapshot.ids.astype(np.int64, copy=False),
        kinds=np.append(kinds, SIZELESS).astype(kind_type(len(kind_names))),
        sizes=np.append(dump.sizes, 0),
        is_shared=np.zeros(len(kinds) + 1, bool),
        starts=starts,
        targets=targets[: starts[-1]],
        field_hashes=field_hashes[originals[: starts[-1]]],
        loose_sources=loose_sources,
        loose_targets=edges.targets[loose],
    )
    run_ends, run_kinds, start = [], [], int(starts[-2])
    for group, end in zip(np.flatnonzero(is_group).tolist(), group_ends.tolist(), strict=True):
        for length, kind in snapshot.root_kinds(group, targets[start:end]):
            run_ends.append(start := start + length)
            run_kinds.append(kind)
    native_nodes = np.flatnonzero(snapshot.native_sizes)
    return graph, SnapshotTables(
        snapshot.type_names,
        snapshot.types,
        snapshot.names,
        snapshot.sizes,
        snapshot.starts,
        *edges,
        text,
        spans,
        native_nodes=native_nodes,
        native_sizes=snapshot.native_sizes[native_nodes].astype(np.int64),
        root_run_ends=np.array(run_ends, np.int64),
        root_run_kinds=run_kinds,
        locations=snapshot.locations(),
        trace_nodes=snapshot.trace_nodes,
        traces=snapshot.traces(),
    )


def _field_hashes(snapshot: Snapshot, edges: Edges, string_hashes: Array) -> Array:
    """Return a hash of each edge's field; 0 for elements, and a large plain object's keys."""
    counts, is_map = np.diff(snapshot.starts), np.zeros(len(snapshot.ids), bool)
    is_map[snapshot.named("object", "Object")] = True
    is_map &= counts > MOST_PROPERTIES
    is_field = (edges.types == CONTEXT) | ((edges.types == PROPERTY) & ~np.repeat(is_map, counts))
    hashes = (string_hashes % (FIRST_NAMED_LABEL - 1) + 1).astype(np.uint16)
    return np.asarray(hashes.take(edges.names, mode="clip") * is_field)


def _retaining(snapshot: Snapshot, edges: Edges) -> Array:
    is_strong = edges.types != WEAK
    of_root = slice(*snapshot.starts[snapshot.root : snapshot.root + 2])
    retains = is_strong & (edges.types != SHORTCUT)
    retains[snapshot.weak_map_edges()] = False
    # What the program's globals reach is theirs, whichever caches of the VM also point to it.
    is_users = np.zeros(len(snapshot.ids), np.int8)
    is_users[edges.targets[of_root][edges.types[of_root] == SHORTCUT]] = 1
    spread(snapshot.starts, edges.targets, is_strong, is_users, 1)
    retains &= np.repeat(is_users, np.diff(snapshot.starts)) >= is_users[edges.targets]
    retains[of_root] = is_strong[of_root]
    return retains  # type: ignore[no-any-return]


@kernel
def _link(
    starts: Array, targets: Array, retains: Array, is_group: Array,
    our_starts: Array, ours: Array, originals: Array, group_ends: NumberList,
) -> None:  # fmt: skip
    """Fill in our edges, and list where those of each group end among our root's.

    `originals` gets the snapshot's number for each of our edges.
    """
    count = 0
    for of_groups in (False, True):
        for node in range(len(is_group)):
            if not of_groups:
                our_starts[node] = count
            if is_group[node] == of_groups:
                for edge in range(starts[node], starts[node + 1]):
                    if retains[edge] and not is_group[targets[edge]]:
                        ours[count], originals[count], count = targets[edge], edge, count + 1
                if of_groups:
                    group_ends.append(count)
        our_starts[len(is_group) + of_groups] = count
