"""Answers from a dump file, with no daemon. It loads NumPy, and LLVM for a pass over a heap."""

from ddms_server.heap.answers.histogram import histogram
from ddms_server.heap.exports import export
from ddms_server.heap.exports.like_with_like import diff
from ddms_server.heap.heap import Heap
from ddms_server.heap.results import Analysis, Diff, Histogram
from ddms_server.model.errors import BadDump

__all__ = ["Analysis", "BadDump", "Diff", "Heap", "Histogram", "diff", "export", "histogram"]
