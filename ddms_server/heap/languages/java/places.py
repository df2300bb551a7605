"""Where a JVM program's own classes and frames are. For no others is any class file read."""

from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.places import Places
from ddms_server.heap.languages.java import origins
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import StackFrame
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.lines import Place

if TYPE_CHECKING:
    from ddms_server.heap.languages.java.lines.declarations import Declarations


class JavaPlaces(Places):
    def __init__(self, owners: Owners, files: CodeFiles) -> None:
        assert isinstance(owners.objects, JavaObjects)
        self._objects, self._files = owners.objects, files

    def of_class(self, node: int) -> Place | None:
        objects = self._objects
        return self._of_kind(objects.class_at(node)) if objects.is_class(node) else None

    def of_instance(self, node: int) -> Place | None:
        objects = self._objects
        return None if objects.is_class(node) else self._of_kind(int(objects.graph.kinds[node]))

    def of_frame(self, frame: StackFrame) -> Place | None:
        file, class_name = frame.file or "", frame.function.rpartition(".")[0]
        if not (frame.line and PurePath(file).suffix and self._is_wanted(class_name)):
            return None
        place = self._declarations.of_frame(Place(file, frame.line, frame.function))
        return place if PurePath(place.file).suffix == PurePath(file).suffix else None

    def _of_kind(self, kind: int) -> Place | None:
        name = self._objects.classes.names[kind]
        return self._declarations.of_class(name) if self._is_wanted(name) else None

    def _is_wanted(self, class_name: str) -> bool:
        has_class_files = self._objects.runtime != "android" and not class_name.endswith("[]")
        return has_class_files and origins.of_java_class(class_name) == Origin.OWN

    @cached_property
    def _declarations(self) -> "Declarations":
        from ddms_server.heap.languages.java.lines.declarations import Declarations

        return Declarations(self._objects, self._files)
