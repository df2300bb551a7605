"""Reading a Python program's source for the lines of a holder."""

from dataclasses import replace

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import CodeReader, Lead, Located
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.languages.python import origins
from ddms_server.heap.languages.python.lines.callers import Callers
from ddms_server.heap.languages.python.lines.candidates import Candidate, in_order
from ddms_server.heap.languages.python.lines.code_objects import CodeObjects
from ddms_server.heap.languages.python.lines.makers import making_lines
from ddms_server.heap.languages.python.lines.namespaces import Namespaces
from ddms_server.heap.languages.python.lines.probing import probe_of
from ddms_server.heap.languages.python.lines.registrations import registering_lines
from ddms_server.heap.languages.python.lines.search import Search
from ddms_server.heap.languages.python.lines.sources import Sources
from ddms_server.heap.languages.python.lines.trail import Trail
from ddms_server.heap.languages.python.lines.uses import Uses
from ddms_server.heap.languages.python.objects import PythonObjects
from ddms_server.model.lines import Line, Place
from ddms_server.model.probes import PythonProbe

MOST_SIDE_WAYS = 2  # are followed too
OF_A_SIDE_WAY = 0.8  # of its score is left to a line that adds there


class PythonCodeReader(CodeReader):
    """Finds the lines that use a holder or register with Python, and then their callers."""

    def __init__(self, owners: Owners, files: CodeFiles) -> None:
        assert isinstance(owners.objects, PythonObjects)
        self._objects, self._words, self._files = owners.objects, owners.words, files
        self._codes = CodeObjects(self._objects)
        self._spaces = Namespaces(self._objects, self._codes)
        self._sources = Sources(self._codes, files, is_partial=self._objects.is_partial)

    def lines(self, lead: Lead) -> list[Line]:
        if self._objects.is_redacted:
            if self._files.roots:
                self._files.note("A redacted Python dump cannot prove its source, so has no lines.")
            return []
        self._sources.begin_finding()
        search = self._search(lead, lead.way)
        uses = Uses(search)
        found = uses.find()
        found += registering_lines(search, is_last_resort=not _adding(found))
        # An accessor may add an empty collection, but most of its callers only read.
        filling = [each for each in _adding(found) if each.statement.scope not in uses.accessors]
        found += Callers(search, self._codes).climb(filling or _adding(found))
        found += making_lines(search)
        piled = {step.route for step in search.trail.piled}
        to_other_piles = [way for way in lead.side_ways if piled.isdisjoint(way)]
        for way in to_other_piles[:MOST_SIDE_WAYS]:
            for each in _adding(Uses(self._search(lead, way)).find()):
                each.score *= OF_A_SIDE_WAY
                found.append(each)
        return [each.as_line() for each in in_order(filter(self._is_proven, found))]

    def probe_of(self, lead: Lead, lines: list[Line]) -> PythonProbe | None:
        as_it_runs = [replace(line, file=self._sources.file_at(line.file)) for line in lines]
        return probe_of(lead, as_it_runs)

    def locate(self, seen: Place) -> Located | None:
        # The asker names the file, and must not get the text of any other than the program's.
        if self._objects.is_redacted or not self._spaces.has_loaded(seen.file):
            return None
        if self._sources.is_stale(seen.file):
            return Located(seen, origins.of_python_file(seen.file), is_stale=True)
        source = self._sources.open(seen.file)
        if not source or not self._sources.is_proven(source, seen.line):
            return None
        place = Place(source.path, seen.line, source.scope_at(seen.line).qualified_name)
        return Located(place, source.origin, source.text_of(seen.line), package=source.package)

    def _search(self, lead: Lead, way: list[int]) -> Search:
        return Search(Trail(lead, way, self._spaces), self._spaces, self._sources, self._words)

    def _is_proven(self, candidate: Candidate) -> bool:
        lines = [candidate, *candidate.callers]
        return all(self._sources.is_proven(c.statement.scope.source, c.line) for c in lines)


def _adding(candidates: list[Candidate]) -> list[Candidate]:
    return [each for each in candidates if each.kind == "adds"]
