"""Finding the file of each class that a JVM has loaded, if this machine has that very file."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from ddms_server.heap.holders.code_files import CodeFiles
from ddms_server.heap.languages.java.lines.code.folders import Folders
from ddms_server.heap.languages.java.lines.code.proof import Candidate, Proof
from ddms_server.heap.languages.java.lines.code.recorded import Location, Recorded
from ddms_server.heap.languages.java.lines.code.stores import Opener, Store, entry_name
from ddms_server.heap.languages.java.objects import JavaObjects
from protocol.errors import ProtocolError
from protocol.java_code.classes import ClassFile

MOST_BYTES = 256 << 20  # of class files in memory; 50,000 ordinary classes have as many

_SOURCE_ENDING = ".java"  # of a location, if the source launcher has compiled it


class ClassPath:
    def __init__(self, objects: JavaObjects, files: CodeFiles) -> None:
        self.files, self.folders, self.recorded = files, Folders(files), Recorded(objects)
        self._objects, self.proof = objects, Proof(objects, self.recorded, files)
        self._missing: list[Location] = []
        self._data: dict[tuple[Store, str], bytes | None] = {}
        self._room = MOST_BYTES
        self._proven: dict[str, tuple[ClassFile, Store | None] | None] = {}

    @cached_property
    def names(self) -> list[str]:
        """The loaded classes of which there is a file here, be it the right one or not."""
        return sorted({*self._candidates, *self.recorded.classes_in_memory})

    def is_among_classes(self, name: str) -> bool:
        """Return whether a class comes from a build's own output, and not from a library's jar."""
        store = self.store_of(name)
        return not store or store.is_classes

    def store_of(self, name: str) -> Store | None:
        """Return the likeliest store of a class; None if it is in the heap, or nowhere."""
        candidates = self._candidates.get(name)
        return candidates[0].store if candidates else None

    def unproven_bytes(self, name: str) -> bytes:
        """Return the likeliest file of a class, to search it for names."""
        if array := self.recorded.classes_in_memory.get(name):
            return self._objects.elements(array).tobytes()
        candidates = self._candidates.get(name, [])
        return next(filter(None, (self._read(each.store, name) for each in candidates)), b"")

    def class_file(self, name: str) -> ClassFile | None:
        """Return a class as it was loaded. If only other versions are here, note that."""
        if name not in self._proven:
            self._proven[name] = self._prove(name)
        return found[0] if (found := self._proven[name]) else None

    def home_of(self, name: str) -> Path | None:
        """Return the folder or the archive of a class whose `class_file` has been read."""
        found = self._proven.get(name)
        return found[1].path if found and found[1] else None

    def launched_sources(self) -> list[Path]:
        """Return the files that `java Main.java` may have been given."""
        paths = (each.path for each in self.recorded.locations)
        sources = (path for path in paths if path.endswith(_SOURCE_ENDING))
        return [found.path for source in sources for found in self.files.find(source)]

    def note_if_missing(self, name: str) -> None:
        """Tell the user how to name a class's file, if that lay at a place that is not here."""
        if name in self._candidates or name in self.recorded.classes_in_memory:
            return
        loaders = self.recorded.loaders_of(name)
        if missing := [each for each in self._missing if self.recorded.locations[each] & loaders]:
            others = " and elsewhere" if len({each.path for each in missing}) > 1 else ""
            self.files.note(
                f"The code was at {missing[0].path}{others}, which is not here. "
                "For lines, name its jars or classes with --code."
            )

    def _prove(self, name: str) -> tuple[ClassFile, Store | None] | None:
        doubts = []
        if name in self.recorded.classes_in_memory:
            try:
                return ClassFile(self.unproven_bytes(name)), None
            except ProtocolError:
                return None
        for candidate in self._candidates.get(name, []):
            data = self._read(candidate.store, name) or b""
            try:
                file = ClassFile(data)
                if file.name != name:
                    raise ProtocolError("it is another class")
                if not (doubt := self.proof.doubt(candidate, file, data)):
                    return file, candidate.store
            except ProtocolError:
                doubt = "is damaged or cannot be read"
            doubts.append(f"Code in {candidate.store.path} {doubt}, so it gives no lines.")
        for sentence in doubts[:1]:
            self.files.note(sentence)
        return None

    def _read(self, store: Store, name: str) -> bytes | None:
        if (store, name) not in self._data:
            data = store.read(entry_name(name)) if self._room > 0 else None
            self._room -= len(data or b"")
            self._data[store, name] = data
        return self._data[store, name]

    @cached_property
    def _candidates(self) -> dict[str, list[Candidate]]:
        """The stores that may have each loaded class, the likeliest first."""
        wanted: dict[bytes, str] = {}
        found: dict[str, list[Candidate]] = {}
        for candidate in self._stores():
            wanted = wanted or self._loaded_by_entry_name()
            for entry in candidate.store.among(wanted.keys()):
                found.setdefault(wanted[entry], []).append(candidate)
        chosen = {name: self._not_hidden(name, each) for name, each in found.items()}
        return {name: candidates for name, candidates in chosen.items() if candidates}

    def _loaded_by_entry_name(self) -> dict[bytes, str]:
        loaded = np.flatnonzero(self._objects.tables.loaders >= 0)
        names = (self._objects.classes.names[kind] for kind in loaded.data)
        return {entry_name(name): name for name in names}

    def _not_hidden(self, name: str, candidates: list[Candidate]) -> list[Candidate]:
        """Return the candidates, without those that an earlier place on the class path hides.

        There are none if several loaders have taken different files for the class.
        """
        if len(candidates) == 1:
            return candidates
        locations = self.recorded.locations
        placed = [(each, locations[each.location]) for each in candidates if each.location]
        taken = [
            next((each for each, its_loaders in placed if loader in its_loaders), None)
            for loader in self.recorded.loaders_of(name)
        ]
        firsts = {each.location: each for each in taken if each}
        if len(firsts) > 1 and len({self._read(each.store, name) for each in firsts.values()}) > 1:
            return []
        return [each for each in candidates if not each.location or each.location in firsts]

    def _stores(self) -> Iterator[Candidate]:
        """Yield the stores for each place in the dump, and then the others that the user names."""
        opener, opened = Opener(self.folders, release=self.recorded.release), set[Path]()
        for location in self.recorded.locations:
            if location.path.endswith(_SOURCE_ENDING):
                continue
            found = list(self.files.find(location.path))
            own = [each.path for each in found if each.is_at_its_place]
            namesakes = self.folders.files_named(location.path.rpartition("/")[2])
            paths = dict.fromkeys([*own, *(each.path for each in found), *namesakes])
            stores = list(filter(None, (opener.open(path, location.inner) for path in paths)))
            self._missing += [] if stores else [location]
            opened.update(paths)
            for store in stores:
                yield Candidate(store, location, is_at_its_place=store.path in own)
        for path in self.folders.possible_stores():
            if path not in opened:
                yield from (Candidate(store, location=None) for store in opener.all_in(path))
