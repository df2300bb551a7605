"""Answers from a dump file, with no daemon. Importing this package loads NumPy and numba."""

from ddms_server.heap.answers.diff import diff
from ddms_server.heap.answers.histogram import histogram
from ddms_server.heap.exports.files import export
from ddms_server.heap.heap import Heap
from ddms_server.heap.results import Analysis, Diff, Histogram
from ddms_server.model.errors import BadDump

__all__ = ["Analysis", "BadDump", "Diff", "Heap", "Histogram", "diff", "export", "histogram"]
