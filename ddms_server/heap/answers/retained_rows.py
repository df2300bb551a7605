"""The histogram's rows, with what each class retains."""

from ddms_server.heap.class_rows import ClassRows, by_column
from ddms_server.heap.objects.interface import Objects
from ddms_server.heap.results import RetainedRow


def retained_rows(objects: Objects) -> ClassRows[RetainedRow]:
    """Return a row for each class, in the histogram's order."""
    rows = by_column(objects.index.dump.histogram.classes)
    kinds = objects.namesakes.firsts_of(rows.names())
    return rows.widened(RetainedRow, objects.index.totals.retained[kinds])
