"""Finding the source of a place that a running JVM has reported."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ddms_server.heap.holders.leads import Located
from ddms_server.heap.languages.java import clojure, origins
from ddms_server.heap.languages.java.class_names import simple_member
from ddms_server.heap.languages.java.lines.climbing import is_hidden
from ddms_server.heap.languages.java.lines.clojure_vars import definition_of
from ddms_server.heap.languages.java.lines.code.program import Program
from ddms_server.heap.languages.java.lines.code.sources import Sources, Written, line_numbers
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Place
from protocol.java_code.classes import Method

_GROOVY_OBJECTS = {"groovy.lang.Script", "groovy.lang.Closure"}


class Locator:
    """Finds the source of a place whose function is named in full, as `com.acme.Shop.add`."""

    def __init__(self, objects: JavaObjects, program: Program, sources: Sources) -> None:
        self._objects, self._program, self._sources = objects, program, sources

    def locate(self, seen: Place) -> Located:
        if not seen.line:  # it is never listed, but a caller's line may go through it
            place = replace(seen, function=simple_member(seen.function))
            return Located(place, Origin.PLATFORM, is_stale=True)
        class_name, _, name = seen.function.rpartition(".")
        origin = origins.of_java_class(class_name)
        if origin != Origin.PLATFORM:
            if method := self._method_with(class_name, name, seen.line):
                return self._in_class_file(method, seen.line)
            if function := clojure.name_of_function(self._objects, class_name):
                return self._in_clojure(function, seen.line, origin)
        file = str(Path(seen.file).with_suffix(self._suffix_of(class_name)).as_posix())
        function = simple_member(seen.function)
        is_unverified = origin != Origin.PLATFORM or None
        return Located(Place(file, seen.line, function, is_unverified=is_unverified), origin)

    def _method_with(self, class_name: str, name: str, line: int) -> Method | None:
        file = self._program.class_path.class_file(class_name)
        for method in file.methods if file and file.source_file else ():
            if method.name == name and line in line_numbers(method):
                return method
        return None

    def _in_class_file(self, method: Method, line: int) -> Located:
        """Return a line of a class file. A compiler's own method counts as the platform's."""
        sites = (site for site in self._program.sites_in(method) if site.line == line)
        written: Written | None = next(filter(None, map(self._sources.written, sites)), None)
        written = written or self._sources.at(method, line)
        origin = Origin.OWN if self._program.is_own(method.file.name) else Origin.LIBRARY
        return Located(
            written.place, Origin.PLATFORM if is_hidden(method) else origin, written.text
        )

    def _in_clojure(self, function: str, line: int, origin: Origin) -> Located:
        """Return a line in the file that defines the function, or else its namespace."""
        namespace, _, inner = function.partition("/")
        in_namespace = self._vars.get(namespace, {})
        own = in_namespace.get(inner.partition("/")[0])
        candidates = [own] if own is not None else in_namespace.values()
        definitions = (definition_of(self._objects, var, self._sources) for var in candidates)
        if not (definition := next(filter(None, definitions), None)):
            file = namespace.replace(".", "/").replace("-", "_") + ".clj"
            return Located(Place(file, line, function), origin)
        text = self._sources.text(Path(definition.file), line) if definition.text else None
        return Located(Place(definition.file, line, function), origin, text)

    @cached_property
    def _vars(self) -> dict[str, dict[str, Ref]]:
        """Clojure's vars, by namespace and then by name."""
        found: dict[str, dict[str, Ref]] = {}
        for var in self._objects.instances_of("clojure.lang.Var"):
            if name := clojure.name_of_var(self._objects, var):
                namespace, _, symbol = name.partition("/")
                found.setdefault(namespace, {})[symbol] = var
        return found

    def _suffix_of(self, class_name: str) -> str:
        """Return the likeliest suffix of the source of a class that has no class file here."""
        is_groovy = _GROOVY_OBJECTS.intersection(self._program.superclasses(class_name))
        return ".groovy" if is_groovy else ".java"
