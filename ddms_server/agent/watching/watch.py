"""A watch from its start to its end, which comes by the program's own clock at the latest."""

from __future__ import annotations

import os
import sys
from collections import namedtuple
from time import perf_counter

from ..interpreter import threads, unpatched
from ..link.session import AgentError
from . import containers
from .credit import Credit
from .observer import Observer
from .tally import Tally

if sys.version_info >= (3, 12):
    from .by_monitoring import Monitoring as Events
else:
    from .by_tracing import Tracing as Events

POLL = 0.05  # seconds; each look takes the GIL from the program

UNFOUND = "A holder's length could not be watched, so its lines' counts are how often they ran."
TRACED = "Threads that a debugger or coverage is tracing were not watched."
SLICED = "To spare the program, only a part of its work was watched; the counts are of that part."

# The ids, in a dump, of a holder's `containers` and of the `way` to them; and a `Tally`'s `lines`.
Holder = namedtuple("Holder", "containers way lines")
# The `lines` are `SeenLine`s. For so many `seconds`, none can have changed the holder unseen.
Seen = namedtuple("Seen", "lines seconds notes")

_in_force: list[Watch] = vars(sys).setdefault("_ddms_watches", [])  # of any agent


class Watch:
    """It begins when it is made, which must be in a thread of ours. Raises `AgentError`."""

    def __init__(self, holders: list[Holder], seconds: float) -> None:
        _refuse_if_harmful()
        credit = Credit()
        tallies = [
            Tally(containers.find(set(each.containers), set(each.way)), each.lines)
            for each in holders
        ]
        self._observer = Observer(tallies, credit, seconds)
        self._deadline = self._observer.began + seconds
        self._ended = self._observer.began
        self._lock = unpatched.allocate_lock()
        self._events = Events(self._observer)
        self._events.start()
        _in_force.append(self)
        try:
            threads.start(self._keep)
        except RuntimeError:
            self.end()
            raise AgentError("the program may start no more threads") from None

    def end(self) -> None:
        """Take all of ours out of the program, unless that has been done."""
        with self._lock:
            if self in _in_force:
                self._take_out()

    def results(self) -> list[Seen]:
        """End the watch, and return what was seen of each holder."""
        self.end()
        return list(map(self._seen_by, self._observer.tallies))

    def _keep(self) -> None:
        try:
            while not self._observer.is_over and perf_counter() < self._deadline:
                with self._lock:
                    if not self._observer.is_over:
                        self._events.renew()
                unpatched.sleep(POLL)
        finally:
            self.end()

    def _take_out(self) -> None:
        self._ended = perf_counter()
        self._observer.end()
        self._events.stop()
        _in_force.remove(self)

    def _seen_by(self, tally: Tally) -> Seen:
        observer = self._observer
        lines, is_explained = tally.result()
        gap = None if is_explained else observer.first_gap
        notes = []
        if self._events.has_missed_threads and not (lines and is_explained):
            notes.append(TRACED)
        elif lines and not tally.is_measured:
            notes.append(UNFOUND)
        elif lines and (gap or observer.was_cut_short):
            notes.append(SLICED)
        return Seen(lines, (gap or self._ended) - observer.began, notes)


def _refuse_if_harmful() -> None:
    if _in_force:
        raise AgentError("another check is watching it")
    if _has_audit_hooks():
        raise AgentError("it has audit hooks, which watching would run at each line")


def _has_audit_hooks() -> bool:
    """Return whether it is known to have any. Up to 3.12, only then is an event's name checked."""
    if sys.version_info >= (3, 13):
        return False
    try:
        sys.audit(None)  # type: ignore[arg-type]
    except TypeError:
        return True
    return False


def _after_fork() -> None:
    """In a worker that the program has forked, end the watch, whose thread is not there."""
    for watch in list(_in_force):
        watch._take_out()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
