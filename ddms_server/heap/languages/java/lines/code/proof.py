"""Proving that a class file on this machine is the one that the JVM loaded.

The proof is a CRC. The heap has one for each entry of a jar, except on Java 8, and the dump's facts
have those of the folders on the class path, if ddms has taken it from a local process.

With no CRC, a class's fields and the lines of its running frames must match the dump's, and it
must be older than the process; or, if it is a later copy, a frame must vouch for its lines.
"""

import re
import zlib
from pathlib import Path
from typing import NamedTuple

from ddms_server.heap.holders.code_files import START_ERROR, CodeFiles
from ddms_server.heap.languages.java.lines.code.recorded import Location, Recorded, Running
from ddms_server.heap.languages.java.lines.code.stores import (
    CLASS_FOLDERS,
    JarStore,
    Store,
    entry_name,
)
from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.model.class_checksums import checksum_of
from protocol.java_code.classes import ClassFile, Method
from protocol.java_code.flow import flow_of

_RELEASED_JAR = re.compile(r".*-\d+\.\d+(?!.*SNAPSHOT).*\.jar")  # it is never built again
_ADDED_FIELD = re.compile(r".*[$<].*|startTime|duration")  # by the JVM, an agent or JFR
# No instruction names these: the JVM calls them to link or load, or to report an error.
_CALLED_BY_THE_JVM = re.compile(r"java\.lang\.invoke\..*|.*\.(<clinit>|loadClass)|.*Error\.<init>")


class Candidate(NamedTuple):
    """A folder or jar that may have the code from a `location` in the dump.

    It has no location if only the user has named it.
    """

    store: Store
    location: Location | None
    is_at_its_place: bool = False


class Proof:
    def __init__(self, objects: JavaObjects, recorded: Recorded, files: CodeFiles) -> None:
        self._objects, self._recorded, self._files = objects, recorded, files
        self._whole: dict[Store, bool] = {}
        self._folder_crcs = files.facts.class_checksums() if files.facts else {}

    def doubt(self, candidate: Candidate, file: ClassFile, data: bytes) -> str | None:
        """Return why a class file may not be the one that ran, or None if it is."""
        name = entry_name(file.name)
        is_same = self._has_recorded_crc(candidate, name, data)
        if is_same is None:
            is_same = self._has_crc_of_folder(candidate, file.name, data)
        if is_same is not None:
            return None if is_same else "differs from the code that the process loaded"
        if not (self._has_same_fields(file) and self._has_running_lines(file)):
            return "differs from the code that the process loaded"
        path = candidate.store.file_of(name)
        if _RELEASED_JAR.fullmatch(_jar_name(candidate.store)):
            return None if candidate.location else "is not the jar that the process loaded"
        if not (status := self._files.status(path)):
            return "has gone"
        is_older = self.is_older_than_process(path)
        if candidate.is_at_its_place and not is_older:
            return "has changed since the process started"
        # A file may be replaced by one that keeps an earlier time, as `rsync` does it.
        is_replaced = candidate.is_at_its_place and status.st_ctime > self._start + START_ERROR
        if (is_older and not is_replaced) or self._is_vouched_for(file, candidate.store):
            return None
        return "is newer than the process, and nothing shows that it is the same code"

    def is_older_than_process(self, path: Path) -> bool:
        status = self._files.status(path)
        return bool(status and status.st_mtime <= self._start + START_ERROR)

    @property
    def _start(self) -> float:
        start = self._files.facts and self._files.facts.start_time
        return start.timestamp() if start else self._recorded.latest_start

    def _has_recorded_crc(self, candidate: Candidate, name: bytes, data: bytes) -> bool | None:
        """Return whether a class or its nested jar has the CRC in the heap; None if unknown."""
        store, recorded = candidate.store, self._recorded
        in_jar = candidate.location and candidate.location.path
        if in_jar and in_jar not in recorded.open_jars:
            return None
        names = [name, *(f"{folder}/".encode() + name for folder in CLASS_FOLDERS)]
        if isinstance(store, JarStore):
            if in_jar and self._is_whole(store, in_jar):
                return True
            nested_as = store.nested_as.encode(errors="replace")
            nested = store.outer.directory.entry(nested_as)
            if nested and (crcs := recorded.crcs([nested_as], in_jar=in_jar)):
                return nested.crc in crcs
            names = [store.full_name(name)] if in_jar else [store.full_name(name), *names]
        crcs = recorded.crcs(names, in_jar=in_jar)
        return zlib.crc32(data) in crcs if crcs or in_jar else None

    def _has_crc_of_folder(self, candidate: Candidate, class_name: str, data: bytes) -> bool | None:
        """Return whether a class was in a folder that it may be from; None if that is unknown."""
        recorded = self._recorded
        if candidate.location:
            paths = [candidate.location.path]
        else:
            loaders = recorded.loaders_of(class_name)
            paths = [each.path for each, its in recorded.locations.items() if its & loaders]
        folders = [path for path in paths if path not in recorded.open_jars]
        crc = checksum_of(entry_name(class_name), data)
        if any(crc in self._folder_crcs.get(path, ()) for path in folders):
            return True
        return False if folders and all(path in self._folder_crcs for path in folders) else None

    def _is_whole(self, store: JarStore, in_jar: str) -> bool:
        """Return whether an archive is the same as the jar that the JVM had open at `in_jar`."""
        if store not in self._whole:
            self._whole[store] = self._recorded.has_directory(in_jar, store.outer.directory)
        return self._whole[store]

    def _has_same_fields(self, file: ClassFile) -> bool:
        classes = self._objects.classes
        for declared in map(classes.declared, classes.named(file.name)):
            loaded = {*declared.statics, *(name for name, _ in declared.fields)}
            added = loaded - file.field_flags.keys()
            if loaded >= file.field_flags.keys() and all(map(_ADDED_FIELD.fullmatch, added)):
                return True
        return False

    def _has_running_lines(self, file: ClassFile) -> bool:
        return all(_method_of(file, frame) for frame in self._recorded.frames.get(file.name, ()))

    def _is_vouched_for(self, file: ClassFile, store: Store) -> bool:
        """Return whether a running frame shows that the class's lines have not moved.

        It does if its method is at or below the class in the source, and still has the frame's
        line.
        An edit above that method would have moved it.
        """
        outer = file.name.partition("$")[0]
        for name, frames in self._recorded.frames.items():
            if name.partition("$")[0] != outer or not (data := store.read(entry_name(name))):
                continue
            running = ClassFile(data)
            methods = [_method_of(running, frame) for frame in frames]
            if all(methods) and _last_line([*filter(None, methods)]) >= _last_line(file.methods):
                return True
        return False


def _jar_name(store: Store) -> str:
    nested_as = store.nested_as if isinstance(store, JarStore) else ""
    return "" if store.is_classes else nested_as or store.path.name


def _method_of(file: ClassFile, frame: Running) -> Method | None:
    """Return the method that has a frame's line, and makes the frame's call there."""
    is_named = frame.callee and not _CALLED_BY_THE_JVM.fullmatch(frame.callee)
    callee = (frame.callee or "").rpartition(".")[2]
    for method in (each for each in file.methods if each.name == frame.method):
        body = method.body
        if not is_named and any(line == frame.line for _, line in body.lines):
            return method
        calls = (step for step in flow_of(method).steps.values() if step.member.name == callee)
        if is_named and any(body.line_at(call.offset) == frame.line for call in calls):
            return method
    return None


def _last_line(methods: list[Method]) -> int:
    return max((line for method in methods for _, line in method.body.lines), default=0)
