"""The maps of a snapshot's scripts. None is read until a name or a line of its script is wanted."""

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.javascript import origins
from ddms_server.heap.languages.javascript.lines.script_text import ScriptText
from ddms_server.heap.languages.javascript.lines.sources import Sources
from ddms_server.heap.languages.javascript.scripts import Scripts
from ddms_server.heap.languages.javascript.source_maps.finding import (
    MAP_WORD,
    FoundMap,
    MapFinder,
    map_url,
)
from ddms_server.heap.languages.javascript.source_maps.mapped_script import MappedScript
from ddms_server.heap.languages.javascript.source_maps.source_map import SourceMap, parsed
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.errors import InvalidRequest


class SourceMaps:
    def __init__(self, scripts: Scripts, sources: Sources, files: CodeFiles) -> None:
        self._scripts, self._sources, self._files = scripts, sources, files
        self._finder = MapFinder(files)
        self._mapped: dict[int, MappedScript | None] = {}
        self._by_text: dict[tuple[str, str], MappedScript | None] = {}  # a script may be reloaded
        self._parsed: dict[FoundMap, SourceMap] = {}

    def of(self, script_id: int) -> MappedScript | None:
        """Return a script with its map, if it has one that fits. The user is told of others."""
        if script_id not in self._mapped:
            script = self._sources.text_of(script_id) if self._may_have_one(script_id) else None
            if script and (script.file, script.text) not in self._by_text:
                self._by_text[script.file, script.text] = self._with_map(script_id, script)
            self._mapped[script_id] = self._by_text[script.file, script.text] if script else None
        return self._mapped[script_id]

    def check_given(self) -> None:
        """Add a note if no map of the user's fits. Raises `InvalidRequest` for a damaged one."""
        given = self._files.source_maps
        if given and not any(map(self.of, self._scripts.names)):
            self._files.note(
                f"No source map at {given} fits a script that is here. Give those of the build "
                "that ran, with its scripts beside them or named with --code."
            )

    def _may_have_one(self, script_id: int) -> bool:
        """Return whether to look for a script's map. A library's is wanted only if minified."""
        origin = origins.of_script(self._scripts.names.get(script_id, ""))
        is_wanted = origin == Origin.OWN or (
            origin == Origin.LIBRARY and self._scripts.is_minified(script_id)
        )
        return is_wanted and bool(
            self._files.source_maps or self._sources.mentions(script_id, MAP_WORD)
        )

    def _with_map(self, script_id: int, script: ScriptText) -> MappedScript | None:
        faults = list[str]()
        for found in self._finder.maps_of(script):
            try:
                return self._fitted(script, found)
            except ValueError as error:
                where = "its inline source map" if found.inline else found.file
                faults += [] if found.is_guess else [f"{where} is not used: {error}"]
        is_missing = not (faults or self._files.source_maps) and map_url(script.text)
        if is_missing and self._scripts.is_minified(script_id):
            faults.append("its source map is not here. Give that with --mapping")
        if faults:
            self._files.note(f"{script.file} is shown as it was built, since {faults[0]}.")
        return None

    def _fitted(self, script: ScriptText, found: FoundMap) -> MappedScript:
        """Return the script with this map. Raises `ValueError` with the reason if it cannot be."""
        mapped = MappedScript(script, self._read(found), found.file, self._files)
        if (found.is_guess and not mapped.ends_alike()) or not mapped.fit.is_good:
            raise ValueError("it is of another build. Give the right map with --mapping")
        return mapped

    def _read(self, found: FoundMap) -> SourceMap:
        key = found._replace(is_guess=False)
        if key not in self._parsed:
            try:
                self._parsed[key] = parsed(self._finder.content_of(found))
            except ValueError as error:
                if found.file != self._files.source_maps:
                    raise
                raise InvalidRequest(f"{found.file} is no source map: {error}") from None
        return self._parsed[key]
