"""The threads of an HPROF dump: where their stacks are, and what each alone keeps alive."""

import numpy as np

from ddms_server.heap.arrays import Array, joined
from ddms_server.heap.formats.hprof import outer, tags
from ddms_server.heap.formats.hprof.dump import HprofDump
from ddms_server.heap.formats.hprof.records import decode_name
from ddms_server.heap.index.graph import Graph, nodes_with_ids
from ddms_server.heap.index.routes import Routes, Tier
from ddms_server.heap.index.tables import Stacks, ThreadShares
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.kernels.jit import kernel
from protocol.hprof import RECORD_HEADER_SIZE

_SHARED = -1


def read_stacks(dump: HprofDump, graph: Graph) -> Stacks:
    records = dump.records
    data, width, roots = records.data, records.width, records.root_offsets
    root_tags, root_nodes = (
        data[roots],
        nodes_with_ids(graph.ids, records.numbers(roots + 1, width)),
    )
    is_thread, has_depth = root_tags == tags.THREAD_ROOT, np.isin(root_tags, tags.FRAME_ROOTS)
    has_thread = is_thread | has_depth | np.isin(root_tags, tags.STACK_ROOTS)
    serials, own = np.unique(records.numbers(roots[has_thread] + 1 + width, 4), return_inverse=True)
    owners, depths = np.full((2, len(roots)), -1, np.int32)
    owners[has_thread] = own
    depths[has_depth] = records.numbers(roots[has_depth] + 5 + width, 4).astype(np.int32)

    thread_nodes, thread_traces = np.full(len(serials), -1, np.int32), np.full(len(serials), -1)
    thread_nodes[owners[is_thread]] = root_nodes[is_thread]
    traces, frames, loads = (
        outer.records_with_tag(data, width, tag) + RECORD_HEADER_SIZE
        for tag in (outer.STACK_TRACE, outer.STACK_FRAME, outer.LOAD_CLASS)
    )
    thread_traces[owners[is_thread]] = records.numbers(roots[is_thread] + 5 + width, 4)
    trace_serials, first_traces = np.unique(records.numbers(traces, 4), return_index=True)

    frame_ids, firsts = np.unique(records.numbers(frames, width), return_index=True)
    # The method, its signature, and its file.
    names = [records.numbers(frames + place * width, width) for place in (1, 2, 3)]
    strings = dict(sorted(records.strings(np.unique(names).tolist()).items()))
    class_serials, first_loads = np.unique(records.numbers(loads, 4), return_index=True)
    locals_ = np.flatnonzero(has_thread & ~is_thread & (root_nodes >= 0))
    locals_ = locals_[owners[locals_].argsort(kind="stable")]
    return Stacks(
        serials,
        thread_nodes,
        thread_traces,
        trace_serials,
        traces[first_traces],
        frame_ids,
        frames[firsts],
        np.array(list(strings), np.int64),
        *joined(decode_name(text).encode() for text in strings.values()),
        class_serials=class_serials,
        class_ids=records.numbers(loads[first_loads] + 4, width),
        local_threads=owners[locals_],
        local_depths=depths[locals_],
        local_nodes=root_nodes[locals_].astype(np.int32),
        other_roots=root_nodes[~has_thread & (root_nodes >= 0)].astype(np.int32),
    )


def thread_shares(graph: Graph, stacks: Stacks, routes: Routes, room: Workspace) -> ThreadShares:
    """What only one thread's object and locals reach, and so would be freed if it ended.

    Each root claims what it reaches, and a node that two threads claim becomes shared. So a node
    changes at most twice. Within a thread the outer frames claim first, since a collection's owner
    is outside the code that works on its nodes. A thread's object is its own, whoever refers to it.
    What statics hold is known to be shared, and is not searched.
    """
    threads = np.flatnonzero(stacks.thread_nodes >= 0)
    is_thread = room.zeros(graph.root, bool)
    is_thread[stacks.thread_nodes[threads]] = True
    shared = stacks.other_roots[~is_thread[stacks.other_roots]]
    plain = np.flatnonzero(~is_thread[stacks.local_nodes])
    plain = plain[(-stacks.local_depths[plain]).argsort(kind="stable")]
    roots = np.concatenate([shared, stacks.local_nodes[plain], stacks.thread_nodes[threads]])
    owners = np.concatenate([np.full(len(shared), _SHARED), stacks.local_threads[plain], threads])
    claimed = np.zeros(len(roots), np.int64)
    _spread_claims(
        graph.starts[:], graph.targets, graph.sizes[:], is_thread, roots, owners,
        routes.of_node, routes.tiers == Tier.STATIC,
        room.zeros(graph.root), room.mostly_unused(2 * graph.root), claimed,
    )  # fmt: skip
    shares = ThreadShares(
        *(np.zeros(len(each), np.int64) for each in (stacks.serials, stacks.local_nodes))
    )
    np.add.at(shares.by_thread, owners[len(shared) :], claimed[len(shared) :])
    shares.by_local[plain] = claimed[len(shared) :][: len(plain)]
    return shares


@kernel
def _claim(claims: Array, node: int, claim: int, owners: Array) -> bool:
    """Whether that changes the node's claim: a root's index plus one, `_SHARED`, or 0 for none."""
    had = claims[node]
    is_change = not had or (had > 0 and (claim < 0 or owners[had - 1] != owners[claim - 1]))
    if is_change:
        claims[node] = _SHARED if had else claim
    return is_change


@kernel
def _spread_claims(
    starts: Array, targets: Array, sizes: Array, is_thread: Array, roots: Array, owners: Array,
    routes: Array, is_static: Array, claims: Array, queue: Array, claimed: Array,
) -> None:  # fmt: skip
    """`owners` has each root's thread, or `_SHARED`. `is_static` is by route."""
    for index in range(len(roots)):
        if is_static[max(routes[roots[index]], ~routes[roots[index]])]:
            continue
        claim = _SHARED if owners[index] == _SHARED else index + 1
        queue[0], head, tail = roots[index], 0, int(_claim(claims, roots[index], claim, owners))
        while head < tail:
            node, head = queue[head], head + 1
            for edge in range(starts[node], starts[node + 1]):
                target = targets[edge]
                is_open = not (is_thread[target] or is_static[max(routes[target], ~routes[target])])
                if is_open and _claim(claims, target, claims[node], owners):
                    queue[tail], tail = target, tail + 1
    for node in range(len(claims)):
        if claims[node] > 0:
            claimed[claims[node] - 1] += sizes[node]
