"""What the interpreter holds at one instant, and a fork that keeps it.

The steps here are lazy chains of functions written in C. No bytecode runs while one is consumed,
so the interpreter cannot switch threads. That matters twice:

- `gc.get_objects` returns tuples that other threads are still filling, and such a thread fails
  if anyone else holds its tuple when it runs again. They must be dropped before it can.
- A forked child may run no bytecode until `PyOS_AfterFork_Child`, which frees the data of every
  other thread. That would hide it from the dump, and run its finalizers: a thread's database
  connection would say goodbye on the socket that the program still uses. So the snapshot, which
  keeps all that alive, is taken between the two. `os.fork` offers no such place.
"""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from functools import partial
from itertools import chain, compress, repeat, tee
from operator import attrgetter, is_not, methodcaller

from . import unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Iterator

_CO_OPTIMIZED = 1  # a function's frame; the locals of any other are a namespace with an owner
_call = methodcaller("__call__")
_flatten = chain.from_iterable
_is_thread_local = partial(type.__subclasscheck__, unpatched.thread_local)


class Snapshot:
    """Empty until `take` or `fork`."""

    def __init__(self) -> None:
        threads = vars(sys.modules["threading"])["_active"] if "threading" in sys.modules else {}
        tops = sys._current_frames()
        del tops[unpatched.get_ident()]
        self.stacks = [(threads.get(ident), _stack(top)) for ident, top in tops.items()]
        self.function_frames = [
            frame
            for _, frames in self.stacks
            for frame in frames
            if frame.f_code.co_flags & _CO_OPTIMIZED
        ]
        self.places = {
            id(frame): (frame.f_code, frame.f_lineno or 0)
            for _, frames in self.stacks
            for frame in frames
        }
        self.locals: list[dict[str, Any]] = []  # one for each of `function_frames`
        self.objects: list[object] = []  # all that the collector tracks, but for tuples
        self.thread_data: list[object] = []  # includes each thread's part of a `threading.local`

    def take(self) -> None:
        list(self._steps())
        if sys.version_info < (3, 13):
            for frame in self.function_frames:
                _forget_locals(frame)

    def fork(self) -> int:
        """Like `os.fork`, and the child has the snapshot taken and its collector off."""
        api, fork = ctypes.pythonapi, ctypes.PyDLL(None, use_errno=True).fork
        in_child = chain(
            map(_call, [gc.disable, gc.unfreeze]),
            self._steps(),
            map(_call, [api.PyOS_AfterFork_Child]),
        )
        in_parent = map(_call, [api.PyOS_AfterFork_Parent])
        pid, same_pid = tee(map(_call, [fork]))
        branch = _flatten(map({0: in_child}.get, same_pid, [in_parent]))
        results = list(chain(map(_call, [api.PyOS_BeforeFork]), pid, branch))
        if results[1] < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(results[1])

    def _steps(self) -> Iterator[Any]:
        tracked: list[object] = []
        not_tuples = compress(tracked, map(is_not, map(type, tracked), repeat(tuple)))
        thread_locals = compress(tracked, map(_is_thread_local, map(type, tracked)))
        their_tables = _flatten(map(gc.get_referents, thread_locals))
        steps: list[Callable[[], None]] = [
            partial(tracked.extend, _flatten(map(_call, [gc.get_objects]))),
            partial(self.objects.extend, not_tuples),
            partial(self.thread_data.extend, _flatten(map(gc.get_referents, their_tables))),
            partial(
                self.locals.extend, map(dict, map(attrgetter("f_locals"), self.function_frames))
            ),
            tracked.clear,
        ]
        return map(_call, steps)


def can_fork() -> bool:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    return has_gil and hasattr(os, "fork") and hasattr(ctypes.pythonapi, "PyOS_BeforeFork")


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _forget_locals(frame: FrameType) -> None:
    """Reading `f_locals` left a copy on the frame, which would keep old values alive."""
    copy, code = frame.f_locals, frame.f_code
    if sys.getrefcount(copy) == 3 and frame.f_trace is None:  # so the program does not use it
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            copy.pop(name, None)
