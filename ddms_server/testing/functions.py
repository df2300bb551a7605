"""Asserting that a function does not leak, under any test runner or none."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing
from inspect import isasyncgen, isawaitable, iscoroutine, isgenerator

from ddms_server.model.errors import InvalidRequest
from ddms_server.testing.check import LeakCheck
from ddms_server.testing.outcome import DEFAULT_SECONDS, Outcome, terms_of


def assert_no_leaks(
    function: Callable[[], object],
    *,
    ignore: str | Iterable[str] = (),
    seconds: float = DEFAULT_SECONDS,
) -> None:
    """Call a function again and again, and raise `AssertionError` unless memory is seen to settle.

    The error names what grows. Holders that match a pattern of `ignore` may grow. The calls take
    about `seconds` at most. What the function raises is passed on.
    """
    __tracebackhide__ = True
    terms = terms_of(ignore=ignore, seconds=seconds)
    _refuse_if_undone(function())
    check = LeakCheck(terms)
    with closing(check.repeats()) as repeats:
        for _ in repeats:
            function()
    _conclude(check.outcome)


async def assert_no_leaks_async(
    function: Callable[[], Awaitable[object]],
    *,
    ignore: str | Iterable[str] = (),
    seconds: float = DEFAULT_SECONDS,
) -> None:
    """Do as `assert_no_leaks` does, but await each call, in the caller's event loop.

    The loop stands still while dumps are taken and compared.
    """
    __tracebackhide__ = True
    terms = terms_of(ignore=ignore, seconds=seconds)
    await function()
    check = LeakCheck(terms)
    with closing(check.repeats()) as repeats:
        for _ in repeats:
            await function()
            await _let_other_tasks_run()
    _conclude(check.outcome)


async def _let_other_tasks_run() -> None:
    """Give the loop a turn. Tasks and timers that were cancelled stay in it until it has one."""
    from anyio.lowlevel import checkpoint

    await checkpoint()


def _refuse_if_undone(result: object) -> None:
    """Raise `InvalidRequest` if a call has only returned its work, which would then pass unseen."""
    if iscoroutine(result):
        result.close()
    if isawaitable(result):
        raise InvalidRequest("the function is asynchronous; await `assert_no_leaks_async` instead")
    if isgenerator(result) or isasyncgen(result):
        raise InvalidRequest("the function returns a generator; give one that runs it to its end")


def _conclude(outcome: Outcome) -> None:
    __tracebackhide__ = True
    if outcome.verdict == "growing":
        raise AssertionError(outcome.text)
    if outcome.verdict == "unknown":
        raise AssertionError(f"Not checked for leaks. {outcome.text}")
