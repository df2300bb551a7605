"""Writing a `.heapsnapshot`. DevTools hunts for its keys in the text, so their order matters."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.v8 import tokens
from ddms_server.heap.formats.v8.model import PARTIAL_MARK, Snapshot
from ddms_server.heap.formats.v8.reader import LOCATION_FIELDS
from ddms_server.model.process_facts import ProcessFacts
from protocol import redaction, trailer

SLAB = 1 << 16
NODE_FIELDS = ["type", "name", "id", "self_size", "edge_count"]

Rows = Iterable[Sequence[Array]]  # in slabs, each a list of columns


def write_tables(
    out: IO[bytes],
    *,
    node_fields: list[str],
    node_types: Sequence[str],
    edge_types: Sequence[str],
    counts: tuple[int, int],
    nodes: Rows,
    edges: Rows,
    strings: Iterable[str],
    locations: Rows = (),
    partial: bool = False,
    is_marked: bool = False,
    facts: ProcessFacts | None = None,
) -> None:
    """Write rows as a snapshot. Its header says if it is `partial`, or `is_marked` as redacted."""
    meta = {
        "node_fields": node_fields,
        "node_types": [node_types, "string", *["number"] * (len(node_fields) - 2)],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [edge_types, "string_or_number", "node"],
        "location_fields": LOCATION_FIELDS,
    }
    header: dict[str, object] = {redaction.SNAPSHOT_KEY: redaction.VERSION} if is_marked else {}
    header |= {"meta": meta, "node_count": counts[0], "edge_count": counts[1]}
    if partial:
        header[PARTIAL_MARK] = True
    out.write(b'{"snapshot":%s' % json.dumps(header | {"trace_function_count": 0}).encode())
    lists = {
        b"nodes": _numbers(nodes),
        b"edges": _numbers(edges),
        b"locations": _numbers(locations),
        b"strings": _strings(strings),
    }
    for key, pieces in lists.items():
        out.write(b',\n"%s":[%s' % (key, next(pieces, b"")[1:]))
        out.writelines(pieces)
        out.write(b"]")
    out.write(trailer.snapshot_ending(facts.to_text()) if facts else b"}")
    out.write(b"\n")


def write_snapshot(snapshot: Snapshot, out: IO[bytes], facts: ProcessFacts | None = None) -> None:
    """Write a snapshot with its ids, its weak edges, its own sizes and its places in the source."""
    starts, count = snapshot.starts, len(snapshot.ids)
    slabs = [(first, min(first + SLAB, count)) for first in range(0, count, SLAB)]
    fields = [*NODE_FIELDS, "trace_node_id", "detachedness"]
    if snapshot.has_native_sizes:
        fields.append("native_size")

    def nodes() -> Rows:
        for first, end in slabs:
            edge_counts = np.diff(starts[first : end + 1])
            own = (snapshot.types, snapshot.names, snapshot.ids, snapshot.sizes)
            columns = [*(each[first:end] for each in own), edge_counts, edge_counts * 0]
            columns += [snapshot.detachedness[first:end], snapshot.native_sizes[first:end]]
            yield columns[: len(fields)]

    def edges() -> Rows:
        for types, labels, targets in (snapshot.edges(*slab) for slab in slabs):
            for part in (slice(at, at + SLAB) for at in range(0, len(types), SLAB)):
                yield types[part], labels[part], targets[part].astype(np.int64) * len(fields)

    def locations() -> Rows:
        nodes, scripts, lines, columns = snapshot.locations().T
        if len(nodes):
            small_ids = np.unique(scripts, return_inverse=True)[1]  # a worker's are beyond 32 bits
            yield nodes * len(fields), small_ids, lines, columns

    write_tables(
        out,
        node_fields=fields,
        node_types=snapshot.type_names,
        edge_types=snapshot.edge_type_names,
        counts=(count, int(starts[-1])),
        nodes=nodes(),
        edges=edges(),
        locations=locations(),
        strings=map(snapshot.string, range(snapshot.string_count)),
        partial=snapshot.partial,
        is_marked=snapshot.is_marked,
        facts=facts,
    )


def _numbers(slabs: Rows) -> Iterator[bytes]:
    for columns in slabs:
        yield tokens.decimals(np.stack(columns, axis=1, dtype=np.int64).ravel()).tobytes()


def _strings(strings: Iterable[str]) -> Iterator[bytes]:
    rest = iter(strings)
    while batch := list(islice(rest, SLAB)):
        yield b"," + json.dumps(batch, separators=(",\n", ":"))[1:-1].encode()
