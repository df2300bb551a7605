"""One process, as /proc shows it. Nothing here can reach a later owner of the same pid."""

import errno
import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

import trio

from ddms_server.local import permissions
from ddms_server.local.lineage import all_pids, lineage_of
from ddms_server.model.advice import WITHOUT_A_PID
from ddms_server.model.errors import DdmsError, Disconnected, NotFound, NotSupported, cause_of
from ddms_server.system import proc

_PROC = Path("/proc")


def require_linux(what: str) -> None:
    if sys.platform != "linux":
        raise NotSupported(
            f"{what} is not supported on {sys.platform}: it needs Linux; {WITHOUT_A_PID}"
        )


class LocalProcess:
    """Close it after use. Its reads raise a `DdmsError` if it has ended, or is not ours to see."""

    def __init__(self, pid: int) -> None:
        require_linux("reaching a process by its pid")
        self.pid = pid
        try:
            self._folder_fd = os.open(_PROC / str(pid), os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            raise NotFound(f"no process has the pid {pid} on this machine") from None
        self.folder = own_path(self._folder_fd)
        try:
            self._pidfd = os.pidfd_open(pid)
        except (OSError, AttributeError) as error:
            os.close(self._folder_fd)
            if isinstance(error, AttributeError) or error.errno in (errno.ENOSYS, errno.EPERM):
                raise NotSupported("reaching a process by its pid needs Linux 5.3") from None
            raise NotFound(f"no process has the pid {pid}; is it a thread's id?") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pidfd >= 0:
            os.close(self._pidfd)
            os.close(self._folder_fd)
            self._pidfd, self.folder = -1, _PROC / "closed"

    @property
    def has_ended(self) -> bool:
        if self._pidfd < 0:
            return True
        poller = select.poll()
        poller.register(self._pidfd, select.POLLIN)
        return bool(poller.poll(0))

    @property
    def is_closed(self) -> bool:
        """Whether it is our user's and yet hides its files and memory, as with a capability."""
        return permissions.is_closed_to_its_user(self.folder)

    async def wait_for_end(self) -> None:
        fd = os.dup(self._pidfd)  # so that several tasks can wait
        try:
            await trio.lowlevel.wait_readable(fd)
        finally:
            os.close(fd)

    @contextmanager
    def explained(self, doing: str) -> Iterator[None]:
        """Turn an `OSError` of the block into a message. `doing` follows the word "cannot"."""
        try:
            yield
        except OSError as error:
            if self.has_ended:
                raise Disconnected(f"pid {self.pid} has ended") from None
            advice = ""
            if isinstance(error, PermissionError):
                advice = f"; {permissions.advice_on_refusal(self.folder)}"
            raise DdmsError(f"cannot {doing} pid {self.pid}: {cause_of(error)}{advice}") from None

    def read(self, name: str) -> str:
        with self.explained("inspect"):
            return os.fsdecode((self.folder / name).read_bytes())

    def status(self) -> dict[str, str]:
        return proc.rows_in(self.read("status"))

    @cached_property
    def own_pid(self) -> int:
        """What it takes its pid to be, which differs in a container."""
        return int(self.status().get("NSpid", str(self.pid)).split()[-1])

    def owner(self) -> tuple[int, int]:
        """Its effective user and group, in our numbering."""
        status = self.status()
        return int(status["Uid"].split()[1]), int(status["Gid"].split()[1])

    def arguments(self) -> list[str]:
        return self.read("cmdline").rstrip("\0").split("\0")

    def environment(self) -> dict[str, str]:
        """Return its variables as they were at the program's start."""
        return proc.variables_in(self.read("environ"))

    def executable(self) -> PurePosixPath:
        with self.explained("inspect"):
            return PurePosixPath(str((self.folder / "exe").readlink()).removesuffix(proc.DELETED))

    def working_folder(self) -> PurePosixPath:
        with self.explained("inspect"):
            return PurePosixPath((self.folder / "cwd").readlink())

    def mappings(self) -> list[proc.Region]:
        """Return the regions at which it has mapped files."""
        return [each for each in proc.regions_in(self.read("maps")) if each.file.startswith("/")]

    def thread_names(self) -> set[str]:
        names = set()
        with self.explained("inspect"):
            for thread in (self.folder / "task").iterdir():
                with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
                    names.add(os.fsdecode((thread / "comm").read_bytes()).strip())
        return names

    def children(self) -> list[int]:
        return [pid for pid in all_pids() if (of := lineage_of(pid)) and of.parent == self.pid]

    def descriptors(self) -> dict[int, str]:
        """Return what each of its descriptors is open on, as /proc words it."""
        found = {}
        with self.explained("inspect"):
            for descriptor in (self.folder / "fd").iterdir():
                with suppress(FileNotFoundError):  # it has just been closed
                    found[int(descriptor.name)] = str(descriptor.readlink())
        return found

    def shares(self, namespace: str) -> bool:
        """Whether its `net`, `mnt` or `user` namespace is ours."""
        with self.explained("inspect"):
            return (self.folder / "ns" / namespace).samefile(_PROC / "self/ns" / namespace)

    def open_folder(self, path: PurePosixPath) -> int:
        """A descriptor for a folder, by the path that the process knows it by. Raises `OSError`.

        In a container no link is followed, since it would lead into our own files.
        """
        root = self.folder / "root"
        if self.is_closed and permissions.sees_as_we_do(self.folder, path):
            root = Path("/")
        no_links = 0 if root.samefile("/") else os.O_NOFOLLOW
        fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        for name in PurePosixPath(os.path.normpath("/" / path)).parts[1:]:
            try:
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | no_links, dir_fd=fd)
            finally:
                os.close(fd)
            fd = inner
        return fd

    @property
    def is_stopped(self) -> bool:
        return self.status()["State"].startswith(("T", "t"))

    def refuse_if_stopped(self) -> None:
        if self.is_stopped:
            raise DdmsError(
                f"pid {self.pid} is stopped, so it cannot answer; "
                f"continue it with `kill -CONT {self.pid}`, or end its debugger"
            )

    def catches(self, number: signal.Signals) -> bool:
        return bool(int(self.status()["SigCgt"], 16) >> (number - 1) & 1)

    def send_caught_signal(self, number: signal.Signals) -> None:
        """The only way in which we signal. A signal that is not caught would kill the process."""
        if not self.catches(number):
            raise NotSupported(f"pid {self.pid} does not catch {number.name}, which would kill it")
        with self.explained("signal"):
            signal.pidfd_send_signal(self._pidfd, number)


def own_path(fd: int) -> Path:
    """A path to what one of our descriptors is open on."""
    return _PROC / "self/fd" / str(fd)
