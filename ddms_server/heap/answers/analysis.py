"""The report that `analyze` prints."""

from dataclasses import replace

from ddms_server.heap.answers import waste
from ddms_server.heap.answers.holdings import Holdings
from ddms_server.heap.answers.leaks import leaks
from ddms_server.heap.answers.suspects import suspects
from ddms_server.heap.arrays import largest_first
from ddms_server.heap.objects.base import Objects
from ddms_server.heap.results import Analysis, RetainedRow

MOST_BIGGEST = 20


def analysis(objects: Objects) -> Analysis:
    index, holdings = objects.index, Holdings(objects)
    retained = dict(zip(index.graph.kind_names, index.totals.retained.tolist(), strict=True))
    rows = [
        RetainedRow(**vars(row), retained_bytes=retained[row.name])
        for row in index.dump.histogram.classes
    ]
    rows.sort(key=lambda row: -row.retained_bytes)
    top_level = index.tree.children(0)
    biggest = top_level[largest_first(index.tree.retained[top_level], MOST_BIGGEST)]
    return Analysis(
        **vars(replace(index.dump.histogram, classes=rows)),
        reachable_bytes=int(index.tree.retained[0]),
        native_bytes=holdings.native_bytes(0),
        biggest=[holdings.sized(place) for place in biggest],
        suspects=suspects(holdings),
        leaks=leaks(holdings),
        duplicates=waste.duplicates(objects),
        bitmaps=waste.bitmaps(holdings),
    )
