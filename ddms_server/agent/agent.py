"""The agent's thread: it finds the daemon, stays connected, and answers requests."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import wraps

from . import memory
from .dumping import dumper
from .interpreter import threads, tracing, unpatched
from .link import announcement, trust, wire
from .link.session import AgentError, Session
from .link.socket_owners import CannotTell

try:
    from .interpreter import allocator_figures
    from .watching.requests import WatchRequests
except ImportError:  # a Python built without ctypes still gives its other figures
    _has_ctypes = False
else:
    _has_ctypes = True

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import Callable, Iterator

DEFAULT_ADDRESS = "127.0.0.1:8750"
DUMP_TIMEOUT = 900.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0  # between dials: a new daemon is soon found, at little cost
COLLECTION_POLL = 1.0  # each look takes the GIL from the program
CHORE_POLL = 0.2  # another program may be waiting for it
LIMIT_LASTS = 30.0  # reading it takes dozens of system calls, and each interrupts the program
WORKER_DELAY = 0.3  # most forks only exec, or close every descriptor, and are done by then
SHORT_LIVED = 1.0  # a descendant of `ddms run` that ends sooner is neither listed nor dumped

NEVER, NOW, NEXT_GC, EVERY_GC = range(4)  # when HPIF asks for the figures to be sent


def start_once(
    to: str | None,
    name: str | None,
    data_dir: str | os.PathLike[str] | None,
    in_process: bool,
    dump_timeout: float,
    trace_allocations: bool,
) -> None:
    """Start an agent, unless the program or `ddms run` has started one for it."""
    # On `sys`, because each copy of this package has its own modules.
    if not hasattr(sys, "_ddms_agent"):
        agent = vars(sys)["_ddms_agent"] = Agent(to, name, data_dir, in_process, dump_timeout)
        agent.start()
        if trace_allocations:
            tracing.start()


class Agent:
    def __init__(
        self,
        to: str | None = None,
        name: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        in_process: bool = False,
        dump_timeout: float = DUMP_TIMEOUT,
    ) -> None:
        folder = data_dir or os.environ.get("DDMS_DATA_DIR")
        if not folder and sys.platform != "linux":  # where a bare port proves nothing
            folder = announcement.default_folder()
        self._data_dir = os.path.abspath(folder) if folder else None
        self._folder = None if to else self._data_dir  # which says where to dial
        self._address = _parse(to or DEFAULT_ADDRESS)
        self._announced: tuple[str, int] | None = None
        self.name = name or program_name()
        self.worker_name = f"{self.name}:worker"
        self.chore: Callable[[], None] | None = None  # which the thread does often, if it is idle
        self.wants_number = self.workers_want_numbers = False  # to tell namesakes apart
        self.started_at = time.monotonic()
        self._in_process = in_process
        self._dump_timeout = dump_timeout
        self._session: Session | None = None
        self._report_when = NEVER
        self._collections_seen = 0
        self._limit: int | None = None
        self._limit_until = 0.0
        self._machine_bytes = memory.machine_bytes()
        self._dump_lock = unpatched.allocate_lock()
        self._steps_aside = False

    def start(self, delay: float = 0) -> None:
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)
        atexit.register(self._say_goodbye)
        for name in ("unshare", "setns"):
            if hasattr(os, name):
                setattr(os, name, self._alone_if_need_be(getattr(os, name)))
        threads.start(self._run, delay)

    def _alone_if_need_be(self, function: Callable[..., None]) -> Callable[..., None]:
        """Wrap a call that Linux refuses to a process with several threads."""

        @wraps(function)
        def wrapper(*arguments: object, **options: object) -> None:
            try:
                return function(*arguments, **options)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.EUSERS):
                    raise
            with self._stepping_aside():
                return function(*arguments, **options)

        return wrapper

    @contextmanager
    def _stepping_aside(self) -> Iterator[None]:
        """End the agent's thread for the block, and start it again."""
        self._steps_aside = True
        has_ended = threads.wait_until_ended(meanwhile=self._interrupt)
        self._steps_aside = False
        try:
            yield
        finally:
            if has_ended:
                with suppress(RuntimeError):  # a new pid namespace allows no more threads
                    threads.start(self._run)

    def _interrupt(self) -> None:
        if session := self._session:
            session.stop_receiving()

    def _after_fork(self) -> None:
        """In a forked worker, drop the parent's connection and start a thread to make a new one."""
        self._hang_up()
        dumper.after_fork()
        self._dump_lock = unpatched.allocate_lock()
        self.name, self.wants_number = self.worker_name, self.workers_want_numbers
        self.started_at = time.monotonic()
        with suppress(RuntimeError):  # no more threads
            threads.start(self._run, WORKER_DELAY)

    def _run(self) -> None:
        pause = FIRST_PAUSE
        while not self._should_end():
            began = time.monotonic()
            with suppress(Exception):  # none of it is the program's concern
                self._serve()
            self._hang_up()
            if time.monotonic() - began > LONGEST_PAUSE:
                pause = FIRST_PAUSE
            self._rest(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _rest(self, seconds: float) -> None:
        while self.chore and seconds > 0:
            self.chore()
            unpatched.sleep(min(seconds, CHORE_POLL))
            seconds -= CHORE_POLL
        unpatched.sleep(max(seconds, 0))

    def _should_end(self) -> bool:
        return self._steps_aside or vars(sys).get("_ddms_agent", self) is not self

    def _hang_up(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            with suppress(OSError):
                session.close()

    def _say_goodbye(self) -> None:
        """Tell the daemon that this is an exit and no kill, unless a dump is under way."""
        session = self._session
        if session is not None and self._dump_lock.acquire(False):
            with suppress(OSError):
                session.push_if_idle(wire.goodbye(_uncaught_exception()))
            self._dump_lock.release()

    def _find_daemon(self) -> tuple[str, int] | str:
        """Return where to dial. A folder is read at each try, since the port may change."""
        if not self._folder:
            return self._address
        try:
            self._announced = _parse(announcement.agents_address(self._folder))
        except PermissionError:  # a worker that has dropped root goes by what its parent read
            if not self._announced:
                raise
        return self._announced

    def _check_daemon(self, connection: _socket.socket) -> None:
        """Raise `OSError` unless the connection has reached a daemon that we trust.

        If the system does not say who owns a port, only the data folder's live daemon will do.
        """
        try:
            trust.check_listener(connection, self._folder)
        except CannotTell:
            folder = self._data_dir or announcement.default_folder()
            if not announcement.is_served(folder):
                raise ConnectionError("no daemon runs, so another has the port") from None
            if _parse(announcement.agents_address(folder)) != connection.getpeername()[:2]:
                raise ConnectionError("the daemon listens elsewhere") from None

    def _serve(self) -> None:
        address = self._find_daemon()
        vm = "CPython {}.{}.{}".format(*sys.version_info)
        session = self._session = Session(
            address,
            self._check_daemon,
            name=self.name,
            runtime="python",
            vm=vm,
            wants_number=self.wants_number,
        )
        session.handlers[b"HPIF"] = lambda data: self._on_heap_info(session, data)
        session.handlers[b"HPGC"] = lambda _: self._on_collect(session)
        session.handlers[b"HPDS"] = lambda data: self._on_dump(session, data)
        if not _has_ctypes:
            return self._answer_requests(session)
        session.handlers[b"DSAL"] = _on_allocators
        with closing(WatchRequests()) as watching:
            session.handlers[b"DSWB"] = watching.on_begin
            session.handlers[b"DSWE"] = watching.on_end
            return self._answer_requests(session)

    def _answer_requests(self, session: Session) -> None:
        self._report_when = NEVER
        while not self._should_end():
            patience = None if self._report_when == NEVER else COLLECTION_POLL
            if session.has_request(CHORE_POLL if self.chore else patience):
                session.serve_one()
            if self.chore:
                self.chore()
            self._report_collection(session)

    def _on_heap_info(self, session: Session, data: bytes) -> bytes:
        if len(data) != 1 or data[0] > EVERY_GC:
            raise AgentError("HPIF takes one byte, from 0 to 3")
        if data[0] == NOW:
            session.push(self._heap_info(NOW))
        else:
            self._report_when, self._collections_seen = data[0], _full_collections()
        return b""

    def _on_collect(self, session: Session) -> bytes:
        gc.collect()
        self._report_collection(session)
        return b""

    def _on_dump(self, session: Session, data: bytes) -> bytes:
        with self._dump_lock:
            dumper.dump(session, self._in_process or data == b"\1", self._dump_timeout)
        return b""

    def _report_collection(self, session: Session) -> None:
        """Push the heap's figures if the daemon wants them and a full collection has run.

        This is polled: a callback would run in the program's threads at every small collection.
        """
        if self._report_when != NEVER and _full_collections() != self._collections_seen:
            self._collections_seen = _full_collections()
            session.push(self._heap_info(self._report_when))
            if self._report_when == NEXT_GC:
                self._report_when = NEVER

    def _heap_info(self, reason: int) -> bytes:
        now = time.monotonic()
        if now >= self._limit_until:
            self._limit, self._limit_until = memory.limit(), now + LIMIT_LASTS
        resident, private = memory.usage()
        blocks = sys.getallocatedblocks() or None
        figures = self._limit, resident, private, blocks
        return wire.heap_info(reason, int(now * 1000), *figures, machine_bytes=self._machine_bytes)


def _on_allocators(data: bytes) -> bytes:
    """Return the allocators' figures. Malloc's lock its arenas, so they are given only if asked."""
    _, private = memory.usage()
    unknown = None, None, None
    malloc = allocator_figures.malloc() if data == b"\1" else None
    small_objects = allocator_figures.small_objects()
    return wire.allocators(private, *(small_objects or unknown), *(malloc or unknown))


def _uncaught_exception() -> str:
    """Return the class name of the exception that is ending the program, or "".

    Debuggers and pytest leave theirs on `sys` too, and those do not count.
    """
    error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    reached_the_top = trace is not None and trace.tb_frame.f_back is None
    is_fatal = reached_the_top and isinstance(error, Exception) and not hasattr(sys, "ps1")
    return type(error).__name__ if is_fatal else ""


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


def program_name() -> str:
    spec = getattr(sys.modules.get("__main__"), "__spec__", None)
    if spec is not None:
        return str(spec.name).replace(".__main__", "")
    script = os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) else ""
    if script == "-m" and hasattr(sys, "orig_argv"):  # Python has not looked for the module yet
        word = sys.orig_argv[-len(sys.argv)]
        return word.partition("m")[2] if word.startswith("-") else word
    if script in ("", "-c", "-m", "-"):
        return "python"
    return script[: -len(".exe")] if script.lower().endswith(".exe") else script


def _parse(address: str) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    if not port.isdigit() or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address such as {DEFAULT_ADDRESS}")
    return host.strip("[]") or "127.0.0.1", int(port)
