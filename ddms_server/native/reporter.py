"""A profiled program as one more process of the daemon: the collector is its DDM agent."""

import gzip
import mmap
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from ddms_server.agent import memory, wire
from ddms_server.agent.session import DumpSource, Session
from ddms_server.native.collector import Program
from protocol.chunks import When
from protocol.pprof import Profile

FIRST_PAUSE = 0.1  # in which a wrapper script has made way for the real program
RETRY_PAUSE = 1.0
POLL = 0.2

Locate = Callable[[], tuple[str, int] | None]


def packed(profile: Profile) -> bytes:
    return gzip.compress(profile.encode(), 6)


def report(program: Program, name: str | None, locate: Locate) -> None:
    """Keep it connected, from a thread, whenever `locate` finds a daemon."""

    def keep_connected() -> None:
        pause = FIRST_PAUSE
        while not program.ended.wait(pause):
            pause = RETRY_PAUSE
            with suppress(OSError):
                if address := locate():
                    _serve(program, name or _own_name(program.pid), address)

    threading.Thread(target=keep_connected, daemon=True).start()


class _Bytes(DumpSource):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def measure(self) -> int:
        return len(self._data)

    def write_to(self, write: Callable[[bytes], None]) -> None:
        write(self._data)


def _serve(program: Program, name: str, address: tuple[str, int]) -> None:
    def on_figures(when: bytes) -> bytes:
        if when == bytes([When.NOW]):
            count, size = program.client.live()
            figures = memory.limit(), _resident(program.pid), size, count
            session.push(wire.heap_info(When.NOW, int(time.monotonic() * 1000), *figures))
        return b""

    def on_dump(_: bytes) -> bytes:
        session.send_dump(_Bytes(packed(program.client.profile())))
        return b""

    def on_reset(_: bytes) -> bytes:
        program.client.reset()
        return b""

    session = Session(address, name=name, runtime="native", vm="malloc", pid=program.pid)
    session.handlers |= {b"HPIF": on_figures, b"HPDS": on_dump, b"DSRS": on_reset}
    with closing(session):
        while not program.ended.is_set():
            if session.has_request(POLL):
                session.serve_one()


def _own_name(pid: int) -> str:
    first_word = Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0]
    return first_word.decode(errors="replace").rpartition("/")[2]


def _resident(pid: int) -> int | None:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    return None
