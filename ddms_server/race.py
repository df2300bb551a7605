"""Waiting for the first, or for all, of several things."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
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


async def all_of(*runners: Callable[[], Awaitable[object]]) -> None:
    """Run them side by side. The first error is raised, not in a group, and cancels the rest."""
    errors: list[Exception] = []

    async def run(runner: Callable[[], Awaitable[object]]) -> None:
        try:
            await runner()
        except Exception as error:
            errors.append(error)
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for runner in runners:
            nursery.start_soon(run, runner)
    if errors:
        raise errors[0]


@asynccontextmanager
async def alongside(helper: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Run `helper` until the block ends, even under cancellation. Errors are not put in a group."""
    helping = trio.CancelScope(shield=True)
    failure: BaseException | None = None

    async def run() -> None:
        with helping:
            await helper()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run)
        try:
            yield
        except BaseException as error:
            failure = error
        helping.cancel()
    if failure:
        raise failure
