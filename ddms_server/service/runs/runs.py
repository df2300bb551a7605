"""The runs in the data folder, from their start until their last dump is stored."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from ddms_server.files.runs import RunFolder, run_tokens
from ddms_server.local import lineage
from ddms_server.model.errors import NotFound
from ddms_server.model.values import Dump
from ddms_server.service.dumps.stored import StoredDumps
from ddms_server.service.dumps.written import SETTLE_SECONDS
from ddms_server.service.runs.descendants import Descendants
from ddms_server.service.runs.left_dumps import LeftDumps
from ddms_server.service.runs.run import Run

POLL, LONGEST_PAUSE = 0.25, 5.0
LOOKING_SHARE = 0.02  # of the time, on a machine with very many processes
KEPT_WHEN_OVER = 3.0  # while its processes are being unlisted, which reads how they ended

log = logging.getLogger(__name__)


class Runs:
    def __init__(
        self, data_dir: Path, descendants: Descendants, left_dumps: LeftDumps, stored: StoredDumps
    ) -> None:
        self._data_dir = data_dir
        self._descendants = descendants
        self._left_dumps = left_dumps
        self._stored = stored
        self._runs: dict[str, Run] = {}
        self._pid_space = lineage.pid_space()
        self._over_since: dict[str, float] = {}

    async def watch(self) -> None:
        """Until cancelled. While there is no run, it looks at no process."""
        async with trio.open_nursery() as nursery:
            for step in (self._find_descendants, self._store_and_tidy):
                nursery.start_soon(_repeat, step)

    async def finish(self, token: str) -> list[Dump]:
        """For a run whose command has ended: store what is left, and give all of its dumps."""
        if not (run := self._runs.get(token) or self._notice(token)):
            raise NotFound(f"no run {token[:40]!r}")
        await self._left_dumps.store(run)
        if any(not run.has_ended(left.pid) for left in run.folder.dumps()):
            await trio.sleep(SETTLE_SECONDS)  # a living program's file must be seen at rest
            await self._left_dumps.store(run)
        dumps = []
        for dump_id in run.folder.stored_ids():
            with suppress(NotFound):  # it has been deleted since
                dumps.append(await self._stored.lookup.get(dump_id))
        return dumps

    async def _find_descendants(self) -> None:
        has_runs = self._runs or run_tokens(self._data_dir)
        pids = set(lineage.all_pids() if has_runs and self._pid_space else ())
        for token in run_tokens(self._data_dir) if has_runs else ():
            if token not in self._runs:
                with suppress(NotFound):
                    self._notice(token)
        self._descendants.update(pids, {t: run for t, run in self._runs.items() if run.is_followed})

    async def _store_and_tidy(self) -> None:
        for token, run in list(self._runs.items()):
            if run.record.is_supervised:
                await self._left_dumps.store(run)
            if not run.living and run.has_launcher_ended():
                now = trio.current_time()
                if now - self._over_since.setdefault(token, now) > KEPT_WHEN_OVER:
                    run.folder.remove_unless_needed()
                    if not run.folder.dumps():
                        del self._runs[token], self._over_since[token]

    def _notice(self, token: str) -> Run | None:
        folder = RunFolder.named(self._data_dir, token)
        if not (record := folder.record()):
            return None
        run = self._runs[token] = Run(folder, record, self._pid_space)
        if run.is_followed and not run.has_launcher_ended():
            self._descendants.add_launcher(run)
        return run


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        began = time.thread_time()
        try:
            await step()
        except Exception:  # a fault of ours must not end the daemon
            log.exception("internal error in following `ddms run`")
        await trio.sleep(
            min(max(POLL, (time.thread_time() - began) / LOOKING_SHARE), LONGEST_PAUSE)
        )
