"""The client for trio and asyncio code."""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread

from ddms_server.client.blocking import POLL, Client, Progress, Target
from ddms_server.client.questions import QuestionMethod, as_method_for, ask
from ddms_server.model import questions
from ddms_server.model.questions import Question
from ddms_server.model.values import Dump, HeapFigures, Process

P = ParamSpec("P")
T = TypeVar("T")


def _threaded(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """Return an async method that runs one of `Client`'s on a thread, and has its signature."""
    takes_progress = "progress" in inspect.signature(method).parameters

    @wraps(method)
    async def call(self: "AsyncClient", /, *args: Any, **kwargs: Any) -> T:
        if takes_progress:
            kwargs["progress"] = _in_loop(kwargs.get("progress"))
        return await _in_thread(method, self._client, *args, **kwargs)

    return call


def _asking(kind: Callable[P, Question[T]]) -> QuestionMethod[P, Coroutine[Any, Any, T]]:
    """Return an async method that asks this kind of question of one dump."""

    async def method(
        self: "AsyncClient", dump: Dump | str, *args: P.args, **kwargs: P.kwargs
    ) -> Any:
        return await self._ask(kind(*args, **kwargs), dump)

    return as_method_for(kind, method)


class AsyncClient:
    """`Client`, method for method. Progress callbacks run in the event loop.

    A cancelled call returns at once. The daemon still finishes a dump that it was asked for; a
    cancelled download leaves no file, and a cancelled import is kept as `partial`.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._client = Client(data_dir, url=url, token=token)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._client.__exit__()

    status = _threaded(Client.status)
    stop = _threaded(Client.stop)
    processes = _threaded(Client.processes)
    attach = _threaded(Client.attach)
    detach = _threaded(Client.detach)
    heap = _threaded(Client.heap)
    gc = _threaded(Client.gc)
    reset = _threaded(Client.reset)
    dump = _threaded(Client.dump)
    dumps = _threaded(Client.dumps)
    get_dump = _threaded(Client.get_dump)
    download = _threaded(Client.download)
    analyze = _threaded(Client.analyze)
    verify = _threaded(Client.verify)
    remove = _threaded(Client.remove)
    trend = _threaded(Client.trend)
    timeline = _threaded(Client.timeline)
    clear_timeline = _threaded(Client.clear_timeline)

    histogram = _asking(questions.HistogramQuestion)
    why = _asking(questions.WhyQuestion)
    objects = _asking(questions.ObjectsQuestion)
    show = _asking(questions.ShowQuestion)
    threads = _asking(questions.ThreadsQuestion)
    sql = _asking(questions.SqlQuestion)

    async def diff(
        self, before: Dump | str, after: Dump | str, *later: Dump | str
    ) -> dict[str, Any]:
        """Return what `ddms diff --json` prints for these dumps, which are given earliest first."""
        return dict(await self._ask(questions.DiffQuestion(), before, after, *later))

    async def wait_for(self, target: str | int, timeout: float = 30) -> Process:
        deadline = anyio.current_time() + timeout
        while True:
            last_try = anyio.current_time() >= deadline
            if process := await _in_thread(self._client._look_for, target, last_try=last_try):
                return process
            await anyio.sleep(POLL)

    async def watch(
        self, target: Target, every: float | None = None
    ) -> AsyncGenerator[HeapFigures]:
        figures = self._client.watch(target, every)
        try:
            while sample := await _in_thread(lambda: next(figures, None)):
                yield sample
        finally:
            with suppress(ValueError):  # an abandoned thread is in it, and will drop it
                figures.close()

    async def import_dump(
        self,
        pieces: Iterable[bytes],
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        taken: datetime | None = None,
    ) -> Dump:
        """Store bytes as a dump. `pieces` is iterated on a worker thread, so it may block."""
        return await _in_thread(
            self._client.import_dump, _until_cancelled(pieces), name, labels=labels, taken=taken
        )

    async def _ask(self, question: Question[Any], *dumps: Dump | str) -> Any:
        """Return the answer's value. If cancelled, its job ends within ten seconds."""
        asking = partial(ask, progress=lambda _: anyio.from_thread.check_cancelled())
        return (await _in_thread(asking, self._client._transport, question, *dumps)).value


async def _in_thread(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    # A limiter of its own, so that long dumps take no threads from the rest of the program.
    return await anyio.to_thread.run_sync(
        partial(call, *args, **kwargs), abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )


def _in_loop(progress: Progress | None) -> Progress:
    """Return a callback for a thread, which calls `progress` in the loop or ends the thread."""

    def report(dump: Dump) -> None:
        anyio.from_thread.check_cancelled()
        if progress:
            anyio.from_thread.run_sync(progress, dump)

    return report


def _until_cancelled(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        anyio.from_thread.check_cancelled()
        yield piece
