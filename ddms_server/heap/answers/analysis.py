"""The report that `analyze` prints."""

from dataclasses import replace

from ddms_server.heap.answers import leaks, waste
from ddms_server.heap.answers.findings.lines import LineFinder
from ddms_server.heap.answers.findings.suspects import suspects
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.answers.retained_rows import retained_rows
from ddms_server.heap.arrays import largest_first
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.index.routes import ROOT_ROUTE, Tier
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.results import Analysis

MOST_BIGGEST = 20


def analysis(owners: Owners, code: CodeFiles) -> Analysis:
    index, routes, holdings = owners.objects.index, owners.routes, Holdings(owners)
    language = language_of(owners.objects.runtime)
    top_level = index.tree.children(0)
    biggest = top_level[largest_first(index.tree.retained[top_level], MOST_BIGGEST)]
    soft, finalizing = routes.bytes_in(Tier.SOFT), routes.bytes_in(Tier.FINALIZER)
    finder = LineFinder(owners, code)
    largest, leaked = suspects(owners, finder), leaks.leaks(holdings, finder)
    histogram, rows = index.dump.histogram, retained_rows(owners.objects)
    rows = rows.picked(largest_first(rows.column("retained_bytes")))
    return Analysis(
        **vars(replace(histogram, classes=rows, notes=histogram.notes + code.notes)),
        reachable_bytes=int(index.tree.retained[0]) + soft + finalizing,
        native_bytes=int(routes.native_bytes[ROOT_ROUTE]),
        biggest=list(map(holdings.sized, index.tree.nodes[biggest].tolist())),
        suspects=largest,
        leaks=leaked,
        duplicates=waste.duplicates(owners),
        bitmaps=waste.bitmaps(holdings),
        soft_bytes=soft,
        finalizer_bytes=finalizing,
        leak_rules=list(language.leak_rules(owners.objects)),
        needs_mapping=language.needs_mapping(owners.objects),
        sparse_collections=waste.sparse_collections(owners),
        shows_capacity=language.unused_capacity is not None and not owners.objects.is_partial,
    )
