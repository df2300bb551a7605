"""Recording which class files a JVM runs from folders. Its heap has checksums only for jars."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from stat import S_ISREG

import trio

from ddms_server.local.hotspot import HotSpot
from ddms_server.local.process import LocalProcess, own_path
from ddms_server.model.class_checksums import checksum_of, packed
from ddms_server.model.errors import DdmsError
from ddms_server.model.process_facts import ProcessFacts
from ddms_server.runtimes.process_facts import facts_now
from ddms_server.runtimes.runtime import Runtime

MOST_CHARACTERS = 40_000  # of paths and checksums: 7,500 classes, and the facts may have 64 KiB
MOST_NAMES = 20_000  # are listed, since the class path may be `.`, and that a home folder
MOST_BYTES = 64 << 20  # are read, which takes a tenth of a second
TIMEOUT = 2.0  # a dump matters more than its lines, and the folder may be on a slow mount


async def jvm_facts_now(runtime: Runtime) -> ProcessFacts:
    """Return the facts of a JVM that is about to be dumped, with its class folders."""
    facts = await facts_now(runtime)
    if not (start := facts.start_time):
        return facts

    def read_folders() -> dict[str, str]:
        with runtime.local_process() as process:
            class_path = HotSpot(process).counters().get("java.property.java.class.path")
            if not isinstance(class_path, str):
                return {}
            return class_folders(process, class_path, start=start.timestamp())

    with trio.move_on_after(TIMEOUT), suppress(DdmsError):
        folders = await trio.to_thread.run_sync(read_folders, abandon_on_cancel=True)
        facts = replace(facts, class_folders=folders or None)
    return facts


def class_folders(process: LocalProcess, class_path: str, *, start: float) -> dict[str, str]:
    """Return the packed checksums of each folder on a class path, by its real path.

    A folder is left out if it is too large, or if a class in it has changed since the `start`.
    """
    found, reader, room = {}, _Reader(start), MOST_CHARACTERS
    for entry in class_path.split(os.pathsep):
        with suppress(OSError, _Unproven):
            folder = process.open_folder(process.working_folder() / entry)
            try:
                path, checksums = str(own_path(folder).readlink()), packed(reader.crcs_in(folder))
            finally:
                os.close(folder)
            room -= len(ascii(path)) + len(checksums)
            if checksums and room >= 0:
                found[path] = checksums
    return found


class _Unproven(Exception):
    """The files of a folder cannot be shown to be all those that the JVM loads from it."""


class _Reader:
    """Reads class files that are older than `start`, within the limits of one dump."""

    def __init__(self, start: float) -> None:
        self._start, self._names_left, self._bytes_left = start, MOST_NAMES, MOST_BYTES

    def crcs_in(self, folder: int) -> set[int]:
        """Return the checksums of all class files under an open folder. No link is followed."""
        found = set[int]()
        for below, inner, files, parent in os.fwalk(dir_fd=folder, onerror=_refuse):
            self._names_left -= len(inner) + len(files)
            inner[:] = (name for name in inner if "." not in name)  # no package has one
            if self._names_left < 0 or any(_is_link(name, parent) for name in inner):
                raise _Unproven
            for name in (each for each in files if each.endswith(".class")):
                entry_name = bytes(PurePosixPath(below, name))
                found.add(checksum_of(entry_name, self._read(name, parent)))
        return found

    def _read(self, name: str, folder: int) -> bytes:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            status = os.fstat(fd)
            self._bytes_left -= status.st_size
            has_changed = max(status.st_mtime, status.st_ctime) > self._start
            if has_changed or self._bytes_left < 0 or not S_ISREG(status.st_mode):
                raise _Unproven
            return os.read(fd, status.st_size)
        finally:
            os.close(fd)


def _is_link(name: str, folder: int) -> bool:
    return (own_path(folder) / name).is_symlink()


def _refuse(error: OSError) -> None:
    raise error
