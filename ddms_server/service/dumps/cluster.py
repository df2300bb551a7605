"""Having jobs answered by a Dask cluster, whose workers read the dumps from the archive.

A job may run on any worker that has the memory for it. The scheduler remembers which one last
answered for a dump, and that worker gets the dump's later jobs from every daemon. Only a question
and a dump's URL are sent: workers have their own keys.
"""

import logging
import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import trio
from distributed import Client, KilledWorker

from ddms_server.fleet import dask_task
from ddms_server.model.errors import DdmsError
from ddms_server.model.fleet import ArchivedFile
from ddms_server.model.questions import WAITS_FOR_CLUSTER, Job
from ddms_server.model.values import Dump
from ddms_server.service.archive.archive import Archive
from ddms_server.system.analyser import WorkerReply

TIMEOUT = 5.0
HEARTBEAT = 1.0
POLL = 0.02
STAYS_CONNECTED = 60.0  # after its last job
FORGETTING_WAIT = 10.0
MOST_SENT = 64
MOST_LOST_WORKERS = 3  # for one job, which may be what kills them
MEMORY_RESOURCES = ("MEMORY", "memory")

T = TypeVar("T")
Workers = dict[str, dict[str, Any]]  # as the scheduler describes them, by address

log = logging.getLogger(__name__)
for _name in ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio"):
    _logger = logging.getLogger(_name)  # which would print a traceback for each lost connection
    _logger.handlers, _logger.propagate = [logging.NullHandler()], False


class _Lost(Exception):
    """The scheduler or the job's workers have gone, and the job must be sent again."""


