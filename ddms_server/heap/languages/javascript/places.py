"""Where a JavaScript program's functions are. A class is a function, at its constructor."""

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.places import Places
from ddms_server.heap.languages.javascript.lines.sources import path_in
from ddms_server.heap.languages.javascript.source_maps.objects import MappedObjects
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Place


class JavaScriptPlaces(Places):
    def __init__(self, owners: Owners, files: CodeFiles) -> None:
        assert isinstance(owners.objects, MappedObjects)
        self._objects, self._words = owners.objects, owners.words

    def of_code(self, node: int) -> Place | None:
        return self._place_of(node) if self._words.is_function(node) else None

    def of_instance(self, node: int) -> Place | None:
        is_meant = not self._words.is_function(node) and self._words.origin(node) != Origin.PLATFORM
        return self._place_of(node) if is_meant else None

    def _place_of(self, node: int) -> Place | None:
        objects = self._objects
        frame, where = objects.place_of(node), objects.scripts.location_of(node)
        if not (frame and frame.file and frame.line and where):
            return None
        if frame.built_as:
            file = frame.file
        elif script := objects.sources.text_of(where.script_id):
            file = script.file
        elif objects.sources.is_stale(where.script_id):
            return None
        else:
            file = path_in(frame.file)
        return Place(file, frame.line, frame.function, column=frame.column)
