"""A profiled program as one more process of the daemon: the collector is its DDM agent."""

import gzip
import mmap
import signal
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from ddms_server.agent import memory
from ddms_server.agent.link import wire
from ddms_server.agent.link.session import DumpSource, Session
from ddms_server.files.discovery import AgentsPort
from ddms_server.native.programs import ProfiledProgram
from ddms_server.system import users
from protocol.chunks import When
from protocol.pprof import Profile

FIRST_PAUSE = 0.1  # in which a wrapper script has made way for the real program
RETRY_PAUSE = 1.0
POLL = 0.2
GOODBYE_WITHIN = 0.5

_REQUESTS_TO_END = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

Locate = Callable[[], AgentsPort | None]


def packed(profile: Profile) -> bytes:
    return gzip.compress(profile.encode(), 6)


class Reporters:
    """Each keeps one program connected, from a thread, whenever `locate` finds a daemon."""

    def __init__(self, name: str | None, locate: Locate) -> None:
        self._name, self._locate = name, locate
        self._threads: dict[int, threading.Thread] = {}  # by pid
        self._statuses: dict[int, int] = {}
        self._has_status = threading.Event()

    def start(self, program: ProfiledProgram) -> None:
        thread = threading.Thread(target=self._keep_connected, args=(program,), daemon=True)
        thread.start()
        self._threads[program.pid] = thread

    def tell_status(self, pid: int, status: int) -> None:
        """Let the daemon know how the command ended. Of its children that is not known."""
        self._statuses[pid] = status
        self._has_status.set()
        if thread := self._threads.get(pid):
            thread.join(GOODBYE_WITHIN)

    def _keep_connected(self, program: ProfiledProgram) -> None:
        pause = FIRST_PAUSE
        while not program.ended.wait(pause):
            pause = RETRY_PAUSE
            with suppress(OSError):
                if port := self._locate():
                    name = self._name or program.name
                    with closing(_session_for(program, name, port)) as session:
                        self._serve(program, session)

    def _serve(self, program: ProfiledProgram, session: Session) -> None:
        while not program.ended.is_set():
            if session.has_request(POLL):
                session.serve_one()
        self._has_status.wait(GOODBYE_WITHIN)
        if (status := self._statuses.get(program.pid)) is not None:
            is_crash = status < 0 and -status not in _REQUESTS_TO_END
            session.push(wire.goodbye(f"signal {-status}" if is_crash else ""))


class _Bytes(DumpSource):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def measure(self) -> int:
        return len(self._data)

    def write_to(self, write: Callable[[bytes], None]) -> None:
        write(self._data)


def _session_for(program: ProfiledProgram, name: str, port: AgentsPort) -> Session:
    def on_figures(when: bytes) -> bytes:
        if when == bytes([When.NOW]):
            count, size = program.client.live()
            figures = memory.limit(), _resident(program.pid), size, count
            session.push(wire.heap_info(When.NOW, int(time.monotonic() * 1000), *figures))
        return b""

    def on_dump(_: bytes) -> bytes:
        session.send_dump(_Bytes(packed(program.profile())))
        return b""

    def on_reset(_: bytes) -> bytes:
        program.client.reset()
        return b""

    check_daemon = partial(users.check_daemon, folder=port.folder)
    session = Session(
        port.address, check_daemon, name=name, runtime="native", vm="malloc", pid=program.pid
    )
    session.handlers |= {b"HPIF": on_figures, b"HPDS": on_dump, b"DSRS": on_reset}
    return session


def _resident(pid: int) -> int | None:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    return None
