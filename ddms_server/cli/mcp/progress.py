"""Telling the client what a long call is doing."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

import trio

PACE = 0.5  # seconds; clients give up on a call that is silent for long

# It is given the seconds so far, no total, and a message.
Report = Callable[[float, None, str], Awaitable[None]]

_stages: ContextVar[list[str]] = ContextVar("stages")


def note_stage(stage: str) -> None:
    """Say what the present call is doing now."""
    _stages.get().append(stage)


@asynccontextmanager
async def reporting_progress(report: Report) -> AsyncIterator[None]:
    """Report the latest stage of the block again and again. A quick block reports nothing."""
    stages = ["working"]
    _stages.set(stages)

    async def keep_reporting() -> None:
        for count in itertools.count(1):
            await trio.sleep(PACE)
            await report(count * PACE, None, stages[-1])

    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_reporting)
        yield
        nursery.cancel_scope.cancel()
