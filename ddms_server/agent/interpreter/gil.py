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
from functools import lru_cache, partial
from itertools import chain
from operator import methodcaller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator

    Step = Callable[[], Any]

READ_SIZE = 64 << 10  # more than any figures that the kernel gives as a file

if sys.platform == "win32":
    libc = ctypes.PyDLL("ws2_32", use_last_error=True)
    _last_error, _NO_ROOM = ctypes.get_last_error, (errno.WSAEWOULDBLOCK,)
    _write_to_file = ctypes.PyDLL("ucrtbase", use_errno=True)._write
    _poll, _sleep, _write = libc.WSAPoll, ctypes.PyDLL("kernel32").Sleep, libc.send
    _Descriptor, _WRITABLE = ctypes.c_size_t, 0x10
else:
    libc = ctypes.PyDLL(None, use_errno=True)
    _last_error, _NO_ROOM = ctypes.get_errno, (errno.EAGAIN, errno.EINTR)
    _poll, _sleep, _write = libc.poll, partial(libc.poll, None, ctypes.c_ulong(0)), libc["write"]
    _Descriptor, _WRITABLE = ctypes.c_int, 0x4

# The last is the flags of `send`, which `write` ignores.
_write.argtypes = [_Descriptor, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int]
_POLLFD = struct.Struct(f"{_Descriptor._type_}hh0{_Descriptor._type_}")
_PollBuffer = type(ctypes.create_string_buffer(_POLLFD.size))
_ReadBuffer = type(ctypes.create_string_buffer(READ_SIZE))


def results_of(steps: Iterable[Step]) -> Iterator[Any]:
    """Call each step as the iterator is consumed.

    If the steps and the consumer are written in C, no bytecode runs until the last has returned.
    """
    return map(methodcaller("__call__"), steps)


def items_of(step: Step) -> Iterator[Any]:
    """Return an iterator over `step()`, which makes the call only when it is first asked."""
    return chain.from_iterable(results_of([step]))


def sleep_step(seconds: float) -> Step:
    return partial(_sleep, round(seconds * 1000))


def read_file(path: str) -> bytes:
    """Return the start of a file, or nothing if it cannot be read."""
    if (fd := libc.open(os.fsencode(path), os.O_RDONLY | os.O_CLOEXEC)) < 0:
        return b""
    count = libc.read(fd, buffer := _ReadBuffer(), ctypes.c_size_t(READ_SIZE))
    libc.close(fd)
    return bytes(memoryview(buffer)[: max(count, 0)])


def write_file(path: str, data: bytes) -> None:
    """Write to a file that exists, if that is allowed."""
    if (fd := libc.open(os.fsencode(path), os.O_WRONLY | os.O_CLOEXEC)) >= 0:
        _write(fd, data, len(data), 0)
        libc.close(fd)


def write_some(fd: int, data: bytes, patience: float) -> int:
    """Write what a file or a non-blocking socket takes within `patience` seconds.

    Returns the count of bytes, which is 0 if it had no room.
    """
    request = _PollBuffer.from_buffer_copy(_POLLFD.pack(fd, _WRITABLE, 0))
    if not _poll(request, ctypes.c_ulong(1), max(0, round(patience * 1000))):
        return 0
    count = int(_write(fd, data, len(data), 0))
    if count >= 0:
        return count
    code = _last_error()
    if code in _NO_ROOM:
        return write_some(fd, data, patience)
    raise OSError(code, os.strerror(code))


if sys.platform == "win32":

    def write_all_to_file(fd: int, data: bytes) -> None:
        """Write to a file, which `write_some` cannot do here. Raises `OSError`."""
        if _write_to_file(fd, data, len(data)) != len(data):
            code = ctypes.get_errno() or errno.ENOSPC
            raise OSError(code, os.strerror(code))


@lru_cache(maxsize=None)  # a new class at each request would look like the program's leak
def signature(result: Any, *arguments: Any) -> Any:
    """Return the class of the C functions that have these types, and keep the GIL."""
    return ctypes.PYFUNCTYPE(result, *arguments)


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    """Return a function of CPython's with these types. `ctypes.pythonapi` would share them."""
    return signature(result, *arguments)((name, ctypes.pythonapi))


def untrace_steps() -> list[Step]:
    """Return steps that keep the program's debugger or profiler out of this thread."""
    steps: list[Step] = [partial(sys.settrace, None), partial(sys.setprofile, None)]
    if sys.version_info >= (3, 12):  # `sys.monitoring` applies to every thread
        state = python_api("PyThreadState_Get", ctypes.c_void_p)()
        steps = [partial(python_api("PyThreadState_EnterTracing", None, ctypes.c_void_p), state)]
    return steps
