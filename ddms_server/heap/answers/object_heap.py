"""A dump of objects, asked the questions that a `CallProfile` answers too."""

from collections import Counter
from dataclasses import replace
from functools import cached_property

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.why import why
from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.places import Places
from ddms_server.heap.index.indexed_dump import IndexedDump
from ddms_server.heap.languages.opening import open_owners
from ddms_server.heap.languages.registry import language_of
from ddms_server.heap.results import Analysis, Held, Page


class ObjectHeap:
    def __init__(self, dump: IndexedDump, code: CodeFiles) -> None:
        self.owners, self._code = open_owners(dump, code), code

    @cached_property
    def places(self) -> Places:
        return language_of(self.owners.objects.runtime).places(self.owners, self._code)

    def analysis(self) -> Analysis:
        from ddms_server.heap.answers.analysis import analysis

        return analysis(self.owners, self._code)

    def with_tree(self, analysis: Analysis) -> Analysis:
        """Return the analysis with the top of the dominator tree, and each holder's size."""
        from ddms_server.heap.answers.branches import branches
        from ddms_server.heap.answers.findings.suspects import holder_sizes

        sizes, least = holder_sizes(self.owners)
        by_name = Counter[str]()
        for each in sizes:
            by_name[each.name] += each.bytes
        sized = replace(analysis, holder_sizes=sizes, holder_bytes=dict(by_name))
        return replace(sized, least_holder_bytes=least, tree=branches(self.owners))

    def why(self, what: str | int) -> list[Held]:
        found = why(self.owners, self.places, what)
        found.notes += self._code.notes
        return found

    def names_meant(self, name: str, *, subclasses: bool) -> Page[str]:
        return lookup.class_names(self.owners.objects, name, subclasses=subclasses)
