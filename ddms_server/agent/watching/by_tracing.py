"""Getting the program's events by tracing its threads, before Python 3.12.

Tracing slows all that a thread does. So a thread takes its own tracer out when the observer's
credit runs low, and gets it back when that has grown again.
"""

from __future__ import annotations

import sys
from sys import _getframe, settrace  # which an exit takes from `sys` while finalizers still run

from ..interpreter import reflect, tracers, unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .observer import Observer

TICK = 256  # events between two looks at the credit
IDLE_TICKS = 8  # of a thread that changes no holder, after which the reserve is not for it
LEAST_SLICE = 5000  # events; a shorter slice would seldom hold the whole of a request
DEPTH_TICK = 8  # calls between two looks at a thread's depth, which take a microsecond
SPARE_DEPTH = 64  # more than so many calls can use, with those of C between them, and then ours


class Tracing:
    """Gets events by giving each thread a trace function.

    A debugger's or coverage's tracer is left in place, and then it `has_missed_threads`.
    """

    def __init__(self, observer: Observer) -> None:
        self.has_missed_threads = False
        self._observer, self._credit = observer, observer.credit
        self._next_tick = TICK
        self._calls = 0
        self._idle_ticks: dict[int, int] = {}  # by thread
        self._involved: set[int] = set()
        self._has_untraced = True
        self._wanted_credit = 0.0

    def start(self) -> None:
        self._trace_all()
        threading = sys.modules.get("threading")
        if threading and reflect.module_attribute("threading", "_trace_hook") is None:
            reflect.instance_dict(threading)["_trace_hook"] = self

    def renew(self) -> None:
        """Give the threads their tracers back, if the program can afford that by now."""
        if self._has_untraced and self._credit.left() >= self._wanted_credit:
            self._trace_all()

    def stop(self) -> None:
        """Leave new threads alone. Each of the others takes its tracer out before its next line."""
        if not self._observer.has_missed:  # a debugger may have taken our place meanwhile
            self._look_for_other_tracers()
        if reflect.module_attribute("threading", "_trace_hook") is self:
            reflect.instance_dict(sys.modules["threading"])["_trace_hook"] = None

    def __call__(self, *_: object) -> None:
        """Take over from `sys.settrace`, by which `threading` gives us a new thread."""
        if self._observer.is_over or self._credit.left() < 0:
            self._leave_thread(wanted_credit=LEAST_SLICE)
        else:
            tracers.trace_own_thread(self)

    def __delitem__(self, event: slice) -> None:
        """Take in an event, in the form that `tracers` describes."""
        observer = self._observer
        if observer.is_over:
            settrace(None)
            return
        what = event.stop & tracers.WHAT
        if what == tracers.LINE:
            frame = _getframe(1)
            has_changed = observer.step(frame, event.start, frame.f_lineno)
        elif what == tracers.RETURN:
            has_changed = observer.step(_getframe(1), event.start, None)
        else:
            self._calls += what == tracers.CALL
            if self._calls >= DEPTH_TICK:
                self._end_if_near_recursion_limit()
            return
        if has_changed:
            self._involved.add(unpatched.get_ident())
        if self._credit.spent >= self._next_tick:
            self._tick()

    def _end_if_near_recursion_limit(self) -> None:
        """End the watch in time. Before 3.10, to catch a `RecursionError` makes the next fatal."""
        self._calls = 0
        if tracers.calls_left() < SPARE_DEPTH:
            self._observer.is_over = self._observer.has_missed = True

    def _tick(self) -> None:
        """Take this thread's tracer out, if the program cannot afford it any longer."""
        self._next_tick = self._credit.spent + TICK
        thread, credit = unpatched.get_ident(), self._credit.left()
        ticks = self._idle_ticks[thread] = self._idle_ticks.get(thread, 0) + 1
        is_unrelated = ticks > IDLE_TICKS and thread not in self._involved
        floor = self._credit.reserve if is_unrelated else 0
        if credit < floor:
            self._leave_thread(wanted_credit=floor + LEAST_SLICE)

    def _leave_thread(self, *, wanted_credit: float) -> None:
        settrace(None)
        self._note_gap()
        if not self._has_untraced or wanted_credit < self._wanted_credit:
            self._has_untraced, self._wanted_credit = True, wanted_credit

    def _trace_all(self) -> None:
        self._has_untraced = False
        tracers.trace_other_threads(self)
        self._look_for_other_tracers()

    def _look_for_other_tracers(self) -> None:
        if tracers.has_foreign_tracer():
            self.has_missed_threads = True
            self._note_gap()

    def _note_gap(self) -> None:
        self._observer.has_gap = self._observer.has_missed = True
