"""A watch from its start to its end, which comes by the program's own clock at the latest."""

from __future__ import annotations

import ctypes
import os
import sys
from collections import namedtuple
from time import perf_counter

from ..interpreter import gil, threads, unpatched
from ..link.session import AgentError
from . import containers
from .credit import Credit
from .observer import Observer
from .tally import Tally

if sys.version_info >= (3, 12):
    from .by_monitoring import Monitoring as Events
else:
    from .by_tracing import Tracing as Events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

POLL = 0.05  # seconds; each look takes the GIL from the program

UNFOUND = "A holder's length could not be watched, so its lines' counts are how often they ran."
TRACED = "Threads that a debugger or coverage is tracing were not watched."
SLICED = "To spare the program, only a part of its work was watched."

# The ids, in a dump, of a holder's `containers` and of the `way` to them; and a `Tally`'s `lines`.
Holder = namedtuple("Holder", "containers way lines")
# The `lines` are `SeenLine`s. Unless it `is_whole`, each may have run more often than was seen.
Seen = namedtuple("Seen", "lines is_whole seconds notes")

_in_force: list[Watch] = vars(sys).setdefault("_ddms_watches", [])  # of any agent
_audit = gil.python_api("PySys_Audit", ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p)


class Watch:
    """A running watch. Make it in a thread of ours; that begins it, or raises `AgentError`."""

    def __init__(self, holders: list[Holder], seconds: float) -> None:
        _refuse_if_harmful()
        credit, held = Credit(), containers.Held()
        places = [held.take(containers.find(set(e.containers), set(e.way))) for e in holders]
        lengths = list(map(len, held.sized))
        tallies = [Tally(at, lengths, each.lines) for at, each in zip(places, holders)]
        self._observer = Observer(held, tallies, credit, seconds)
        self._deadline = self._observer.began + seconds
        self._ended = self._observer.began
        self._lock = unpatched.allocate_lock()
        self._events = Events(self._observer)
        with self._lock:
            self._start_keeper()
            try:
                self._events.start()
            except BaseException:
                self._observer.end()  # and so its keeper
                raise
            _in_force.append(self)

    def end(self) -> None:
        """Take all of ours out of the program, unless that has been done."""
        with self._lock:
            if self in _in_force:
                self._ended = perf_counter()
                self._observer.end()
                self._events.stop()
                _in_force.remove(self)

    def results(self) -> list[Seen]:
        """End the watch, and return what was seen of each holder."""
        self.end()
        return list(map(self._seen_by, self._observer.tallies))

    def _start_keeper(self) -> None:
        """Return once its thread runs, whose first lines would otherwise pass for the program's."""
        is_starting = unpatched.allocate_lock()
        is_starting.acquire()
        try:
            threads.start(lambda: self._keep(on_start=is_starting.release))
        except RuntimeError:
            raise AgentError("the program may start no more threads") from None
        is_starting.acquire()

    def _keep(self, on_start: Callable[[], None]) -> None:
        on_start()
        try:
            while not self._observer.is_over:
                with self._lock:
                    self._look_after()
                unpatched.sleep(POLL)
        finally:
            self.end()

    def _look_after(self) -> None:
        observer = self._observer
        if observer.is_over:
            return
        if perf_counter() > self._deadline or _has_audit_hooks():
            observer.is_over = observer.has_missed = True
        else:
            observer.is_alone &= threads.is_program_alone()
            observer.free_dropped()
            self._events.renew()

    def _seen_by(self, tally: Tally) -> Seen:
        observer = self._observer
        lines, is_whole = tally.result(has_seen_all=not observer.has_missed)
        notes = []
        if self._events.has_missed_threads:
            notes.append(TRACED)
        elif lines and not tally.places:
            notes.append(UNFOUND)
        elif observer.has_gap and not is_whole:
            notes.append(SLICED)
        return Seen(lines, is_whole, self._ended - observer.began, notes)


def _refuse_if_harmful() -> None:
    if _in_force:
        raise AgentError("another check is watching it")
    if _has_audit_hooks():
        raise AgentError("it has audit hooks, which watching would run at each line")


def _has_audit_hooks() -> bool:
    """Return whether the program has audit hooks.

    Only then is an event's format read, and a bad format runs no hook.
    """
    try:
        _audit(b"ddms", b"?")
    except SystemError:
        return True
    return False


def _after_fork() -> None:
    """In a worker that the program has forked, end the watch, whose thread is not there."""
    for watch in list(_in_force):
        watch._lock = unpatched.allocate_lock()  # which that thread may have held
        watch.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
