"""Waiting for whichever of several things happens first."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import outcome
import trio

T = TypeVar("T")


async def race(*runners: Callable[[], Awaitable[T]]) -> T:
    """Return or raise what the first to end does, not wrapped in a group, and cancel the rest."""
    ends: list[outcome.Outcome[T]] = []

    async def run(runner: Callable[[], Awaitable[T]]) -> None:
        try:
            ends.append(outcome.Value(await runner()))
        except Exception as error:
            ends.append(outcome.Error(error))
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for runner in runners:
            nursery.start_soon(run, runner)
    return ends[0].unwrap()
