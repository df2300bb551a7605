"""Where a snapshot's variables are declared in their scripts. A map names them only there."""

import re
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_64

from ddms_server.heap.formats.v8.edges import CONTEXT
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.languages.javascript.scripts import ScriptPlace, is_context
from ddms_server.heap.languages.javascript.source_maps.mapped_script import MappedScript
from ddms_server.heap.languages.javascript.source_maps.maps import SourceMaps

if TYPE_CHECKING:
    from ddms_server.heap.languages.javascript.lines.spots import Spot

MOST_REFERRERS, MOST_CONTEXTS = 16, 32  # are looked at, to find one function that sees a context
SLOW_TO_PARSE = 200_000  # characters take 40 ms; the index keeps what is found in a longer script

# V8's own variables, and the parameters with which Node calls a CommonJS module.
_UNDECLARED = re.compile(r"[.#<].*|this|arguments|exports|require|module|__filename|__dirname")


class Scope(NamedTuple):
    """The offset in a script at which each of some variables is declared."""

    script_id: int
    offsets: dict[str, int]


class Variables:
    def __init__(self, objects: JavaScriptObjects, maps: SourceMaps) -> None:
        self._objects, self._nodes, self._maps = objects, objects.nodes, maps
        self._scopes: dict[int, Scope | None] = {}

    def of_context(self, context: int) -> Scope | None:
        """Return the variables of a context's scope, if its script has a map."""
        key = self._nodes.inner(context, "scope_info") or context  # which many calls share
        if not self._scopes.get(key):
            self._scopes[key] = self._find(context)
        return self._scopes[key]

    def exported_by(self, script_id: int) -> Scope | None:
        """Return an ES module's variables by the names that it exports, if it has a map."""
        if not (mapped := self._maps.of(script_id)):
            return None
        from ddms_server.heap.languages.javascript.source_maps import declarations  # the parser

        return Scope(script_id, declarations.exported(_tree_of(script_id, mapped)))

    def _find(self, context: int) -> Scope | None:
        function, contexts = self._way_from_function(context)
        mapped = function and self._maps.of(function.script_id)
        if not function or not mapped:
            return None

        def search() -> list[list[object]]:
            from ddms_server.heap.languages.javascript.source_maps import declarations

            offset = mapped.script.offset_of(function.line, function.column) or 0
            script, names = (
                _tree_of(function.script_id, mapped),
                list(map(self._names_in, contexts)),
            )
            found = declarations.of_context(script, offset, names)
            return list(map(list, found.items()))

        if len(mapped.script.text) < SLOW_TO_PARSE:
            pairs: Any = search()
        else:
            name = f"scope-{context}-{xxh3_64(mapped.script.as_ascii).hexdigest()}"
            pairs = self._objects.index.dump.kept(name, lambda: {"offsets": search()})["offsets"]
        return Scope(function.script_id, dict(pairs)) if pairs else None

    def _way_from_function(self, context: int) -> tuple[ScriptPlace | None, list[int]]:
        """Return the nearest function that sees a context, and the contexts from its own to it."""
        objects, ways = self._objects, deque([[context]])
        for _ in range(MOST_CONTEXTS):
            way = ways.popleft()
            for each in objects.index.referrers.of(way[0])[:MOST_REFERRERS].tolist():
                is_function = self._nodes.type_name(each) == "closure"
                if is_function and (place := objects.scripts.location_of(each)):
                    return place, way
                if is_context(objects.class_name(each)):
                    ways.append([each, *way])
            if not ways:
                break
        return None, []

    def _names_in(self, context: int) -> set[str]:
        types, names, _ = self._nodes.edges(context)
        spelt = map(self._nodes.string, names[types == CONTEXT].tolist())
        return {name for name in spelt if not _UNDECLARED.fullmatch(name)}


def _tree_of(script_id: int, mapped: MappedScript) -> "Spot":
    from ddms_server.heap.languages.javascript.lines.spots import Spot

    return Spot(script_id, mapped.syntax, mapped.syntax.root)
