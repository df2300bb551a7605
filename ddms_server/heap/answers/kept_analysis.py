"""The analysis that an index keeps, for as long as the code that gave its lines is unchanged."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64

from ddms_server.heap import class_rows
from ddms_server.heap.holders.code_files import CodeFiles, Stamps, are_current
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.results import Analysis, RetainedRow


class _Kept(NamedTuple):
    analysis: Analysis
    stamps: Stamps


class KeptAnalysis:
    """A dump's analysis with the code at these `roots`; a larger one has the `tree` too."""

    def __init__(self, dump: IndexedDump, roots: list[Path], *, tree: bool) -> None:
        self._dump, self._roots, self._has_tree = dump, roots, tree

    def found(self) -> Analysis | None:
        """Return the kept analysis if it is current, without unpacking a packed dump."""
        with self._dump.inputs.reading():
            kept = self._load(tree=self._has_tree)
        return kept.analysis if kept else None

    def found_or_made(
        self,
        analyze: Callable[[], Analysis],
        add_tree: Callable[[Analysis], Analysis],
        files: CodeFiles,
    ) -> Analysis:
        """Return the analysis, having made and kept it if need be.

        The two functions read code from `files`.
        """
        if analysis := self.found():
            return analysis
        with self._dump.building():
            if analysis := self.found():  # made while we waited
                return analysis
            if not (kept := self._load(tree=False)):
                kept = self._keep(_Kept(analyze(), files.stamps), tree=False)
            if self._has_tree:
                with_tree = add_tree(kept.analysis)
                kept = self._keep(_Kept(with_tree, kept.stamps | files.stamps), tree=True)
            return kept.analysis

    def _load(self, *, tree: bool) -> _Kept | None:
        part = self._dump.load(self._part_name(tree))
        if not part or not are_current(dict(part["stamps"])):
            return None
        return _Kept(_analysis_in(part), dict(part["stamps"]))

    def _keep(self, kept: _Kept, *, tree: bool) -> _Kept:
        stamps = list(map(list, kept.stamps.items()))
        part = {"analysis": class_rows.to_part(kept.analysis), "stamps": stamps}
        return kept._replace(analysis=_analysis_in(self._dump.keep(self._part_name(tree), part)))

    def _part_name(self, tree: bool) -> str:
        name = "analysis-with-tree" if tree else "analysis"
        given = self._roots, self._dump.source_maps
        return f"{name}-{xxh3_64(ascii(given).encode()).hexdigest()}" if any(given) else name


def _analysis_in(part: dict[str, Any]) -> Analysis:
    return class_rows.from_part(Analysis, RetainedRow, part["analysis"])
