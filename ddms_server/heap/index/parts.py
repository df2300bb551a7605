"""The parts of one index: each is built once, kept in a file, and mapped from there.

A part takes its name only when it is whole. It is not synced, since it can be built again, so it
is checked against its checksum before use. For a large part that would take longer than most
questions; a `.checked` file spares the check until the part changes or the machine restarts.
"""

import errno
import json
import mmap
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ddms_server.files import indexes
from ddms_server.files.indexes import file_stamp
from ddms_server.heap.formats.inputs import Inputs
from ddms_server.heap.index import part_file
from ddms_server.heap.index.location import Location
from ddms_server.heap.index.workspace import Workspace

ALWAYS_CHECKED = 8 << 20  # bytes
BOOT_TIME_SLACK = 5.0
# Of arrays that are unsealed, or being packed. More lie in nameless files, which can be paged out.
IN_MEMORY = 128 << 20  # bytes


class Parts:
    """With no `location`, or no room in it, a part is not kept. Threads may build together."""

    def __init__(
        self, location: Location | None, inputs: Inputs, on_wait: Callable[[], object]
    ) -> None:
        self.folder = location.folder if location else None
        self._key = location.key if location else b""
        self._room = Workspace(IN_MEMORY, self.folder)
        self._limit = indexes.size_limit()
        self._inputs, self._on_wait = inputs, on_wait
        self._is_building = False

    def load(self, name: str) -> Any:
        """As `part_file.read_part` gives it; None if the part is missing or damaged."""
        if self.folder:
            with suppress(OSError, ValueError), (self.folder / name).open("rb") as file:
                mapped = self._mapped(name, file.fileno())
                if not self._was_checked(name, file.fileno()):
                    if not part_file.is_sound(mapped, self._full_name(name)):
                        return None
                    self._note_as_checked(name, file.fileno())
                return part_file.read_part(mapped, self._key, self._room)
        return None

    def save(self, name: str, value: object) -> Any:
        """As it is loaded, or None if it could not be kept. Call it while `building`."""
        if not (self.folder and self._is_building):
            return None
        draft = self.folder / f"{name}.draft"
        try:
            self._make_room(part_file.array_bytes(value))
            with open(draft, "w+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                full_name = self._full_name(name)
                unsealed = part_file.write_part(file, full_name, self._key, value, self._room)
            os.utime(draft, (0, 0))  # so that any later write shows, however coarse the clock
            with draft.replace(self.folder / name).open("rb") as file:
                self._note_as_checked(name, file.fileno())
                mapped = self._mapped(name, file.fileno())
                return part_file.read_part(mapped, self._key, self._room, unsealed)
        except OSError:
            return None
        finally:
            with suppress(OSError):
                draft.unlink()

    @contextmanager
    def building(self) -> Iterator[None]:
        """One process at a time builds an index. The system frees the lock of one that dies."""
        if self._is_building or not self.folder:
            yield
            return
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / "lock", mode=0o600)
        with ExitStack() as held:
            with suppress(OSError):  # then nothing is saved
                if not self.folder.is_dir():
                    raise FileNotFoundError  # it was deleted, and the lock would make it again
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    self._on_wait()
                    held.enter_context(lock.acquire())
                for draft in self.folder.glob("*.draft"):  # a killed builder's
                    draft.unlink()
                self._is_building = True
                held.callback(setattr, self, "_is_building", False)
            yield

    def _make_room(self, size: int) -> None:
        """Delete other dumps' indexes if that helps. Raises `OSError` if there is no room."""
        assert self.folder
        entry, free = self.folder.parent, indexes.usable_bytes(self.folder)
        held = sum(map(indexes.size_of, indexes.entries(entry.parent)))
        allowed = int(min(self._limit, held + free)) - size
        if indexes.size_of(entry) >= allowed:
            raise OSError(errno.ENOSPC, "no room for the index")
        if held > allowed:
            indexes.trim(entry.parent, allowed, spare=entry)

    def _mapped(self, name: str, fd: int) -> mmap.mmap:
        assert self.folder
        status, mapped = os.fstat(fd), mmap.mmap(fd, 0, access=mmap.ACCESS_READ)
        self._inputs.add_part(mapped, self.folder / name, status)
        return mapped

    def _full_name(self, name: str) -> str:
        return f"{self.folder and self.folder.name}/{name}"

    def _was_checked(self, name: str, fd: int) -> bool:
        assert self.folder
        with suppress(OSError, ValueError, TypeError):
            stamp, boot_time = json.loads((self.folder / f"{name}.checked").read_bytes())
            is_same_boot = abs(boot_time - _boot_time()) < BOOT_TIME_SLACK
            return bool(stamp == file_stamp(os.fstat(fd)) and is_same_boot)
        return False

    def _note_as_checked(self, name: str, fd: int) -> None:
        assert self.folder
        if (status := os.fstat(fd)).st_size > ALWAYS_CHECKED:
            with suppress(OSError):
                (path := self.folder / f"{name}.checked").touch(mode=0o600)
                path.write_text(json.dumps([file_stamp(status), _boot_time()]))


def _boot_time() -> float:
    return time.time() - time.monotonic()