class Cluster:
    def __init__(self, address: str, archive: Archive, nursery: trio.Nursery) -> None:
        self._address, self._archive = address, archive
        self._client: Any = None
        self._workers: Workers = {}
        self._error: str | None = None
        self._stages: dict[str, str | None] = {}  # by the key of each task that is under way
        self._jobs_without_workers = 0
        self._slots = trio.CapacityLimiter(MOST_SENT)
        self._threads = trio.CapacityLimiter(MOST_SENT + 1)
        self._first_turns = WeakValueDictionary[str, trio.Lock]()
        self._wanted_at = trio.current_time()
        nursery.start_soon(self._connect_when_wanted)

    def status(self) -> dict[str, Any]:
        return {"address": self._address, "error": self._error}

    @property
    def is_away(self) -> bool:
        return self._error is not None

    async def files_of(
        self, dumps: list[Dump], on_stage: Callable[[str], None]
    ) -> list[ArchivedFile] | None:
        """It waits for their uploads. None if the archive is not to have one of them."""
        files = []
        for dump in dumps:
            if dump.method == "file":  # which is only being viewed
                return None
            if self._archive.uploader.wants(dump):
                error = self._archive.uploader.error
                late = f"{WAITS_FOR_CLUSTER}, which reads from the archive: {error}"
                on_stage(late if error else "waiting for the dump to reach the archive")
            if not (file := await self._archive.file_once_sent(dump.id)):
                return None
            files.append(file)
        return files

    async def answer(
        self, job: Job, files: list[ArchivedFile], memory: int, on_stage: Callable[[str], None]
    ) -> WorkerReply:
        """Return a worker's reply to a job that lacks its files, or raise `DdmsError`.

        It waits while the cluster is away.
        """
        losses = 0
        while losses < MOST_LOST_WORKERS:
            client = await self._client_with_workers(on_stage)
            on_stage("waiting for a worker of the cluster")
            try:
                return await self._answer_near_index(client, job, files, memory, on_stage)
            except _Lost:
                await trio.sleep(2 * HEARTBEAT)  # to learn what is left
                losses += client is self._client
            except KilledWorker:
                break
        raise DdmsError("several of the cluster's workers died on this job; see their logs")

    async def forget(self, file: ArchivedFile) -> None:
        """Have the workers delete their copies of a dump that has left the archive.

        A worker that this does not reach finds that out for itself, a little later.
        """
        self._wanted_at = trio.current_time()
        with trio.move_on_after(FORGETTING_WAIT), suppress(Exception):  # as in `_send`
            while not (client := self._client) and not self._error:
                await trio.sleep(POLL)
            if client:
                await self._in_thread(
                    partial(client.run, dask_task.forget, file, on_error="ignore")
                )

    async def _client_with_workers(self, on_stage: Callable[[str], None]) -> Any:
        self._jobs_without_workers += 1
        try:
            while not self._client or not self._workers:
                self._wanted_at = trio.current_time()
                if self._error:
                    on_stage(f"{WAITS_FOR_CLUSTER}: {self._error}")
                await trio.sleep(POLL if self._error is None else HEARTBEAT / 4)
            return self._client
        finally:
            self._jobs_without_workers -= 1

    async def _answer_near_index(
        self,
        client: Any,
        job: Job,
        files: list[ArchivedFile],
        memory: int,
        on_stage: Callable[[str], None],
    ) -> WorkerReply:
        """While no worker has the dump's index, its jobs take turns, so that only one builds it."""
        entry = ["ddms", files[-1].checksum]
        send = partial(self._send, client, job, files, on_stage)
        async with self._first_turns.setdefault(files[-1].checksum, trio.Lock()):
            last = await self._ask_scheduler(client, "get_metadata", keys=entry, default=None)
            place = placement(self._workers, memory, last)
            if place["workers"] != [last]:
                worker, keys, value = await send(place)
                with suppress(_Lost):
                    await self._ask_scheduler(client, "set_metadata", keys=entry, value=worker)
                return WorkerReply(keys, value)
        _, keys, value = await send(place)
        return WorkerReply(keys, value)

    async def _send(
        self,
        client: Any,
        job: Job,
        files: list[ArchivedFile],
        on_stage: Callable[[str], None],
        place: dict[str, Any],
    ) -> dask_task.Outcome:
        key, future = f"ddms-{job.question.name}-{secrets.token_hex(8)}", None
        async with self._slots:
            self._stages[key] = None
            try:
                task = partial(dask_task.answer, key, job.to_json(), files)
                future = client.submit(task, key=key, **place)
                while not future.done():
                    if client is not self._client or not self._workers.keys() & place["workers"]:
                        raise _Lost
                    if stage := self._stages[key]:
                        on_stage(stage)
                    self._wanted_at = trio.current_time()
                    await trio.sleep(POLL)
                if future.status == "error":
                    raise _explained(await self._in_thread(partial(future.exception, TIMEOUT)))
                outcome: dask_task.Outcome = await self._in_thread(partial(future.result, TIMEOUT))
                return outcome
            except (DdmsError, KilledWorker):
                raise
            except Exception:  # the library has many ways to say that a connection has gone
                raise _Lost from None
            finally:
                del self._stages[key]
                if future:
                    future.release()  # which cancels it, if it has not ended

    async def _connect_when_wanted(self) -> None:
        while True:
            if self._is_wanted():
                try:
                    await self._stay_connected()
                except Exception:
                    self._note(f"the scheduler at {self._address} does not answer")
                    await trio.sleep(HEARTBEAT)
            else:
                self._error = None
                await trio.sleep(HEARTBEAT / 4)

    async def _stay_connected(self) -> None:
        connect = partial(Client, self._address, timeout=TIMEOUT, set_as_default=False, name="ddms")
        client: Any = await self._in_thread(connect)
        try:
            await self._in_thread(partial(client.subscribe_topic, dask_task.TOPIC, self._on_event))
            first = about = await self._ask_scheduler(client, "identity", n_workers=-1)
            demand = None
            while self._is_wanted() and about["id"] == first["id"]:
                self._client, self._workers = client, about["workers"]
                self._note(None if self._workers else f"{self._address} has no workers")
                demand = self._updated_demand(client, demand)
                await trio.sleep(HEARTBEAT)
                about = await self._ask_scheduler(client, "identity", n_workers=-1)
        finally:
            self._client, self._workers = None, {}
            with trio.move_on_after(HEARTBEAT, shield=True), suppress(Exception):
                await self._in_thread(client.close)

    def _updated_demand(self, client: Any, demand: Any) -> Any:
        """Return a task that any worker may run, for as long as jobs wait for a first worker.

        A cluster that scales from zero starts one only for a task. This one keeps the new worker
        busy until our jobs reach it, which can be placed only once its size is known.
        """
        is_needed = self._jobs_without_workers and not self._workers
        if demand and (demand.done() or not self._jobs_without_workers):
            demand.release()
            demand = None
        if is_needed and not demand:
            key = f"ddms-demand-{secrets.token_hex(8)}"
            demand = client.submit(time.sleep, 2 * HEARTBEAT, key=key)
        return demand

    def _is_wanted(self) -> bool:
        return trio.current_time() - self._wanted_at < STAYS_CONNECTED

    async def _on_event(self, event: tuple[float, dict[str, str]]) -> None:
        """It runs on the library's own thread."""
        _, said = event
        if said["key"] in self._stages:
            self._stages[said["key"]] = said["stage"]

    def _note(self, error: str | None) -> None:
        if error and error != self._error:
            log.warning("%s; jobs wait meanwhile", error)
        self._error = error

    async def _ask_scheduler(self, client: Any, method: str, **arguments: object) -> Any:
        try:
            call = getattr(client.scheduler, method)  # the library drops it with the connection
            return await self._in_thread(
                partial(client.sync, call, callback_timeout=TIMEOUT, **arguments)
            )
        except Exception:
            raise _Lost from None

    async def _in_thread(self, call: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)


def placement(workers: Workers, memory: int, preferred: str | None) -> dict[str, Any]:
    """Dask's `workers` and `resources` for a job. If no worker is large enough, the largest try.

    A worker's size is the memory resource that it declares, and else its memory limit. Only with
    the resource does the scheduler keep jobs that do not fit together from running at once. We
    choose the workers, since a task that asks for a resource waits for ever if none declares it.
    """
    sizes = {address: _size_of(worker) for address, worker in workers.items()}
    memory = int(min(memory, max(sizes.values(), default=0)))
    chosen = [address for address, size in sizes.items() if size >= memory]
    if preferred in chosen:
        chosen = [preferred]
    for name in MEMORY_RESOURCES:
        if all(name in workers[address]["resources"] for address in chosen):
            return {"workers": chosen, "resources": {name: memory}}
    return {"workers": chosen}


def _size_of(worker: dict[str, Any]) -> float:
    declared = (worker["resources"].get(name) for name in MEMORY_RESOURCES)
    return float(next(filter(None, declared), None) or worker["memory_limit"] or math.inf)


def _explained(error: BaseException) -> Exception:
    if isinstance(error, DdmsError | KilledWorker):
        return error
    return DdmsError(
        f"the cluster cannot run the job: {error!r:.300}; its scheduler and workers need this "
        "version of ddms-server, with the `fleet` extra"
    )
