"""Where a snapshot's variables are declared in their scripts. A map names them only there."""

from typing import Any, NamedTuple

from xxhash import xxh3_64

from ddms_server.heap.languages.javascript.lines.captures import Capture, capture_of
from ddms_server.heap.languages.javascript.objects import JavaScriptObjects
from ddms_server.heap.languages.javascript.source_maps.mapped_script import MappedScript
from ddms_server.heap.languages.javascript.source_maps.maps import SourceMaps

SLOW_TO_PARSE = 200_000  # characters take 40 ms; the index keeps what is found in a longer script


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
        return Scope(script_id, _offsets_of_exports(script_id, mapped))

    def _find(self, context: int) -> Scope | None:
        capture = capture_of(self._objects, context)
        if not capture or not (mapped := self._maps.of(capture.place.script_id)):
            return None

        def search() -> list[list[object]]:
            return list(map(list, _offsets_of_captured(capture, mapped).items()))

        if len(mapped.script.text) < SLOW_TO_PARSE:
            pairs: Any = search()
        else:
            name = f"scope-{context}-{xxh3_64(mapped.script.as_ascii).hexdigest()}"
            pairs = self._objects.index.dump.kept(name, lambda: {"offsets": search()})["offsets"]
        return Scope(capture.place.script_id, dict(pairs)) if pairs else None


def _offsets_of_exports(script_id: int, mapped: MappedScript) -> dict[str, int]:
    from ddms_server.heap.languages.javascript.lines import scopes, spots  # which load the parser

    module = spots.Spot(script_id, mapped.syntax, mapped.syntax.root)
    return {name: declared.start for name, declared in scopes.exported_by(module).items()}


def _offsets_of_captured(capture: Capture, mapped: MappedScript) -> dict[str, int]:
    from ddms_server.heap.languages.javascript.lines import scopes, spots

    script_id, line, column = capture.place
    offset, syntax = mapped.script.offset_of(line, column), mapped.syntax
    node = syntax.function_at(offset) if offset else None  # 0 is the script itself
    function = spots.Spot(script_id, syntax, node or syntax.root)
    declarations = scopes.captured_by(function, capture.contexts)
    return {name: declared.start for name, declared in declarations.items()}
