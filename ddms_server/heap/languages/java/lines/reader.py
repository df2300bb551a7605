"""A holder's lines, from the class files that the JVM loaded.

`targets.py` tells from the path in the heap which object grows, and which variables have it.
`tracing.py` follows those through the code to the steps that add and remove; for a holder inside
the JDK, `known_calls.py` lists them. `climbing.py` goes from a library's step up to the program's
own call, and `ranking.py` weighs each by how well it fits what `piles.py` finds in the heap.
`probing.py` describes a holder to its running JVM, and `locating.py` places what that has seen.
"""

from itertools import islice

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.leads import CodeReader, Lead, Located
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.shown_lines import MOST_LINES
from ddms_server.heap.languages.java import clojure
from ddms_server.heap.languages.java.lines.climbing import is_hidden
from ddms_server.heap.languages.java.lines.clojure_vars import changes_of, definition_of
from ddms_server.heap.languages.java.lines.code.class_path import ClassPath
from ddms_server.heap.languages.java.lines.code.program import Program
from ddms_server.heap.languages.java.lines.code.sources import Sources
from ddms_server.heap.languages.java.lines.locating import Locator
from ddms_server.heap.languages.java.lines.probing import probe_of
from ddms_server.heap.languages.java.lines.ranking import weighed_uses
from ddms_server.heap.languages.java.lines.targets import Way
from ddms_server.heap.languages.java.lines.uses import Use
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.model.lines import Line, Place
from ddms_server.model.probes import JvmProbe

MOST_WATCHED = 2 * MOST_LINES  # uses, for a compiler may have copied a line


class JavaCodeReader(CodeReader):
    def __init__(self, owners: Owners, files: CodeFiles) -> None:
        assert isinstance(owners.objects, JavaObjects)
        self._objects = owners.objects
        self._program = Program(self._objects, ClassPath(self._objects, files))
        self._sources = Sources(self._program)
        self._locator = Locator(self._objects, self._program, self._sources)

    def lines(self, lead: Lead) -> list[Line]:
        if self._objects.runtime == "android":  # its code is in dex files
            return []
        found = {line.address: line for line in self._lines_of_var(lead)}
        for use in weighed_uses(self._program, Way(lead, self._objects, self._program)):
            if len(found) < MOST_LINES and (line := self._line(use)):
                found.setdefault(line.address, line)
        return list(found.values())

    def probe_of(self, lead: Lead, lines: list[Line]) -> JvmProbe | None:
        if self._objects.runtime == "android":  # its debugger would slow the whole app
            return None
        shown = {line.address for line in lines}
        uses = weighed_uses(self._program, Way(lead, self._objects, self._program))
        placed = ((use, self._line(use)) for use in islice(uses, MOST_WATCHED))
        watched = [use for use, line in placed if line and line.address in shown]
        return probe_of(self._objects, self._program, lead, watched)

    def locate(self, seen: Place) -> Located | None:
        return self._locator.locate(seen)

    def _lines_of_var(self, lead: Lead) -> list[Line]:
        """Return the lines of the Clojure var at which the path begins, if it begins at one."""
        first = lead.links[0]
        if not first.via.startswith(f"{clojure.VAR} "):
            return []
        definition = definition_of(self._objects, Ref(first.node), self._sources)
        if not definition:
            return []
        changes = changes_of(definition, self._sources)
        adding = [line for line in changes if line.kind == "adds"]
        return [*adding, definition, *changes[len(adding) :]]

    def _line(self, use: Use) -> Line | None:
        if is_hidden(use.site.method) or not (written := self._sources.written(use.site)):
            return None
        shown = (site for site in use.callers if not is_hidden(site.method))
        callers = [each.place for each in map(self._sources.written, shown) if each]
        return written.place.as_line(
            use.kind,
            through=use.through,
            callers=[written.inlined_at, *callers] if written.inlined_at else callers,
            text=written.text,
        )
