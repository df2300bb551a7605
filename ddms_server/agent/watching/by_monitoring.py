"""Getting the program's events from `sys.monitoring`, from Python 3.12 on.

Every function is heard at first, since any may have an alias of a holder. One that has nothing to
do with them is soon switched off, and runs at its full speed again.
"""

from __future__ import annotations

import sys
from sys import _getframe  # which an exit takes from `sys` while finalizers still run

from ..link.session import AgentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

    from .observer import Observer

FREE_TOOLS = (3, 4)  # the others are meant for debuggers, coverage, profilers and optimisers
IDLE_EVENTS = 2000  # of a function: enough for a loop to get to the branch that adds


class _Heard:
    """The count of one function's events. It holds the code, so that its id is not reused."""

    def __init__(self, code: CodeType, *, is_involved: bool) -> None:
        self.code, self.is_involved = code, is_involved
        self.events = 0


class Monitoring:
    def __init__(self, observer: Observer) -> None:
        self.has_missed_threads = False
        self._observer = observer
        self._api: Any = vars(sys)["monitoring"]
        self._heard: dict[int, _Heard] = {}
        events = self._api.events
        self._events = events.LINE, events.PY_RETURN, events.PY_YIELD

    def start(self) -> None:
        """Begin to hear events. Raises `AgentError` if other tools have taken every place."""
        free = [tool for tool in FREE_TOOLS if self._api.get_tool(tool) is None]
        if not free:
            raise AgentError("other tools have taken all of sys.monitoring")
        self._tool = free[0]
        self._api.use_tool_id(self._tool, "ddms")
        for event in self._events:
            self._api.register_callback(self._tool, event, self._on_event)
        self._api.set_events(self._tool, sum(self._events))

    def renew(self) -> None:
        """Do nothing: what was switched off has been heard enough."""

    def stop(self) -> None:
        if self._api.get_tool(self._tool) != "ddms":  # a fork came in the midst of this
            return
        self._api.set_events(self._tool, 0)
        for event in self._events:
            self._api.register_callback(self._tool, event, None)
        for heard in list(self._heard.values()):  # or it would stay switched off in the next watch
            self._api.set_local_events(self._tool, heard.code, self._events[0])
            self._api.set_local_events(self._tool, heard.code, 0)
        self._api.free_tool_id(self._tool)
        self._heard.clear()

    def _on_event(self, code: CodeType, line: int, *result: object) -> object:
        """Take in a line that is about to run; or, if there is a `result`, that a frame is left."""
        try:
            return self._hear(code, _getframe(1), None if result else line)
        except RecursionError:  # ours are the frames too many; the program may need the last ones
            self._observer.is_over = self._observer.has_missed = True
            self._api.set_events(self._tool, 0)
            return None

    def _hear(self, code: CodeType, frame: FrameType, next_line: int | None) -> object:
        observer = self._observer
        heard = self._heard.get(id(code))
        if not heard:
            heard = self._heard[id(code)] = _Heard(code, is_involved=observer.has_line_in(code))
        if observer.is_over:
            return self._api.DISABLE
        credit = observer.credit
        if heard.is_involved:
            if credit.left() < 0:
                observer.is_over = observer.has_missed = True
        elif heard.events > IDLE_EVENTS or credit.left() < credit.reserve:
            observer.has_gap = True
            return self._api.DISABLE
        heard.is_involved |= observer.step(frame, id(frame), next_line)
        heard.events += 1
        return None
