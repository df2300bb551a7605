"""The lines of a JavaScript program that bear on a holder."""

from functools import cached_property

from ddms_server.heap.holders.leads import CodeReader, Lead, Located
from ddms_server.heap.holders.shown_lines import MOST_LINES
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.lines import spots
from ddms_server.heap.languages.javascript.lines.probing import probe_of
from ddms_server.heap.languages.javascript.lines.program import Program
from ddms_server.heap.languages.javascript.lines.reflection import why_noticeable
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.lines.search import sites_of
from ddms_server.heap.languages.javascript.lines.spots import Site, Spot
from ddms_server.heap.languages.javascript.scripts import LONG_LINE
from ddms_server.heap.languages.javascript.source_maps.objects import MappedObjects
from ddms_server.model.lines import Line, Place
from ddms_server.model.probes import NodeProbe

TEXT_BEFORE, TEXT_AFTER = 24, 56  # characters of a long line that are quoted round a column
MOST_SITES = 2 * MOST_LINES  # are turned into lines, since several may share one
MOST_USES = 3  # lines that are only known to use the holder; more would hide those that remove


class ScriptReader(CodeReader):
    def __init__(self, objects: MappedObjects) -> None:
        self._objects, self._program = objects, Program(objects)

    def lines(self, lead: Lead) -> list[Line]:
        if not len(self._objects.tables.locations):
            return []
        by_address = dict[str, Line]()
        for line in map(self._line_of, sites_of(lead, self._program)[:MOST_SITES]):
            same = by_address.get(line.address)
            if not same or (line.kind == "adds" and same.kind in ("uses", "allocates")):
                by_address[line.address] = line
        surplus = [each for each in by_address.values() if each.kind == "uses"][MOST_USES:]
        return [each for each in by_address.values() if each not in surplus]

    def probe_of(self, lead: Lead, lines: list[Line]) -> NodeProbe | None:
        return probe_of(self._objects, lead, lines, noticeable=self._noticeable)

    def locate(self, seen: Place) -> Located | None:
        if written := self._objects.locate(seen):
            return written
        if (script_id := self._objects.id_of_script(seen.file)) is None:
            return None
        sources = self._objects.sources
        script = sources.text_of(script_id)
        if sources.is_stale(script_id):
            # The watcher leaves out the column once a loader's map has told it the written line.
            script = sources.written_text_of(script_id) if seen.column is None else None
            if not script:
                return Located(seen, self._program.origin_of(script_id), is_stale=True)
        offset = script.offset_of(seen.line - 1, (seen.column or 1) - 1) if script else None
        return _as_built(script, offset, seen.function) if script and offset is not None else None

    @cached_property
    def _noticeable(self) -> str:
        return why_noticeable(self._objects)

    def _line_of(self, site: Site) -> Line:
        located = self._located(site.spot)
        return located.place.as_line(
            site.kind,
            through=self._through(site),
            callers=[self._located(each).place for each in site.callers],
            text=located.text,
        )

    def _through(self, site: Site) -> str | None:
        """Return the name of the function through which a site acts, as it was written."""
        spot = site.spot
        mapped = self._objects.maps.of(spot.script_id) if site.through == spot.text else None
        return (mapped and mapped.name_at(spot.start)) or site.through

    def _located(self, spot: Spot) -> Located:
        """Return where a spot was written if a source map tells that, or else where it is."""
        script, function = spot.syntax.script, spots.function_name_at(spot)
        line, column = script.place_of(spot.start)
        exact = Place(self._program.name_of(spot.script_id), line + 1, function, column=column + 1)
        return self._objects.locate(exact) or _as_built(script, spot.start, function)


def _as_built(script: ScriptText, offset: int, function: str) -> Located:
    """Return the place of an offset, with its line's text; of a long line, the text round it."""
    line, column = script.place_of(offset)
    start, end = script.span_of_line(line)
    is_long = end - start > LONG_LINE
    if is_long:
        start, end = max(start, offset - TEXT_BEFORE), min(end, offset + TEXT_AFTER)
    place = Place(script.file, line + 1, function, column=column + 1 if is_long else None)
    return Located(place, origins.of_script(script.file), script.part(start, end).strip())
