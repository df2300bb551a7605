"""What the index keeps of each format, so that reading one object needs no pass over the file."""

from dataclasses import dataclass

from ddms_server.heap.arrays import Array
from ddms_server.heap.index.packed import Packable


@dataclass(frozen=True)
class HprofTables:
    """Nodes are in the order of their ids, and `offsets` has where each one's record begins.

    By kind there are `class_ids`, `superclasses` (a kind, or -1), `loaders` (a node, or -1) and
    `loader_ids`. Kind k's own fields are the rows from `field_starts[k]` up to the next kind's, and
    its statics likewise. Their names are indexes into `member_names`. A static's value is read in
    the dump, at its offset, and its type in the byte before.
    `root_tags` has the kind of each of the sorted `root_nodes`. `width` is the size of an id.
    """

    width: int
    offsets: Packable
    class_ids: Array
    superclasses: Array
    loaders: Array
    loader_ids: Array
    member_names: list[str]
    field_starts: Array
    field_names: Array
    field_codes: Array
    static_starts: Array
    static_names: Array
    static_offsets: Array
    root_nodes: Array
    root_tags: Array


@dataclass(frozen=True)
class SnapshotTables:
    """A `Snapshot`'s columns, with every edge, whether it retains or not.

    `string_spans` gives the parts of `string_text`, each the inside of a JSON string. The root's
    edges in the graph come in runs: run i ends at `root_run_ends[i]` and is of `root_run_kinds[i]`.
    `locations`, `trace_nodes` and `traces` are as a `Snapshot` gives them.
    """

    type_names: list[str]
    types: Array
    names: Array
    own_sizes: Array
    edge_starts: Array
    edge_types: Array
    edge_names: Array
    edge_targets: Array
    string_text: Array
    string_spans: Array
    native_nodes: Array
    native_sizes: Array
    root_run_ends: Array
    root_run_kinds: list[str]
    locations: Array
    trace_nodes: Array
    traces: Array


@dataclass(frozen=True)
class Stacks:
    """The threads of an HPROF dump, in the order of their `serials`.

    A thread has a node, or -1, and the serial of its stack trace. Traces, frames, strings and
    classes are each found by a sorted column of ids or serials. A local has its thread's number,
    in order, and its frame's depth, or -1. `other_roots` are those that belong to no thread.
    """

    serials: Array
    thread_nodes: Array
    thread_traces: Array
    trace_serials: Array
    trace_offsets: Array
    frame_ids: Array
    frame_offsets: Array
    string_ids: Array
    string_text: Array
    string_spans: Array
    class_serials: Array
    class_ids: Array
    local_threads: Array
    local_depths: Array
    local_nodes: Array
    other_roots: Array


@dataclass(frozen=True)
class ThreadShares:
    """The bytes that only each thread of `Stacks` reaches, and each local's part of those."""

    by_thread: Array
    by_local: Array
