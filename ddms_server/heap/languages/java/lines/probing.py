"""Describing a holder to its running JVM: the instructions that change it, and what piles up."""

import zlib

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.holders.leads import Lead
from ddms_server.heap.index.routes import Routes
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.lines.code.program import Program
from ddms_server.heap.languages.java.lines.uses import Use
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Line
from ddms_server.model.probes import ArrayLengths, Bytecode, JvmProbe
from protocol.java_code.classes import Method

MOST_NODES = 1 << 20  # that are looked at; a class that matters is among so many
MOST_CLASSES = 50  # the rest are too small a part of the holder to be sampled
LEAST_SHARE = 0.002  # of the holder's bytes; what is less is its own fixed parts
TELLING_SHARE = 0.2  # of its arrays' bytes: with so much in one length, that length is no chance
LEAST_TELLING_SIZE = 128  # bytes; every program makes short texts of each length


def probe_of(objects: JavaObjects, program: Program, lead: Lead, uses: list[Use]) -> JvmProbe:
    """Return a probe of these uses, with the classes that grow more in the holder than outside."""
    graph, routes = objects.graph, objects.index.routes
    nodes = _some_nodes(len(routes.of_node))
    nodes = nodes[routes.holders[nodes] >= 0]
    on_routes = routes.routes_of(nodes)
    is_inside = routes.is_at_or_below(lead.named)[on_routes]
    sizes = graph.sizes[nodes].astype(np.float64)
    gains = sizes * _new_shares(routes, lead)[on_routes]

    def by_kind(amounts: Array) -> Array:
        return np.bincount(graph.kinds[nodes], amounts, minlength=len(graph.kind_names))

    held = by_kind(sizes * is_inside)
    is_telling = by_kind(gains * is_inside) >= by_kind(gains * ~is_inside)
    is_telling &= held > LEAST_SHARE * held.sum()
    kinds = [kind for kind in np.argsort(-held).tolist() if is_telling[kind]][:MOST_CLASSES]
    names = {kind: graph.kind_names[kind] for kind in kinds}
    inside = nodes[is_inside]
    return JvmProbe(
        bytecodes=_bytecodes_of(uses),
        is_plain=_is_plain(uses, program),
        classes=list(names.values()),
        rare_classes=[name for name in names.values() if not _is_platforms(name)],
        arrays=[
            _lengths_of(objects, inside[graph.kinds[inside] == kind])
            for kind, name in names.items()
            if name.endswith("[]")
        ],
    )


def _bytecodes_of(uses: list[Use]) -> list[Bytecode]:
    """Return the instructions of the uses that add or remove."""
    found: dict[tuple[Method, int], Bytecode] = {}
    for use in uses:
        if use.kind in ("adds", "removes"):
            found.setdefault((use.site.method, use.site.step.offset), _bytecode(use))
    return list(found.values())


def _is_plain(uses: list[Use], program: Program) -> bool:
    """Return whether exactly one line adds, surely does so, and is the program's own."""
    adding = [use for use in uses if use.kind == "adds"]
    lines = {(use.site.class_name, use.site.line) for use in adding}
    are_sure = all(use.is_sure and program.is_own(use.site.class_name) for use in adding)
    return len(lines) == 1 and are_sure


def _bytecode(use: Use) -> Bytecode:
    site = use.site
    function = f"{site.class_name}.{site.method.name}"
    file = site.method.file.source_file or ""
    return Bytecode(
        line=Line(file, site.line or 0, function, kind=use.kind, through=use.through),
        offset=site.step.offset,
        checksum=zlib.crc32(site.method.body.code),
    )


def _is_platforms(class_name: str) -> bool:
    return origins.of_java_class(class_name) == Origin.PLATFORM


def _some_nodes(count: int) -> Array:
    """Return all nodes, or else a random few, since a stride could fall in step with the heap."""
    if count <= MOST_NODES:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).integers(count, size=MOST_NODES))


def _new_shares(routes: Routes, lead: Lead) -> Array:
    """Return for each route the fraction of its members that are new."""
    if lead.new_members is None:
        return np.zeros(len(routes.parents))
    return np.asarray(np.clip(lead.new_members / np.maximum(routes.counts, 1), 0, 1))


def _lengths_of(objects: JavaObjects, arrays: Array) -> ArrayLengths:
    """Return the lengths of some arrays of one class. A power of two is any buffer's length."""
    sizes, firsts, counts = np.unique(
        objects.graph.sizes[arrays], return_index=True, return_counts=True
    )

    def length_at(place: int) -> int:
        return len(objects.elements(int(arrays[firsts[place]])))

    totals = sizes.astype(np.int64) * counts
    is_common = (counts > 1) & (totals >= TELLING_SHARE * totals.sum())
    common = map(length_at, np.flatnonzero(is_common & (sizes >= LEAST_TELLING_SIZE)).tolist())
    return ArrayLengths(
        objects.class_name(int(arrays[0])),
        least=length_at(0),
        most=length_at(-1),
        telling=[length for length in common if length.bit_count() > 1],
    )
