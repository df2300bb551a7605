"""Doing things without letting another thread run.

The interpreter switches threads between bytecodes, and in calls that release the GIL, as nearly
all of `os`, `socket` and `time` do. So there are two tools here: a way to run several steps with no
bytecode between them, and system calls made through `ctypes.PyDLL`, which keeps the GIL.
"""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
from functools import partial
from itertools import chain
from operator import methodcaller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator

    Step = Callable[[], Any]

if sys.platform == "win32":
    libc = ctypes.PyDLL("ws2_32", use_errno=True)
    _poll, _sleep = libc.WSAPoll, ctypes.PyDLL("kernel32").Sleep
    _Descriptor, READABLE, WRITABLE = ctypes.c_size_t, 0x100, 0x10
else:
    libc = ctypes.PyDLL(None, use_errno=True)
    _poll, _sleep = libc.poll, partial(libc.poll, None, ctypes.c_ulong(0))
    _Descriptor, READABLE, WRITABLE = ctypes.c_int, 0x1, 0x4

_send = libc.send
_send.argtypes = [_Descriptor, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int]
_POLLFD = struct.Struct(f"{_Descriptor._type_}hh0{_Descriptor._type_}")
_PollBuffer = type(ctypes.create_string_buffer(_POLLFD.size))


def exists() -> bool:
    """False in a free-threaded build that runs without the GIL."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def results_of(steps: Iterable[Step]) -> Iterator[Any]:
    """Call each step as the iterator is consumed.

    If the steps and the consumer are written in C, no bytecode runs until the last has returned.
    """
    return map(methodcaller("__call__"), steps)


def items_of(step: Step) -> Iterator[Any]:
    """Like `iter(step())`, but the call is made only when the first item is asked for."""
    return chain.from_iterable(results_of([step]))


def sleep_step(seconds: float) -> Step:
    return partial(_sleep, round(seconds * 1000))


def wait_step(fd: int, event: int, seconds: float) -> Step:
    """A step that waits until a socket is READABLE or WRITABLE. It returns 0 if time ran out."""
    request = _PollBuffer.from_buffer_copy(_POLLFD.pack(fd, event, 0))
    return partial(_poll, request, ctypes.c_ulong(1), max(0, round(seconds * 1000)))


def send_some(fd: int, data: bytes) -> int:
    """Send what fits into a non-blocking socket that is writable, and return the count."""
    count = int(_send(fd, data, len(data), 0))
    if count >= 0:
        return count
    code = ctypes.get_errno()
    if code in (errno.EAGAIN, errno.EINTR):
        return 0
    raise OSError(code, os.strerror(code))


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    """A function of CPython's. Those of `ctypes.pythonapi` share their types with the program."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))
