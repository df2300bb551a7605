"""One dump, opened for questions."""

from collections.abc import Callable
from dataclasses import replace

from ddms_server.heap.answers import profile
from ddms_server.heap.answers.analysis import analysis
from ddms_server.heap.answers.branches import branches
from ddms_server.heap.answers.why import why
from ddms_server.heap.formats.opening import File, open_dump
from ddms_server.heap.formats.pprof import ProfileDump
from ddms_server.heap.index.index import Index
from ddms_server.heap.objects.runtimes import objects_in
from ddms_server.heap.results import Analysis, Held


class Heap:
    """A dump, read and with its dominators worked out. `progress` is told of each stage."""

    def __init__(
        self,
        file: File,
        *,
        mapping: File | None = None,
        metadata: File | None = None,
        which: int = 1,
        progress: Callable[[str], object] = lambda stage: None,
    ) -> None:
        progress("counting objects")
        dump = open_dump(file, mapping, metadata, which)
        histogram = dump.histogram()
        self.runtime, self.partial = histogram.runtime, histogram.partial
        self._subject = dump if isinstance(dump, ProfileDump) else objects_in(Index(dump, progress))

    def analyze(self, *, tree: bool = False) -> Analysis:
        """`tree` adds the top of the dominator tree, or for a profile of the call tree."""
        if isinstance(self._subject, ProfileDump):
            return profile.analysis(self._subject, tree=tree)
        return replace(analysis(self._subject), tree=branches(self._subject) if tree else None)

    def why(self, what: str | int) -> list[Held]:
        """Why an object lives, given its id; or, given a class, its instances, by their holders."""
        if isinstance(self._subject, ProfileDump):
            return profile.why(self._subject, what)
        return why(self._subject, what)
