"""One dump, opened for questions."""

from collections.abc import Callable

from ddms_server.heap.answers.holders import Holders
from ddms_server.heap.answers.profile import ProfileDump
from ddms_server.heap.formats.opening import File, graph_of, open_dump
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
        progress("linking objects")
        self._answers = (
            dump if isinstance(dump, ProfileDump) else Holders(graph_of(dump), histogram, progress)
        )

    def analyze(self, *, tree: bool = False) -> Analysis:
        """`tree` adds the top of the dominator tree, or for a profile of the call tree."""
        return self._answers.analyze(tree=tree)

    def why(self, what: str | int) -> list[Held]:
        """Why an object lives, given its id; or, given a class, its instances, by their holders."""
        return self._answers.why(what)
