"""What the index keeps of each format, so that reading one object needs no pass over the file."""

from dataclasses import dataclass

from ddms_server.heap.arrays import Array


@dataclass(frozen=True)
class HprofTables:
    """Nodes are in the order of their ids, and `offsets` has where each one's record begins.

    By kind there are `class_ids`, `superclasses` (a kind, or -1) and `class_spans`. The last gives
    the part of `class_text` that has, in JSON, the class's loader, own fields and statics.
    `root_tags` has the kind of each of the sorted `root_nodes`. `width` is the size of an id.
    """

    width: int
    offsets: Array
    class_ids: Array
    superclasses: Array
    class_text: Array
    class_spans: Array
    root_nodes: Array
    root_tags: Array


@dataclass(frozen=True)
class SnapshotTables:
    """A `Snapshot`'s columns, with every edge, whether it retains or not.

    `string_spans` gives the parts of `string_text`, each the inside of a JSON string. The root's
    edges in the graph come in runs: run i ends at `root_run_ends[i]` and is of `root_run_kinds[i]`.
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
