"""The client for trio and asyncio code."""

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread

from ddms_server.client.blocking import POLL, Client, Progress, Target
from ddms_server.model import questions
from ddms_server.model.questions import SHOWN_AT_ONCE, SQL_TIMEOUT
from ddms_server.model.values import Dump, HeapFigures, Process, Status, Verification

P = ParamSpec("P")
T = TypeVar("T")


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

    async def status(self) -> Status:
        return await _in_thread(self._client.status)

    async def stop(self) -> None:
        await _in_thread(self._client.stop)

    async def processes(self) -> list[Process]:
        return await _in_thread(self._client.processes)

    async def wait_for(self, target: str | int, timeout: float = 30) -> Process:
        deadline = anyio.current_time() + timeout
        while True:
            last_try = anyio.current_time() >= deadline
            if process := await _in_thread(self._client._look_for, target, last_try=last_try):
                return process
            await anyio.sleep(POLL)

    async def attach(
        self,
        target: str,
        *,
        assume_ddm: bool = False,
        keep_trying: bool = False,
    ) -> Process | None:
        return await _in_thread(
            self._client.attach,
            target,
            assume_ddm=assume_ddm,
            keep_trying=keep_trying,
        )

    async def detach(self, target: Target) -> None:
        await _in_thread(self._client.detach, target)

    async def heap(self, target: Target) -> HeapFigures:
        return await _in_thread(self._client.heap, target)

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

    async def gc(self, target: Target) -> None:
        await _in_thread(self._client.gc, target)

    async def reset(self, target: Target) -> None:
        await _in_thread(self._client.reset, target)

    async def dump(
        self,
        target: Target,
        *,
        gc: bool = True,
        in_process: bool = False,
        risk_oom_kill: bool = False,
        redact: bool = False,
        compress: bool = False,
        labels: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> Dump:
        return await _in_thread(
            self._client.dump,
            target,
            gc=gc,
            in_process=in_process,
            risk_oom_kill=risk_oom_kill,
            redact=redact,
            compress=compress,
            labels=labels,
            progress=_in_loop(progress),
        )

    async def dumps(
        self,
        *,
        process: str | None = None,
        host: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | None = None,
        limit: int | None = None,
    ) -> list[Dump]:
        return await _in_thread(
            self._client.dumps, process=process, host=host, labels=labels, since=since, limit=limit
        )

    async def get_dump(self, dump: Dump | str) -> Dump:
        return await _in_thread(self._client.get_dump, dump)

    async def download(
        self, dump: Dump | str, to: str | os.PathLike[str], *, progress: Progress | None = None
    ) -> Path:
        return await _in_thread(self._client.download, dump, to, progress=_in_loop(progress))

    async def import_dump(
        self, pieces: Iterable[bytes], name: str, *, labels: Mapping[str, str] | None = None
    ) -> Dump:
        """`pieces` is iterated on a worker thread, so it may block."""
        return await _in_thread(
            self._client.import_dump, _until_cancelled(pieces), name, labels=labels
        )

    async def analyze(self, dump: Dump | str) -> dict[str, Any]:
        return await _in_thread(self._client.analyze, dump)

    async def why(self, dump: Dump | str, what: str | int) -> list[dict[str, Any]]:
        return list(await self._ask(questions.Why(str(what)), dump))

    async def objects(
        self,
        dump: Dump | str,
        class_name: str,
        *,
        subclasses: bool = False,
        skip: int = 0,
        top: int | None = None,
    ) -> list[dict[str, Any]]:
        return list(await self._ask(questions.Objects(class_name, subclasses, skip, top), dump))

    async def show(
        self, dump: Dump | str, what: str | int, *, skip: int = 0, top: int | None = SHOWN_AT_ONCE
    ) -> dict[str, Any]:
        return dict(await self._ask(questions.Show(str(what), skip, top), dump))

    async def threads(
        self, dump: Dump | str, *, skip: int = 0, top: int | None = None
    ) -> list[dict[str, Any]]:
        return list(await self._ask(questions.Threads(skip, top), dump))

    async def sql(
        self,
        dump: Dump | str,
        query: str,
        *,
        skip: int = 0,
        top: int | None = None,
        timeout: float = SQL_TIMEOUT,
        memory: int | None = None,
    ) -> list[dict[str, Any]]:
        return list(await self._ask(questions.Sql(query, skip, top, timeout, memory), dump))

    async def verify(self, dump: Dump | str) -> Verification:
        return await _in_thread(self._client.verify, dump)

    async def remove(self, dump: Dump | str, *, from_archive: bool = False) -> Dump:
        return await _in_thread(self._client.remove, dump, from_archive=from_archive)

    async def trend(
        self,
        process: str,
        *,
        by: str | None = None,
        host: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | None = None,
    ) -> dict[str, Any]:
        return await _in_thread(
            self._client.trend, process, by=by, host=host, labels=labels, since=since
        )

    async def timeline(
        self,
        to: str | os.PathLike[str],
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        process: Target | None = None,
    ) -> Path:
        return await _in_thread(
            self._client.timeline, to, since=since, until=until, process=process
        )

    async def clear_timeline(self) -> None:
        await _in_thread(self._client.clear_timeline)

    async def _ask(self, question: questions.Question, dump: Dump | str) -> Any:
        """A cancelled question's job ends at its next sign of life, within ten seconds."""
        answer = await _in_thread(
            self._client._ask,
            question,
            dump,
            progress=lambda _: anyio.from_thread.check_cancelled(),
        )
        return answer.value


async def _in_thread(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    # A limiter of its own, so that long dumps take no threads from the rest of the program.
    return await anyio.to_thread.run_sync(
        partial(call, *args, **kwargs), abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )


def _in_loop(progress: Progress | None) -> Progress:
    def report(dump: Dump) -> None:
        anyio.from_thread.check_cancelled()
        if progress:
            anyio.from_thread.run_sync(progress, dump)

    return report


def _until_cancelled(pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        anyio.from_thread.check_cancelled()
        yield piece
