"""What the interpreter holds at one instant.

A snapshot keeps the program's objects alive, which a running program could notice: a finalizer
would come late, or a `bytearray` could not grow while a `memoryview` of it lives on. So one is
filled only where the program does not run, in a forked child or during a pause.

It is filled by steps that run no bytecode, for two reasons:

- A forked child may run none before `PyOS_AfterFork_Child`, and the snapshot must come first.
- `gc.get_objects` returns tuples that other threads are still filling, and such a thread fails
  if anyone else holds its tuple when it runs again. They must be dropped before it can.
"""

from __future__ import annotations

import gc
import sys
from functools import partial
from itertools import compress, repeat, starmap
from operator import is_not

from . import frames, gil, reflect, unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Callable

_is_thread_local = partial(type.__subclasscheck__, unpatched.thread_local)


class Snapshot:
    """Empty until `take`, or until the `capture_steps` have run and `complete` has been called."""

    def __init__(self) -> None:
        self.objects: list[object] = []  # all that the collector tracks, but for tuples
        self.thread_tables: dict[int, list[Any]] = {}  # by the id of a `threading.local`
        self.stacks: list[tuple[object, list[FrameType]]] = []  # with a thread, greenlet or None
        self.places: dict[int, tuple[CodeType, int]] = {}  # code and line, by the frame's id
        self.released_with: list[Any] = []  # lists and dicts that others fill with its objects
        self._thread_locals: list[object] = []
        self._behind_thread_locals: list[list[object]] = []  # two references away from each
        self._threads: dict[int, object] = {}
        self._top_frames: dict[int, FrameType] = {}
        self._thread_stacks: list[list[FrameType]] = []  # one for each of `_top_frames`

    def take(self) -> None:
        list(gil.results_of(self.capture_steps(frames.top_frames_step)))
        self.complete()

    def capture_steps(
        self, top_frames_step: Callable[[dict[int, FrameType]], gil.Step]
    ) -> list[gil.Step]:
        """Until they run, the steps hold nothing that the program could free."""
        threading = sys.modules.get("threading")
        threads = vars(threading).get("_active", {}) if threading else {}
        tracked: list[Any] = []
        not_tuples = compress(tracked, map(is_not, map(type, tracked), repeat(tuple)))
        thread_locals = compress(tracked, map(_is_thread_local, map(type, tracked)))
        behind = starmap(gc.get_referents, map(gc.get_referents, self._thread_locals))
        stacks = frames.stacks_below(gil.items_of(self._top_frames.values))
        of_objects: list[gil.Step] = [
            partial(tracked.extend, gil.items_of(gc.get_objects)),
            partial(self.objects.extend, not_tuples),
            partial(self._thread_locals.extend, thread_locals),
            partial(self._behind_thread_locals.extend, behind),
            tracked.clear,
        ]
        of_frames: list[gil.Step] = [
            partial(self._threads.update, threads),
            top_frames_step(self._top_frames),
            partial(self._top_frames.pop, unpatched.get_ident(), None),
            partial(self._thread_stacks.extend, stacks),
        ]
        # Without the GIL the threads run on, and reading a running frame can crash the program.
        return of_objects + of_frames if gil.exists() else of_objects

    def complete(self) -> None:
        for local, behind in zip(self._thread_locals, self._behind_thread_locals):
            of_class = reflect.class_dict(type(local))
            tables = [each for each in behind if type(each) is dict and each is not of_class]
            self.thread_tables[id(local)] = tables
        self._thread_locals.clear()  # or they would seem to be held from C
        self._behind_thread_locals.clear()
        self.stacks += zip(map(self._threads.get, self._top_frames), self._thread_stacks)
        if gil.exists():
            self.stacks += frames.suspended_greenlets(self.objects)
        for _, stack in self.stacks:
            self.places.update((id(frame), (frame.f_code, frame.f_lineno or 0)) for frame in stack)

    def release(self) -> None:
        """Let go of everything now. We hold all objects, our own too, so there are cycles."""
        for held in [*self.released_with, *vars(self).values()]:
            held.clear()
