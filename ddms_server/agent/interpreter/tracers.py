"""Tracing threads that are already running, on Python 3.8 to 3.11, with no effect on their frames.

`sys.settrace` reaches only the thread that calls it. It also copies a frame's variables to its
`locals()` and back at each event, which changes what some programs compute. So the trace function
is one of CPython's own whose signature fits: `PySequence_DelSlice(tracer, frame, what)`. Each event
then arrives as `del tracer[address_of_frame:what]`. Unlike a callback of ctypes, this passes on an
exception from a signal handler.
"""

from __future__ import annotations

import ctypes
import gc
import sys
from ctypes import c_int, c_size_t, py_object
from functools import lru_cache
from itertools import accumulate, chain, compress, repeat, starmap, takewhile, tee
from operator import attrgetter
from sys import getrecursionlimit  # which an exit takes from `sys` while finalizers still run

from . import gil
from .pointers import WORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable, Iterator

CALL, LINE, RETURN = 0, 2, 3
WHAT = 0xFF  # it is passed as an int and read as a word, whose upper half may be anything

_own_state = gil.python_api("PyThreadState_Get", c_size_t)
_first_state = gil.python_api("PyInterpreterState_ThreadHead", c_size_t, c_size_t)
_next_state = gil.python_api("PyThreadState_Next", c_size_t, c_size_t, c_int)  # for `accumulate`
_set_own = gil.python_api("PyEval_SetTrace", None, c_size_t, py_object)
_FUNCTION = ctypes.cast(gil.python_api("PySequence_DelSlice", None), ctypes.c_void_p).value or 0


def trace_own_thread(tracer: object) -> None:
    _set_own(_FUNCTION, tracer)


def trace_other_threads(tracer: object) -> None:
    """Give the tracer to each other thread that has none. The program may have no audit hook."""
    offset = _function_offset()
    states, probed = tee(_other_states())
    untraced = compress(states, map((0).__eq__, _words(probed, offset)))
    if sys.version_info >= (3, 9):
        set_trace = gil.python_api("_PyEval_SetTrace", c_int, c_size_t, c_size_t, py_object)
        _all_at_once(map(set_trace, untraced, repeat(_FUNCTION), repeat(py_object(tracer))))
    else:
        _all_at_once(_handing_over(tracer, untraced, offset))


def has_foreign_tracer() -> bool:
    """Return whether a thread is traced by something else, such as a debugger or coverage."""
    functions = _all_at_once(_words(_other_states(), _function_offset()))
    return any(each not in (0, _FUNCTION) for each in functions)


def calls_left() -> int:
    """Return how many calls deeper this thread may go, before it meets the recursion limit."""
    after_interpreter = _own_state() + 3 * WORD
    if sys.version_info >= (3, 11):  # `recursion_remaining` follows two ints
        return c_int.from_address(after_interpreter + 2 * ctypes.sizeof(c_int)).value
    depth = c_int.from_address(after_interpreter + WORD).value  # which follows `frame`
    return getrecursionlimit() - depth


def _other_states() -> Iterator[int]:
    """Return an iterator over the other threads' states, which looks at none until it is asked."""
    own = _own_state()
    interpreter = c_size_t.from_address(own + 2 * WORD).value  # after `prev` and `next`
    first = map(_first_state, [interpreter])
    return filter(own.__ne__, takewhile(bool, accumulate(chain(first, repeat(0)), _next_state)))


def _all_at_once(steps: Iterable[Any]) -> list[Any]:
    """Return the results of steps that are all C. No thread can end meanwhile, and free its state.

    The collector is off for them, since a finalizer would let other threads run.
    """
    was_on: list[bool] = []
    results: list[Any] = []
    remember = map(was_on.append, gil.results_of([gc.isenabled]))
    switch_off = gil.results_of([gc.disable])
    switch_on = gil.results_of(compress([gc.enable], was_on))
    list(chain(remember, switch_off, map(results.append, steps), switch_on))
    return results


@lru_cache(maxsize=None)  # since it takes the tracer from the thread that calls it
def _function_offset() -> int:
    """Return the offset of `c_tracefunc` in a thread's state, by having ours take a known one."""
    state = _own_state()
    words = _words(range(state, state + 16 * WORD, WORD), offset=0)
    found: list[int] = []
    steps: list[Iterable[Any]] = [
        starmap(_set_own, [(_FUNCTION, None)]),
        map(found.append, words),
        map(sys.settrace, [None]),
    ]
    _all_at_once(chain(*steps))
    return found.index(_FUNCTION) * WORD


def _handing_over(tracer: object, states: Iterable[int], offset: int) -> Iterator[Any]:
    """Return steps that set the tracer in our own thread, and move it to another. For 3.8 alone.

    That has no call for it, and counts the tracers that its call has set.
    """
    own = repeat(_own_state())
    use_tracing, function, argument = offset - 2 * WORD, offset, offset + 2 * WORD
    first, second, third = tee(states, 3)
    return zip(
        _stores(c_size_t, first, function, _FUNCTION),
        _stores(c_size_t, second, argument, id(tracer)),
        _stores(c_int, third, use_tracing, 1),
        starmap(_set_own, repeat((_FUNCTION, py_object(tracer)))),
        _stores(c_size_t, own, function, 0),
        _stores(c_size_t, own, argument, 0),
    )


def _words(states: Iterable[int], offset: int) -> Iterator[int]:
    return map(attrgetter("value"), map(c_size_t.from_address, map(offset.__add__, states)))


def _stores(kind: Any, states: Iterable[int], offset: int, value: int) -> Iterator[None]:
    members = map(kind.from_address, map(offset.__add__, states))
    return map(setattr, members, repeat("value"), repeat(value))
