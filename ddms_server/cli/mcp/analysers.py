"""Having questions answered by worker processes, which keep their dumps open between calls."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import trio

from ddms_server.cli.asking import Asker
from ddms_server.cli.mcp.progress import note_stage
from ddms_server.cli.mcp.replies import call_of
from ddms_server.files import indexes
from ddms_server.model.errors import DdmsError, InvalidRequest
from ddms_server.model.questions import Answer, Job, Question
from ddms_server.model.targets import parse_target
from ddms_server.service.dumps.workers import Worker, WorkerDied


class Analysers:
    """One worker for dumps as they are, and one for their redacted copies. Close it after use."""

    def __init__(self, asker: Asker) -> None:
        self.asker = asker
        self._raw, self._redacted = _Analyser(), _Analyser()

    async def ask(self, question: Question[Any], *dumps: str, redact: bool) -> Answer:
        """Return the answer about these dumps; with `redact`, about a copy without their data."""
        asker = self.asker
        with ExitStack() as held:
            files = await trio.to_thread.run_sync(_files_of, replace(asker, held=held), dumps)
            code = list(asker.code)
            job = Job(question, files, asker.mapping, asker.metadata, code=code, redact=redact)
            return await (self._redacted if redact else self._raw).answer(job)

    async def aclose(self) -> None:
        await self._raw.aclose()
        await self._redacted.aclose()
        indexes.tidy_cache()  # the copies have gone with their worker


class _Analyser:
    """A worker that is started when it is needed. Cancelling a job ends it."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._turn = trio.Lock()

    async def answer(self, job: Job) -> Answer:
        async with self._turn:
            if not (self._worker and self._worker.is_alive):
                await self.aclose()
                self._worker = await Worker.start()
            try:
                reply = (await self._worker.ask(job, note_stage)).or_error()
            except WorkerDied as ending:
                raise DdmsError(f"the analyser {ending}") from None
            except BaseException:
                await self.aclose()
                raise
        if isinstance(reply, DdmsError):
            raise reply
        return Answer(json.loads(reply.value), **reply.keys)

    async def aclose(self) -> None:
        if worker := self._worker:
            self._worker = None
            await worker.aclose()


def _files_of(asker: Asker, dumps: Sequence[str]) -> list[str]:
    """Return each dump's path. A target is refused, since a question must pause no program."""
    for name in dumps:
        if parse_target(name):
            call = call_of("dump", target=name)
            raise InvalidRequest(f"{name} is a program; call {call}, and use the id that it gives")
    return [str(asker.find(name).local_file(asker.where, asker.held)) for name in dumps]
