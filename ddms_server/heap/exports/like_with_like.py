"""Comparing dumps of which only some are redacted.

Holders are matched by their names, and redaction takes some out. So the raw dumps are compared by
redacted copies; otherwise all that a renamed thread or key holds would seem to be new.
"""

from collections.abc import Iterable
from contextlib import ExitStack

from ddms_server.heap.answers.diff import compare
from ddms_server.heap.exports.redacted_copies import redacted_copy
from ddms_server.heap.holders.code_files import code_roots
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.results import Diff
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.questions import MOST_COMPARED


def diff(
    before: File,
    after: File,
    *later: File,
    mapping: File | None = None,
    metadata: File | None = None,
    repeats: int | None = None,
    code: File | Iterable[File] = (),
    probes: bool = False,
) -> Diff:
    """Return what grew from the first dump to the last, by holder and by class, largest first.

    With `later` dumps too, the `verdict` can tell a leak from warm-up and from a cache that fills.
    If the same work was done so many `repeats` between each two, one object for each is growth.
    `code` says where the program's code is, if it is not where the dumps say. `probes` is for
    `ddms leaks`: each growing holder then says how it can be watched.
    """
    if repeats is not None and repeats < 1:
        raise InvalidRequest("`repeats` must be 1 or more")
    if len(later) + 2 > MOST_COMPARED:
        raise InvalidRequest(f"at most {MOST_COMPARED} dumps can be compared; leave some out")
    dumps = [IndexedDump(file, mapping, metadata) for file in (before, after, *later)]
    redacted_runtimes = {dump.histogram.runtime for dump in dumps if dump.histogram.redacted}
    raw = [
        number
        for number, dump in enumerate(dumps)
        if not dump.histogram.redacted and dump.histogram.runtime in redacted_runtimes
        if dump.histogram.dumps_in_file == 1  # a copy would hide that the file has others
    ]
    with ExitStack() as copies:
        for number in raw:
            copy = copies.enter_context(redacted_copy(dumps[number], metadata))
            dumps[number] = IndexedDump(copy, mapping)
        return compare(dumps, repeats, code_roots(code), probes=probes)
