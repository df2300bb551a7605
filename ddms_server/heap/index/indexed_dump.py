"""A dump's file, the options that it is read with, and what is kept of it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64

from ddms_server.heap import class_rows
from ddms_server.heap.arrays import Array
from ddms_server.heap.formats.inputs import Inputs
from ddms_server.heap.formats.mapped import map_file, release_class_records
from ddms_server.heap.formats.process_facts import facts_in
from ddms_server.heap.formats.source_maps import are_source_maps
from ddms_server.heap.index import location
from ddms_server.heap.index.part_file import as_if_read
from ddms_server.heap.index.parts import Parts
from ddms_server.heap.index.workspace import Workspace
from ddms_server.heap.results import ClassRow, Histogram
from ddms_server.model.errors import InvalidRequest
from ddms_server.model.process_facts import ProcessFacts
from protocol.formats import HEAD_SIZE, identify

if TYPE_CHECKING:
    from ddms_server.heap.index.format_table import OpenDump

File = str | os.PathLike[str]
Progress = Callable[[str], object]


class IndexedDump:
    """Nothing is read until it is needed. Its properties raise `BadDump`.

    But for `histogram` and `facts`, use it only while its `inputs` are `reading`.
    """

    def __init__(
        self,
        file: File,
        mapping: File | None = None,
        metadata: File | None = None,
        which: int = 1,
        progress: Progress = lambda stage: None,
    ) -> None:
        self.path, self.progress = Path(file), progress
        self.source_maps: Path | None = None  # which nothing in the index depends on
        if mapping and are_source_maps(Path(mapping)):
            self.source_maps = Path(mapping).absolute()
            mapping = None
        self._options = mapping, metadata, which
        self.inputs = Inputs(self.path)
        others = [location.fingerprint(Path(each)) if each else "" for each in (mapping, metadata)]
        self._prefix = xxh3_64(repr([*others, which]).encode()).hexdigest()
        place = None if None in others else location.index_location(self.path)
        self._parts = Parts(
            place, self.inputs, lambda: progress("waiting for another build of the index")
        )
        self.building = self._parts.building
        self._is_packed: bool | None = None

    def kept(self, name: str, build: Callable[[], object]) -> Any:
        """A part of the index, as `part_file.read_part` gives it. It is built if need be."""
        if (found := self.load(name)) is not None:
            return found
        with self.building():
            found = self.load(name)  # perhaps made while we waited
            return self.keep(name, build()) if found is None else found

    def load(self, name: str) -> Any:
        """None if the part is missing or damaged."""
        return self._parts.load(f"{name}-{self._prefix}")

    def keep(self, name: str, value: object) -> Any:
        """Returns it as `load` would, even if there is no room. Call it while `building`."""
        self.inputs.check()
        saved = self._parts.save(f"{name}-{self._prefix}", value)
        return as_if_read(value) if saved is None else saved

    @cached_property
    def histogram(self) -> Histogram:
        histogram = class_rows.from_part(Histogram, ClassRow, self._summary["histogram"])
        histogram.redacted = histogram.redacted or location.is_stored_as_redacted(self.path)
        return histogram

    @cached_property
    def facts(self) -> ProcessFacts | None:
        """What the dump says of its process. A packed one is not unpacked again for that."""
        return self._summary["facts"] and ProcessFacts.from_json(self._summary["facts"])

    @cached_property
    def _summary(self) -> Any:
        def counted() -> dict[str, Any]:
            histogram, facts = self.records.histogram(), facts_in(self.data)
            if facts and (account := facts.leanest_account):
                histogram.account = account
                histogram.process_bytes = histogram.process_bytes or account.process_bytes
            return {
                "histogram": class_rows.to_part(histogram),
                "facts": facts and facts.to_json(),
                "is_packed": self._is_packed,
                "takes_source_maps": identify(self.data[:HEAD_SIZE].tobytes()) == "heapsnapshot",
            }

        with self.inputs.reading():
            summary = self.kept("summary", counted)
        self._is_packed = summary["is_packed"]
        if self.source_maps and not summary["takes_source_maps"]:
            raise InvalidRequest(
                f"{self.source_maps} is a source map or a folder, which suits only a JavaScript "
                "heap snapshot; for HPROF, give the mapping.txt of R8 or ProGuard"
            )
        return summary

    @cached_property
    def data(self) -> Array:
        """The dump's bytes. Those of a packed file are unpacked anew in each process."""
        if self._is_packed is False:  # which spares loading the decompressors
            return self.inputs.add_dump(map_file(self.path))
        from ddms_server.heap.index.format_table import dump_bytes

        self._is_packed = False
        return self.inputs.add_dump(dump_bytes(self.path, self._parts.folder, self._note_unpacking))

    @cached_property
    def records(self) -> OpenDump:
        """The dump after a pass over all of it. This loads LLVM."""
        from ddms_server.heap.index.format_table import read_dump

        data = self.data
        self.progress("counting objects")
        return read_dump(self.path, data, *self._options)

    def drop_records(self) -> None:
        """Give up the memory that the passes over the dump have needed."""
        from ddms_server.system import memory

        vars(self).pop("records", None)
        memory.give_back_freed()
        release_class_records(self.data, self.histogram.counts["classes"])

    def workspace(self) -> Workspace:
        return Workspace.for_dump(len(self.data), self._parts.folder)

    def _note_unpacking(self) -> None:
        self._is_packed = True
        self.progress("unpacking")
