"""What a JVM's heap records of its own code: where it was loaded from, and what was there."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from ddms_server.heap.languages.java.objects import JavaObjects
from ddms_server.heap.objects.interface import Ref, Value
from protocol.errors import ProtocolError
from protocol.java_code.jars import Directory

LONGEST_PATH = 4096  # characters, as on Linux
MOST_LOCATIONS = 4000  # a large application has some hundreds of jars
MOST_DOMAINS = 50_000  # each is read from the dump, and a leak of loaders brings one for each
MOST_THREADS = 500  # whose stacks are read; more are copies of each other

# Spring Boot has `jar:file:A!/B!/` and `jar:nested:A/!B!/`, and Tomcat has `war:file:A*/B`.
_URL = re.compile(r"(?:jar:|war:)*(?:file|nested):(?:/(?=[A-Za-z]:))?(.+)")
_INTO_ARCHIVE = re.compile(r"!/|/!|\*/")
SOURCE_LAUNCHERS = (
    "com.sun.tools.javac.launcher.Main$MemoryClassLoader",
    "com.sun.tools.javac.launcher.MemoryClassLoader",
)


class Location(NamedTuple):
    """A folder or a jar. If the code is in a folder or a jar inside that, `inner` names it."""

    path: str
    inner: str = ""


class Running(NamedTuple):
    """A frame of some thread. `callee` is the full name of the method that it waits for."""

    method: str
    line: int
    callee: str | None


def location_of(url: str) -> Location | None:
    """Return the place that a URL names, or None if that is in no file."""
    if not (found := _URL.fullmatch(url)):
        return None
    path, inner, *_ = [*_INTO_ARCHIVE.split(found[1]), ""]
    return Location(unquote(path).rstrip("/") or "/", unquote(inner).strip("/"))


class Recorded:
    def __init__(self, objects: JavaObjects) -> None:
        self._objects = objects
        self._directories: dict[str, Directory | None] = {}

    @cached_property
    def locations(self) -> dict[Location, set[int]]:
        """The places from which classes were loaded, in their order of search, with the loaders.

        A class's protection domain names its place, whether the class path, a manifest, the module
        path or a framework has led there.
        """
        objects, found = self._objects, dict[Location, set[int]]()
        for domain in islice(objects.instances_of("java.security.ProtectionDomain"), MOST_DOMAINS):
            loader = objects.field(domain, "classloader")
            location = self._location(objects.field(domain, "codesource", "location"))
            if location and type(loader) is Ref and len(found) < MOST_LOCATIONS:
                found.setdefault(location, set()).add(loader)
        searched = (each for each in self._search_order() if each in found)
        return {each: found[each] for each in (*searched, *found)}

    @cached_property
    def classes_in_memory(self) -> dict[str, Ref]:
        """The arrays with the class files that `java Main.java` has compiled, by class."""
        objects = self._objects
        launchers = (each for name in SOURCE_LAUNCHERS for each in objects.instances_of(name))
        tables = (objects.field(launcher, "sourceFileClasses") for launcher in launchers)
        entries = (entry for table in tables for entry in self._entries(table))
        return {self._text(name): data for name, data in entries if type(data) is Ref}

    @cached_property
    def release(self) -> int:
        """The number of the JVM's release, such as 17. It is 8 for those before 9."""
        version = self._text(self._objects.static("java.lang.VersionProps", "VERSION_NUMBER"))
        return int(found[0]) if (found := re.match(r"[0-9]{1,3}", version)) else 8

    @cached_property
    def latest_start(self) -> float:
        """When the JVM started, if it has noted that; or else when it was dumped."""
        objects = self._objects
        beans = objects.instances_of("sun.management.RuntimeImpl")
        starts = (objects.number(bean, "vmStartupTime") for bean in beans)
        return next(filter(None, starts), objects.time_ms) / 1000

    @cached_property
    def frames(self) -> dict[str, set[Running]]:
        """The frames that have lines, by class."""
        objects, found = self._objects, dict[str, set[Running]]()
        for thread in range(min(len(objects.stacks.serials), MOST_THREADS)):
            callee = None
            for frame in objects.stack_reader.stack(thread):
                owner, _, method = frame.function.rpartition(".")
                if frame.line:
                    found.setdefault(owner, set()).add(Running(method, frame.line, callee))
                callee = frame.function
        return found

    @cached_property
    def open_jars(self) -> dict[str, Ref]:
        """The array with each open jar's directory, by path. Java 8 keeps none in its heap."""
        objects, found = self._objects, dict[str, Ref]()
        for source in objects.instances_of("java.util.zip.ZipFile$Source"):
            path = self._text(objects.field(source, "key", "file", "path"))
            if path and type(directory := objects.field(source, "cen")) is Ref:
                found[path.replace("\\", "/")] = directory
        return found

    def loaders_of(self, name: str) -> set[int]:
        """Return the loaders that have defined a class of this name."""
        return set(self._objects.tables.loaders[self._objects.classes.named(name)].tolist())

    def has_directory(self, path: str, directory: Directory) -> bool:
        """Return whether the jar that was open under this path had exactly this directory."""
        return path in self.open_jars and self._directory_bytes(path).startswith(directory.data)

    def crcs(self, names: list[bytes], *, in_jar: str | None) -> set[int]:
        """Return the CRCs that entries had in the open jar of this path, or else in any jar."""
        paths = [in_jar] if in_jar in self.open_jars else self.open_jars
        directories = filter(None, map(self._directory, filter(None, paths)))
        entries = (directory.entry(name) for directory in directories for name in names)
        return {entry.crc for entry in entries if entry}

    def _directory(self, path: str) -> Directory | None:
        if path not in self._directories:
            self._directories[path] = None
            with suppress(ProtocolError):
                self._directories[path] = Directory(self._directory_bytes(path))
        return self._directories[path]

    def _directory_bytes(self, path: str) -> bytes:
        return self._objects.elements(self.open_jars[path]).tobytes()

    def _search_order(self) -> Iterator[Location]:
        objects = self._objects
        for class_path in islice(objects.instances_of(self._class_path_class()), MOST_LOCATIONS):
            for _, opened in self._entries(objects.field(class_path, "loaders")):
                if location := self._location(objects.field(opened, "base")):
                    yield location

    def _class_path_class(self) -> str:
        return f"{'jdk.internal.loader' if self.release > 8 else 'sun.misc'}.URLClassPath"

    def _location(self, url: Value) -> Location | None:
        protocol, file = (self._text(self._objects.field(url, n)) for n in ("protocol", "file"))
        return location_of(f"{protocol}:{file}")

    def _entries(self, collection: Value) -> Iterator[tuple[Value, Value]]:
        contents = self._objects.contents(collection) if type(collection) is Ref else None
        for key, value in islice(contents.entries(0) if contents else (), MOST_LOCATIONS):
            if type(value) is Ref:
                yield key if type(key) is Ref else None, value

    def _text(self, value: Value) -> str:
        return (self._objects.text(value, LONGEST_PATH) or "") if type(value) is Ref else ""
