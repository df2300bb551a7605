"""The socket that clients come to, and the programs that have come."""

import errno
import os
import socket
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ddms_server.native import NativeError
from ddms_server.native.client import RingClient, Sampling
from ddms_server.native.notices import CREDENTIALS, Notices
from ddms_server.native.programs import ProfiledProgram, name_of
from ddms_server.native.symbols.naming import Symbols
from protocol import ProtocolError

MOST_AT_ONCE = 128


class Collector:
    """Listens at `path` for any heapprofd client, or else at a hidden name for our hooks."""

    def __init__(
        self, sampling: Sampling, path: Path | None, on_program: Callable[[ProfiledProgram], None]
    ) -> None:
        self.is_idle = threading.Event()  # clients have come, and all have left
        self.problems: list[str] = []
        self._sampling = sampling
        self._path = path
        self._on_program = on_program
        self._programs: dict[object, ProfiledProgram] = {}
        self._serving: dict[threading.Thread, RingClient | None] = {}
        self._is_closed = False
        self._lock = threading.Lock()
        self._symbols = Symbols()
        self._listener = _listen(path)
        self.notices = Notices()
        if not path:
            with suppress(OSError):
                self.notices.listen(self._listener.getsockname())

    @property
    def programs(self) -> list[ProfiledProgram]:
        """Once it is closed. What a process held before an exec is gone."""
        replaced = self.notices.unentered
        return [each for each in self._programs.values() if each.pid not in replaced]

    @property
    def hidden_name(self) -> str:
        return str(self._listener.getsockname()[1:].decode())

    def start(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Read what is left in the rings. Programs that still run do so unprofiled."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self.notices.close()
        if self._path:
            self._path.unlink(missing_ok=True)
        with self._lock:
            self._is_closed, serving = True, dict(self._serving)
        for client in filter(None, serving.values()):
            client.stop()
        for thread in serving:
            thread.join()

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                credentials = sock.getsockopt(
                    socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size
                )
                pid, uid, _ = CREDENTIALS.unpack(credentials)
                with self._lock:
                    if self._is_closed or not (self._path or uid == os.geteuid()):
                        sock.close()  # a hidden name has no permissions of its own
                    elif len(self._serving) >= MOST_AT_ONCE:
                        self.problems.append(f"over {MOST_AT_ONCE} programs ran at once")
                        sock.close()
                    else:
                        thread = threading.Thread(target=self._serve, args=(sock, pid), daemon=True)
                        self._serving[thread] = None
                        self.is_idle.clear()
                        thread.start()

    def _serve(self, sock: socket.socket, pid: int) -> None:
        try:
            client = RingClient(sock, pid, self._sampling, self._symbols)
            program = ProfiledProgram(pid, name_of(pid), client, self.notices)
            self._admit(program)
            program.client.serve(outlasts_socket=not self._path, chore=program.check_plugins_if_due)
            program.ended.set()
        except ConnectionError:
            pass  # it only looked whether anyone is here
        except (OSError, ProtocolError) as error:
            self.problems.append(f"pid {pid} was not profiled: {error}")
        finally:
            with self._lock:
                del self._serving[threading.current_thread()]
                if self._programs and not self._serving:
                    self.is_idle.set()

    def _admit(self, program: ProfiledProgram) -> None:
        with self._lock:
            self._serving[threading.current_thread()] = program.client
            if self._is_closed:
                program.client.stop()
            self._programs[program if self._path else program.pid] = program
        self._on_program(program)


def _listen(path: Path | None) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path and _is_stale(path):
            path.unlink()
        os.fchmod(listener.fileno(), 0o600)
        listener.bind(str(path or ""))
        listener.listen(MOST_AT_ONCE)
    except OSError as error:
        listener.close()
        raise NativeError(f"cannot listen at {path}: {error.strerror or error}") from None
    return listener


def _is_stale(path: Path) -> bool:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        return (
            stat.S_ISSOCK(path.lstat().st_mode)
            and probe.connect_ex(str(path)) == errno.ECONNREFUSED
        )
    return False
