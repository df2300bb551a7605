"""Calls to a bucket, on threads of their own: a hung one takes none from the rest of the daemon."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

MOST_THREADS = 32

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_limiter = trio.lowlevel.RunVar[trio.CapacityLimiter]("archive threads")


async def in_thread(call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Cancelling does not wait for the call to end."""
    try:
        limiter = _limiter.get()
    except LookupError:
        _limiter.set(limiter := trio.CapacityLimiter(MOST_THREADS))
    return await trio.to_thread.run_sync(call, *arguments, abandon_on_cancel=True, limiter=limiter)
